"""A number is a latency, in a unit, only if the file or the user says so."""

import json

import numpy as np
import pytest
from files import explained, ids

from steadyrt import InputError

TIMES = [8.125, 7.513, 9.257, 7.751, 8.502, 7.253, 8.754, 9.016, 7.127, 8.379]


def table(heading, row, *, scale=1, footer=""):
    rows = (row.format(i=i, t=f"{t * scale:.10g}", x=90 + 3 * i % 7) for i, t in enumerate(TIMES))
    return "\n".join(filter(None, [heading, *rows, footer])) + "\n"


def one_run(tmp_path, text, **flags):
    (run,) = explained(tmp_path, flags, t=text).runs
    np.testing.assert_allclose(run.samples.latency_ms, TIMES)
    return run


@pytest.mark.parametrize(
    ("heading", "unit"),
    [
        ("latency_ms_yolov5s", "ms"),
        ("Latency (ms) ViT-S", "ms"),
        ("the model's latency in ms", "ms"),
        ("MS-COCO latency (us)", "us"),
        ("LATENCY_MS", "ms"),
        ("inferenceTimeMicros", "us"),
        ("time_per_image_s", "s"),
        ("Time (s)", "s"),
        ("time(s)", "s"),
        ("Time/s", "s"),
        ("ViT-B time [s]", "s"),
        ("ms/im", "ms"),
        ("t_total_ms", "ms"),
        ("duration.sum [usecond]", "us"),
        ("e2e_ns", "ns"),
    ],
)
def test_a_heading_states_its_unit(tmp_path, heading, unit):
    scale = {"s": 1e-3, "ms": 1, "us": 1e3, "ns": 1e6}[unit]
    run = one_run(tmp_path, table(f"iter,{heading}", "{i},{t}", scale=scale))
    assert (run.column, run.unit, run.rows_left_out) == (heading, unit, {})


@pytest.mark.parametrize(
    "heading",
    [
        "iter,latency_yolov5s",
        "iter,latency_vit_s",
        "iter,model's latency",
        "iter,latency US",
        "iter,latency_ms_or_us",
        "Duration (s): 60\niter,latency",
        "Results for the model(s)\niter,latency",
        "Measured in US lab\niter,latency",
    ],
)
def test_what_only_looks_like_a_unit_is_asked_for(tmp_path, heading):
    with pytest.raises(InputError, match="Pass --unit"):
        explained(tmp_path, t=table(heading, "{i},{t}"))
    one_run(tmp_path, table(heading, "{i},{t}"), unit="ms")


def test_flags_override_the_file(tmp_path):
    text = table("iter,latency_s,temp", "{i},{t},{x}")
    assert one_run(tmp_path, text, unit="ms").unit == "ms"
    (run,) = explained(tmp_path, {"column": "temp", "unit": "ms"}, t=text).runs
    assert run.latency_ms.min == 90
    one_run(tmp_path, table("", "call {i} took {t} us"), unit="ms")


def test_a_unit_that_one_file_needs_does_not_override_the_others(tmp_path):
    files = {"a": table("latency_ms", "{t}"), "b": table("latency", "{t}", scale=1e-3)}
    for run in explained(tmp_path, {"unit": "s"}, **files).runs:
        np.testing.assert_allclose(run.samples.latency_ms, TIMES)


@pytest.mark.parametrize(
    "other",
    [
        "gpu",
        "gpu_load",
        "gpu_mb",
        "gpu_freq",
        "lat",
        "avg_latency_ms",
        "running_latency_ms",
        "timeout_ms",
        "load_time_s",
        "latency_pct",
        "p99_latency_ms",
        "frames/s",
    ],
)
def test_a_neighbour_is_not_taken_for_the_latency(tmp_path, other):
    one_run(tmp_path, table(f"iter,{other},inference_ms", "{i},{x},{t}"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table("iter,gpu_load", "{i},{x}"), "gpu_load"),
        (table("iter,preprocess_ms", "{i},{t}"), "preprocess_ms. Choose one with --column"),
        (table("iter,avg_latency_ms", "{i},{t}"), "summaries, not queries"),
        (table("elapsed_s,accuracy", "{i}.5,{x}"), "elapsed_s .rises like a timestamp"),
        (table("i,latency_ms", "{i},8,{x}"), "a cell may contain the separator"),
        (table("i,latency_ms,a,b", "{i},{t}\n5,{x},7"), "lines may be wrapped"),
        (table("i,latency_ms,note", '{i},{t},"open'), "quoted cell"),
        (table("i,latency_ms", "{i},{t}") + table("i,watts", "{i},{x}"), "second table"),
        ("Some words.\n" * 30 + table("i,latency_ms", "{i},{t}"), "mostly text.*--column"),
        (table("i,network_latency_ms,infer_ms", "{i},{x},{t}"), "several numbers"),
        (table("epoch,time_s,loss", "{i},{t},0.{x}"), "time_s. Choose one with --column"),
        (table("", "[resize] 1.{x} ms\n[model] {t} ms"), "--pattern"),
        ("metric,value\nmean_ms,8.1\nthroughput_qps,120\n", "no timings"),
        (table("   latency_ms", "{i}       {t}", footer="..        ..."), "shortened table"),
        (table("", "avg_latency_ms={t}"), "--pattern"),
        (3 * table("", "a long prefix as many loggers write it: latency_ms=8.\n{x}"), "wrapped"),
        ("[8.1 7.5 9.2 ... 9.0 7.1 8.3]", "shortened array"),
    ],
)
def test_without_evidence_the_cause_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        explained(tmp_path, t=text)


@pytest.mark.parametrize(
    ("heading", "row"),
    [
        ("query,latency_us,", "{i},{t},"),
        ("query, latency_us", "{i},{t}"),
        ("timestamp_ns,latency_us", "17726184{i}0000000000,{t}"),
        ("[INFO] query,latency_us", "[INFO] {i},{t}"),
        ("2025-01-02 10:00:00,001 INFO i,latency_us", "2025-01-02 10:00:0{i},5{x} INFO {i},{t}"),
    ],
)
def test_two_columns_of_integers_are_not_one_decimal(tmp_path, heading, row):
    one_run(tmp_path, table(heading, row, scale=1e3))


@pytest.mark.parametrize(
    ("heading", "row", "footer"),
    [
        ("i,latency_ms", "{i},{t}", f",{sum(TIMES):.3f}"),
        ("i,latency_ms", "{i},{t}", "Yhteensä,81.687\nstddev,0.7\nFPS,122"),
        ("i,name,latency_ms", "{i},net,{t}", ",Total,81.687"),
        ("image,latency_ms", "a{i}.jpg,{t}", "Keskiarvo,8.169"),
        ("latency_ms,note", "{t},ok", "8.169,average"),
        ("latency_ms", "{t}", f"{sum(TIMES):.3f}"),
        ("latency_ms", "{t}", f"{np.mean(TIMES)}\n{np.std(TIMES, ddof=1)}"),
    ],
)
def test_footers_are_left_out_and_counted(tmp_path, heading, row, footer):
    run = one_run(tmp_path, table(heading, row, footer=footer))
    assert run.rows_left_out == {"total or summary": footer.count("\n") + 1}


@pytest.mark.parametrize(
    ("heading", "row"),
    [
        ("Phase,latency_ms\nWarmup,250\nWARM-UP,90", "Timed,{t}"),
        ("is_warmup,latency_ms\nTrue,250\nTrue,90", "False,{t}"),
        ("iter,latency_ms\nwarmup 1,250\nwarmup 2,90", "{i},{t}"),
        ("Warm-up 1 took 250 ms\nWarm-up 2 took 90 ms", "Query {i} took {t} ms"),
    ],
)
def test_rows_marked_as_warm_up_are_left_out(tmp_path, heading, row):
    assert one_run(tmp_path, table(heading, row)).rows_left_out == {"not timed": 2}


def test_a_spreadsheets_error_is_counted_and_pandas_numbers_its_columns(tmp_path):
    run = one_run(tmp_path, table("latency_ms,i", "{t},{i}", footer="#VALUE!,10"))
    assert run.rows_left_out == {"no usable time": 1}
    one_run(tmp_path, table("0", "{t}"), unit="ms")
    one_run(tmp_path, table(",0", "{i},{t}"), unit="ms")


@pytest.mark.parametrize("cell", ["NaN", "", "about 2"])
def test_a_first_row_with_no_number_is_not_the_heading(tmp_path, cell):
    text = table(f"when,latency_ms\n2025-01-02 09:00,{cell}", "2025-01-02 10:0{i},{t}")
    assert one_run(tmp_path, text).rows_left_out == {"no usable time": 1}


def test_an_odd_name_among_numbers_is_no_total(tmp_path):
    one_run(tmp_path, table("folder,latency_ms", "{i},{t}").replace("\n6,", "\n5-2,"))


def test_quoted_cells_may_hold_separators_and_line_breaks(tmp_path):
    one_run(tmp_path, table("id,prompt,latency_ms", '{i},"Add 1,2\nand ""3""",{t}'))


@pytest.mark.parametrize(
    "text",
    [
        table("i,latency_ms", "{i},{t}") + "10,8",
        table("", "latency_ms={t}") + "latency_ms=8.",
        table("", '{{"latency_ms": {t}}}') + '{"latency_ms": 8',
        str(TIMES)[:-1] + ", 8",
    ],
)
def test_a_file_cut_within_a_time_is_reported(tmp_path, text):
    one_run(tmp_path, text, unit="ms")
    assert "truncated" in ids(explained(tmp_path, {"unit": "ms"}, t=text))


@pytest.mark.parametrize(
    "heading", ["models", "Framework", "batch_size", "threads", "whatever", "gpu"]
)
def test_unlike_rows_are_not_pooled(tmp_path, heading):
    a, b = ("1", "8") if heading in ("batch_size", "threads", "gpu") else ("a", "b")
    rows = "".join(f"{i},{a},{t}\n{i},{b},{t * 3}\n" for i, t in enumerate(TIMES))
    runs = explained(tmp_path, t=f"iter,{heading},latency_ms\n{rows}").runs
    assert [run.configuration for run in runs] == [{heading: a}, {heading: b}]
    assert [run.latency_ms.mean / np.mean(TIMES) for run in runs] == pytest.approx([1, 3])


def test_json_lists_of_one_length_are_the_columns_of_one_table(tmp_path):
    text = json.dumps({"model": ["a", "b"] * 3, "latency_ms": [1, 5, 2, 6, 1.5, 4]})
    assert [run.latency_ms.mean for run in explained(tmp_path, t=text).runs] == [1.5, 5]


def test_blocks_under_a_label_are_runs_even_if_their_times_are_alike(tmp_path):
    text = table("latency_ms,policy", "{t},a") + table("", "{t},b")
    assert [run.rows for run in explained(tmp_path, t=text).runs] == [10, 10]


def test_a_last_row_that_lacks_a_setting_is_no_footer(tmp_path):
    text = "backend,threads,mean_ms\na,1,9\na,2,5\na,4,3\na,8,2\nb,,20\n"
    assert explained(tmp_path, t=text).runs[-1].latency_ms.mean == 20


def test_a_label_that_explains_nothing_does_not_split(tmp_path):
    rows = "".join(f"{'cat' if i % 3 else 'dog'},{t}\n" for i, t in enumerate(TIMES))
    one_run(tmp_path, f"predicted,latency_ms\n{rows}")


@pytest.mark.parametrize(
    "text",
    [
        "model,latency_ms\nsmall,1.5\nmedium,2.5\nlarge,9\n",
        "Name,Time (ms)\nsmall,1.5\nmedium,2.5\nlarge,9\n",
        "batch,latency_ms\n1,1.5\n2,2.5\n8,9\n",
        "batch size 1: took 1.5 ms\nbatch size 2: took 2.5 ms\nbatch size 8: took 9 ms\n",
        "seq_len,latency_ms\n64,1.5\n128,2.5\n512,9\n",
        "model,mean_ms_None_1\na,1.5\nb,2.5\nc,9\n",
        "run,mean_ms,p99_ms\n1,1.5,2\n2,2.5,3\n3,9,11\n",
        "| Model | Latency (ms) |\n|---|--:|\n| a | **1.5** |\n| b | 2.5 ± 0.1 |\n| c | 9 |\n",
    ],
)
def test_a_row_for_each_configuration_is_a_run_each(tmp_path, text):
    runs = explained(tmp_path, t=text).runs
    assert [(run.is_summary, run.latency_ms.mean) for run in runs] == [
        (True, mean) for mean in (1.5, 2.5, 9)
    ]


def test_a_long_table_reads_as_a_short_one(tmp_path):
    """The first rows decide how to read it, so the odd ones here come after them."""
    rows = [f"{i},{'a' if i < 3000 else 'b'},{TIMES[i % 10]}" for i in range(6000)]
    rows[4000:4000] = ["i,model,latency_ms", "", "# paused", "4000,b,nan", "Subtotal,,9000"]
    runs = explained(tmp_path, t="\n".join(["i,model,latency_ms", *rows, ""])).runs
    for run in runs:
        np.testing.assert_allclose(run.samples.latency_ms, TIMES * 300)
    assert [run.rows_left_out for run in runs] == 2 * [
        {"repeated heading": 1, "no usable time": 1, "total or summary": 1}
    ]


@pytest.mark.parametrize(
    "text",
    [
        table("", '{{"step": {i}, "gpu": {x}, "stats": {{"latency_ms": {t}}}}}'),
        json.dumps({"total_time_s": 3, "frames": [{"id": 1, "time_ms": t} for t in TIMES]}),
        json.dumps({"warmup_ms": [90, 80], "latencies_us": [t * 1e3 for t in TIMES]}, indent=1),
        json.dumps([{"file": f"{i}.png", "inference_ms": t} for i, t in enumerate(TIMES)]),
        table("", "2025-01-02 10:00:0{i},5{x} - app - INFO - latency: {t} ms"),
        table("Engine loaded in 300 ms", "latency={t}ms", footer="Average latency=8.2ms"),
        table("", "frame {i}: inference time (ms): {t}, fps: {x}\nsaved frame {i}"),
        json.dumps({"latency_ms": dict(enumerate(TIMES))}),
        table("i,total_latency_ms,time_ms", "#{i},{i}0,{t}"),
        table("Measuring some latency", "{i} took: {t} ms"),
        table("", '{{"model": "a", "latency_ms": {t}}}').replace('"a', '"\na', 4),
        table("", "imgs/cat{i}.jpg took {t}ms"),
        table("", "image {i}/9 a.jpg: 640x480 {x} cats, {t}ms").replace("ms\n", " ms\n"),
    ],
)
def test_json_and_logs(tmp_path, text):
    one_run(tmp_path, text)


@pytest.mark.parametrize(
    "text",
    [
        table("", "tensor({t}, device='cuda:0')"),
        repr(np.array(TIMES, np.float64)),
        str(np.array(TIMES)),
        str([np.float64(t) for t in TIMES]),
        " ".join(map(str, TIMES)),
        table("", "latency: {t}"),
    ],
)
def test_printed_numbers_need_only_their_unit(tmp_path, text):
    with pytest.raises(InputError, match="Pass --unit"):
        explained(tmp_path, t=text)
    one_run(tmp_path, text, unit="ms")


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        (table("", "torch took {x} ms\nTensorRT took {t} ms"), "TensorRT took {ms} ms"),
        (table("", "copy: {x} us, model: {t} ms, wait: 3 ms"), "model: {ms} ms"),
        (table("", "reading\nresizing\nnet took {t} ms"), "net took {ms} ms"),
        (table("", "Speed: {x}ms preprocess, {t}ms inference"), ", {ms}ms inference"),
    ],
)
def test_a_log_with_a_choice_suggests_the_pattern_that_reads_it(tmp_path, text, pattern):
    with pytest.raises(InputError) as refusal:
        explained(tmp_path, t=text)
    assert f"--pattern '{pattern}'" in str(refusal.value)
    assert one_run(tmp_path, text, pattern=pattern).column == pattern


def test_a_pattern_must_pick_one_number_a_line(tmp_path):
    text = table("", "copy {x} ms, model {t} ms")
    with pytest.raises(InputError, match="matches several numbers"):
        explained(tmp_path, {"pattern": "{ms} ms"}, t=text)
    with pytest.raises(InputError, match="No line"):
        explained(tmp_path, {"pattern": "took {ms}"}, t=text)
