import files
import pytest
from files import explained, ids, log, message, summary

from steadyrt import explain, to_text


def run_of(folder, text):
    (run,) = explained(folder, log=text).runs
    return run


def test_the_summary_of_8_and_later(tmp_path):
    lines = ("Selected Device: Orin", "Input binding for x:0 with dimensions 4x3 is created.")
    run = run_of(tmp_path, log(*lines, summary([1, 2, 3], walltime_s=0.006, warmup=7)))
    assert (run.queries, run.warmup_queries, run.throughput_qps) == (3, 7, 500)
    assert (run.compute_ms.mean, run.latency_ms.max, run.latency_ms.p95) == (2, 3.15, None)
    assert (run.setup.device, run.setup.inputs, run.samples_per_s) == ("Orin", {"x:0": "4x3"}, 2000)


def test_the_blocks_of_7(tmp_path):
    run = run_of(tmp_path, log(files.BLOCKS))
    assert (run.latency_ms.mean, run.end_to_end_ms.p99, run.compute_ms.p99) == (5.2, 10.2, 5.7)
    assert (run.enqueue_ms.median, run.enqueue_ms.mean) == (0.6, None)
    assert (run.queries, run.throughput_qps, run.total_compute_s) == (600, 199.3, 3)


def test_the_blocks_of_6_have_two_throughputs(tmp_path):
    block = "mean: {0} ms\npercentile: 9 ms (99.5%)\nthroughput: {1} qps\nwalltime: {2} s"
    text = f"Host latency\n{block.format(4, 250, 2)}\nGPU Compute\n{block.format(2, 500, 1)}"
    run = run_of(tmp_path, f"Timing trace of 500 iterations over 2000 s\n{text}")
    assert (run.throughput_qps, run.total_host_walltime_s, run.total_compute_s) == (250, 2, 1)
    assert run.compute_ms.other_percentiles == {"p99.5": 9}
    assert "throughput are from the CPU's clock" in " ".join(to_text(explain(tmp_path)).split())


def test_the_averages_of_5_with_no_banner(tmp_path):
    line = "Average over 10 runs is {} ms (host walltime is 3.5 ms, 99% percentile time is 4).\n"
    run = run_of(tmp_path, "batch: 8\n" + line.format(2) + line.format(4))
    assert (run.queries, run.compute_ms.mean, run.compute_ms.min) == (20, 3, None)
    assert (run.status, run.setup.implicit_batch) == (None, 8)


@pytest.mark.parametrize(
    ("banner", "version"),
    [("8510", "8.5.10"), ("8001", "8.0.1"), ("100300", "10.3.0"), ("110100", "11.1.0")],
)
def test_versions(tmp_path, banner, version):
    assert run_of(tmp_path, log(summary(), version=banner)).setup.version == version


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "".join(f"2025-03-01T10:00:00.1Z #9 {line}\n" for line in text.splitlines()),
        lambda text: text.replace("\n", "\n==123== Profiling application: 5 ms\n"),
        lambda text: text.replace("[I] ", "").replace(files.STAMP.format(0), ""),
        lambda text: text.replace("[I] ", f"[W] {files.STAMP.format(0)} [I] "),
        lambda text: text.partition("\n")[2],
    ],
    ids=["CI prefix", "lines cut in", "no prefix", "two prefixes", "no RUNNING"],
)
def test_other_text_changes_nothing(tmp_path, change):
    run = run_of(tmp_path, change(log(summary([1, 3]))))
    assert (run.status, run.compute_ms.mean, run.queries) == ("passed", 2, 2)


def test_runs_are_told_apart_with_or_without_banners(tmp_path):
    text = log(summary([1]), status=None) + log(summary([2])) + f"{summary([3])}\n{summary([4])}\n"
    record = explained(tmp_path, log=text)
    assert [run.compute_ms.mean for run in record.runs] == [1, 2, 3, 4]
    assert [f.source[-2:] for f in record.findings if f.id == "truncated"] == ["#1"]


def test_a_log_cut_within_a_number_gives_no_part_of_it(tmp_path):
    text = log(summary([1.234]))
    record = explained(tmp_path, log=text[: text.index("mean = 1.234") + len("mean = 1.2")])
    assert (record.runs[0].compute_ms.max, record.runs[0].compute_ms.mean) == (1.234, None)
    assert "truncated" in ids(record)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (
            [
                "[E] [TRT] 2: OutOfMemory (no further information)",
                "[W] [TRT] Skipping tactic 3 due to insufficient memory",
                *["Still building"] * 3,
                "[E] Error[10]: Could not find any implementation for node n.",
                "[E] Engine could not be created from network",
            ],
            "Could not find any implementation",
        ),
        (
            [
                '[E] [TRT] a.cpp:1: While parsing node number 3 [Odd -> "y"]:',
                "[E] [TRT] a.cpp:2: --- Begin node ---",
                "[E] [TRT] a.cpp:3: --- End node ---",
                "[E] [TRT] a.cpp:4: ERROR: b.cpp:9 In function f:\nLayer(s) unknown",
                "[E] Failed to parse onnx file",
            ],
            'node number 3 [Odd -> "y"]: Layer(s) unknown',
        ),
        (["[E] Engine set up failed"], "Engine set up failed"),
        (["Start parsing network model"], "2>&1"),
    ],
)
def test_a_failure_is_told_by_its_first_real_error(tmp_path, lines, cause):
    assert cause in message(explained(tmp_path, log=log(*lines, status="FAILED")), "run-failed")


def test_a_crash_is_a_failure(tmp_path):
    text = log("Starting inference", status=None) + "Segmentation fault (core dumped)\n"
    assert "Segmentation fault" in message(explained(tmp_path, log=text), "run-failed")


@pytest.mark.parametrize(
    "table",
    [
        "Layer Time (ms) Avg. Time (ms) Time %\n  a + b 3 20.00 2.0000 100.0\nTotal 20 2 100",
        "Layer Time Avg. Median Time (ms) Time %\na + b 3 20.0 2.0 1.9 100.0\nTotal 20 2 2 100",
        "Time(ms) Avg.(ms) Median(ms) Time(%) Layer\n20.0 2.0 1.9 100.0 a + b 3\n20 2 2 100 Total",
    ],
)
def test_profile_tables(tmp_path, table):
    record = explained(tmp_path, log=log("=== Profile (10 iterations ) ===", table))
    assert [(x.name, x.average_ms) for x in record.profiles[0].layers] == [("a + b 3", 2)]
    assert "truncated" not in ids(record)


def test_a_profiles_names_need_not_be_escaped_and_runs_may_be_appended(tmp_path):
    names = {'say "hi"': 1, "C:\\model }, x": 0}
    first, second = explained(tmp_path, p=files.profile(**names) + files.profile(z=3)).profiles
    assert {layer.name: layer.average_ms for layer in first.layers} == names
    assert [layer.name for layer in second.layers] == ["z"]


def test_layers_dumped_into_a_log(tmp_path):
    tensor = "[ { Name: t, Dimensions: [1,8], Format/Datatype: Row major linear FP16 format }]"
    line = f"Name: a, b, LayerType: Cask, Inputs: {tensor}, Outputs: {tensor}, TacticValue: 0xa"
    text = log("Layer Information:", "Layers:", line, "", "Bindings:", "x")
    ((layer,),) = (build.layers for build in explained(tmp_path, log=text).builds)
    assert (layer.name, layer.precision, int(layer.tactic, 16)) == ("a, b", "fp16", 10)
