"""The summaries that other tools print, and ONNX Runtime's profile."""

import json
import textwrap

import numpy as np
import pytest
from files import explained, ids, log, onnxruntime_profile, summary, words

import steadyrt as api
from steadyrt.demos.catalogue import write_demo

PERF_TEST = """Setting intra_op_num_threads to 2
Session creation time cost: 0.31 s
First inference time cost: 90 ms
Total inference time cost: 1.5 s
Total inference requests: 200
Average inference time cost total: 7.500000 ms
Total inference run time: 1.501 s
Number of inferences per second: 133.245
Runs:200
Min Latency: 0.0071 s
Max Latency: 0.0093 s
P50 Latency: 0.0074 s
P99 Latency: 9e-03 s
P999 Latency: 0.0093 s
"""
POLYGRAPHY = """[I] RUNNING | Command: /usr/bin/polygraphy run net.onnx --trt --onnxrt
[I] trt-runner-N0-01/02/25-08:00:00     | Activating and starting inference
[I] trt-runner-N0-01/02/25-08:00:00     | Completed 20 iteration(s) in 50 ms | Average inference \
time: 2.5 ms.
[I] onnxrt-runner-N0-01/02/25-08:00:00  | Activating and starting inference
[I] onnxrt-runner-N0-01/02/25-08:00:00  | Completed 20 iteration(s) in 2.4e+05 ms | Average \
inference time: 1.2e+04 ms.
"""
SETTINGS = "$ perf_analyzer -m net -b 4\n*** Measurement Settings ***\n  Batch size: 4\n"


def client(concurrency, rate, mean_us):
    return f"""Request concurrency: {concurrency}
  Pass [1] throughput: 1 infer/sec. Avg latency: 1 usec (std 1 usec).
  Client:
    Request count: 900
    Throughput: {rate} infer/sec
    Response Throughput: 5 infer/sec
    Avg latency: {mean_us} usec (standard deviation 20 usec)
    p50 latency: {mean_us - 10} usec
    p99 latency: {mean_us + 90} usec
  Server:
    Request count: 999
    Avg request latency: 300 usec (overhead 40 usec + queue 60 usec + compute 200 usec)
"""


def last_lines(statistic="Average"):
    return f"""Inferences/Second vs. Client {statistic} Batch Latency
Concurrency: 1, throughput: 2000 infer/sec, latency 1990 usec
Concurrency: 2, throughput: 3200.5 infer/sec, latency 2490 usec
"""


SWEEP = SETTINGS + client(1, 2000, 1990) + client(2, 3200.5, 2490) + last_lines()


def means(record):
    return [run.latency_ms.mean for run in record.runs]


@pytest.mark.parametrize("prefix", ["", "2025-01-02T08:00:00.1234567Z "])
def test_perf_test(tmp_path, prefix):
    record = explained(tmp_path, a=textwrap.indent(PERF_TEST, prefix))
    (run,) = record.runs
    stated = run.latency_ms
    assert (stated.mean, stated.min, stated.median, stated.p99) == (7.5, 7.1, 7.4, 9)
    assert (run.queries, run.throughput_qps, stated.other_percentiles) == (
        200,
        133.245,
        {"p99.9": 9.3},
    )
    assert not record.findings


def test_repeats_are_runs_but_other_commands_are_not(tmp_path):
    assert means(explained(tmp_path, a=PERF_TEST * 3)) == [7.5] * 3
    assert api.variance(from_=tmp_path / "a").builds
    lines = (f"$ ./onnxruntime_perf_test -e {one} net.onnx\n{PERF_TEST}" for one in ("cpu", "cuda"))
    assert explained(tmp_path, b="".join(lines)).runs[0].setup.model == "net.onnx"
    with pytest.raises(api.InputError, match="not repeats of one thing"):
        api.variance(from_=tmp_path / "b")


def test_polygraphy_has_a_run_for_each_runner(tmp_path):
    record = explained(tmp_path, a=POLYGRAPHY)
    assert means(record) == [2.5, 12000]
    assert "#2 runner onnxrt-runner 12,000" in words(record)
    assert {run.setup.model for run in record.runs} == {"net.onnx"}


def test_polygraphys_engines_are_builds_but_its_flags_are_other_work(tmp_path):
    def write(folder, engine, flags, time):
        text = POLYGRAPHY.partition("[I] onnxrt")[0].replace("2.5 ms", f"{time} ms")
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "log").write_text(text.replace("net.onnx", f"{engine} {flags}"))

    write("a", "a.engine", "", 2.5)
    write("b", "b.engine", "", 2.6)
    assert len(api.variance(from_=tmp_path).builds) == 2
    write("b", "b.engine", "--fp16", 2.6)
    with pytest.raises(api.InputError, match="differ in flags"):
        api.variance(from_=tmp_path)


def test_sides_under_other_loads_are_not_alike(tmp_path):
    for name, concurrency in (("a", 1), ("b", 8)):
        (tmp_path / name).write_text("".join(client(concurrency, 9, us) for us in (900, 910, 920)))
    assert "concurrency (1 in A, 8 in B)" in words(api.compare(tmp_path / "a", tmp_path / "b"))


def test_perf_analyzer_gives_the_clients_figures_once(tmp_path):
    record = explained(tmp_path, a=SWEEP)
    assert means(record) == [1.99, 2.49]
    assert [run.throughput_qps for run in record.runs] == [2000, 3200.5]
    assert [run.configuration["concurrency"] for run in record.runs] == ["1", "2"]
    assert "samples/s" in words(record)
    assert not record.findings


def test_perf_analyzers_last_lines_fill_in_what_is_missing(tmp_path):
    assert means(explained(tmp_path, a=client(1, 2000, 1990) + last_lines())) == [1.99, 2.49]
    assert means(explained(tmp_path, a=last_lines() + client(2, 3200.5, 2490))) == [1.99, 2.49]
    assert means(explained(tmp_path, a=last_lines() * 2)) == [1.99, 2.49] * 2
    record = explained(tmp_path, a=last_lines("p95"))
    assert [(run.latency_ms.mean, run.latency_ms.p95) for run in record.runs] == [
        (None, 1.99),
        (None, 2.49),
    ]
    # The batch is not known, so neither is the number of queries a second.
    assert (record.runs[0].throughput_qps, record.runs[0].samples_per_s) == (None, 2000)


@pytest.mark.parametrize("text", [PERF_TEST, POLYGRAPHY, SWEEP])
def test_a_log_that_is_cut_or_wrapped_gives_no_wrong_figure(tmp_path, text):
    def figures(record):
        return {
            (name, value)
            for run in record.runs
            if run.tool
            for name, value in [
                *((name, getattr(run.latency_ms, name)) for name in ("mean", "median", "p99")),
                ("rate", run.samples_per_s or run.throughput_qps),
            ]
            if value
        }

    right = figures(explained(tmp_path, a=text))
    cut = (text[:end] for end in range(20, len(text), 3))
    wrapped = (
        "".join(
            f"{x[at : at + width]}\n" for x in text.split("\n") for at in range(0, len(x), width)
        )
        for width in range(34, 120)
    )
    for damaged in (*cut, *wrapped):
        try:
            assert figures(explained(tmp_path, a=damaged)) <= right
        except api.InputError:
            continue


def test_a_run_without_its_summary_is_reported(tmp_path):
    assert "truncated" in ids(explained(tmp_path, a=SETTINGS + client(1, 9, 99) + SWEEP[:110]))
    started = POLYGRAPHY.partition("inference\n")[0] + "inference\n"
    with pytest.raises(api.InputError, match="Polygraphy without a complete summary"):
        explained(tmp_path, a=started)
    assert len(explained(tmp_path, a=log(summary()) + started).runs) == 1


def test_a_profiles_queries_and_nodes(tmp_path):
    text = onnxruntime_profile(conv=[90, 2, 4], relu=[9, 1, 1])
    record = explained(tmp_path, a=text)
    (run,), (profile,) = record.runs, record.profiles
    assert run.samples.latency_ms == pytest.approx([99.03, 3.03, 5.03])
    assert [(node.name, node.average_ms) for node in profile.layers] == [("conv", 3), ("relu", 1)]
    assert "2 nodes take 4.000 ms, averaged over 2 queries" in words(record)
    assert ids(record) == {"timed-with-profiler"}
    assert explained(tmp_path, a=f"[log]\n```json\n{text}```\n").profiles == record.profiles
    assert "host-times-only" in ids(explained(tmp_path, a=text.replace("CPU", "CUDA")))


def test_a_loops_body_is_not_counted_twice_but_another_threads_node_is_counted(tmp_path):
    events = json.loads(onnxruntime_profile(loop=[5]))
    inner = events[1] | {"ts": events[1]["ts"] + 100, "dur": 1000}
    events += [inner | {"name": "body_kernel_time"}, inner | {"name": "b_kernel_time", "tid": 2}]
    (profile,) = explained(tmp_path, a=json.dumps(events, indent=1)).profiles
    assert [node.name for node in profile.layers] == ["loop", "b"]


def test_a_profile_that_is_cut(tmp_path):
    text = onnxruntime_profile(conv=[9, 2, 2, 50], relu=[1, 1, 1, 1])
    record = explained(tmp_path, a=text[:-60])
    assert (record.runs[0].rows, record.profiles[0].layers[0].average_ms) == (3, 2)
    assert "truncated" in ids(record)
    with pytest.raises(api.InputError, match="ends before any query"):
        explained(tmp_path, a=text[:300])


def test_a_profile_by_onnxruntime_itself(tmp_path):
    ort = pytest.importorskip("onnxruntime")
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = ort.InferenceSession(write_demo("demo:tiny", tmp_path), options)
    inputs = {one.name: np.zeros(one.shape, np.float32) for one in session.get_inputs()}
    for _ in range(4):
        session.run(None, inputs)
    record = api.explain(session.end_profiling())
    (run,), (profile,) = record.runs, record.profiles
    assert (run.rows, profile.iterations) == (4, 3)
    assert 0 < sum(node.total_ms for node in profile.layers) < run.samples.latency_ms[1:].sum()
