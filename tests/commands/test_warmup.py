import json

import files
import numpy as np
import pytest
from command import as_json, environment, finding_ids, steadyrt
from files import ids, message, words, write_runs

from steadyrt import InputError, bench, explain, load, warmup

WANDERING = [(93, 611), (99, 407), (0, 306), (93, 611), (99, 408), (54, 494), (73, 505), (99, 611)]
STEADY = [(99, 611), (47, 605), (99, 617), (99, 611), (99, 610), (99, 611), (99, 607), (99, 611)]


def pasted(readings):
    return "GR3D_FREQ (%) Value\n" + "".join(f"{load}% [{mhz}, 0]\n" for load, mhz in readings)


@pytest.mark.parametrize("texts", [[WANDERING, STEADY], [[*WANDERING, (99, 408), *STEADY]]])
def test_a_jetsons_clock_that_wanders_and_then_holds(tmp_path, texts):
    (tmp_path / "post.txt").write_text("\n".join(map(pasted, texts)))
    record = warmup(from_=tmp_path / "post.txt")
    said = message(record, "clock-wanders")
    assert "varies from 407 to 611 MHz, and then is steady near 611 MHz" in said
    assert "governor sets the clock" in said
    assert "jetson_clocks" in said
    assert "consistent with a power mode's cap" in message(record, "power-mode-cap")
    assert "nvpmodel -q" in message(record, "power-mode-cap")
    assert (record.settles_at_run, record.runs) == (None, [])


def test_the_forums_own_tables(public_data):
    record = warmup(from_=public_data.parent / "questions" / "2-warm-up-and-clocks.txt")
    phases = [(p.min_mhz, p.max_mhz, p.steady_mhz) for p in record.clock_phases]
    assert phases == [(407, 611, None), (604, 617, 611)]
    assert {"clock-wanders", "power-mode-cap"} <= ids(record)


@pytest.mark.parametrize("readings", [[(99, 1300)] * 9, [(30, 408)] * 9], ids=["top", "light load"])
def test_a_plateau_that_shows_no_cap(tmp_path, readings):
    (tmp_path / "log.txt").write_text(pasted(readings))
    record = warmup(from_=tmp_path)
    assert not {"clock-wanders", "power-mode-cap"} & ids(record)
    assert "did not move" in words(record)


def test_runs_and_their_logs_in_order_give_the_clocks_share(tmp_path, rng):
    clocks = [408, 510, 612, 612, 612]
    write_runs(tmp_path, rng, [61_200 / mhz for mhz in clocks])
    for number, mhz in enumerate(clocks):
        (tmp_path / f"tegra{number}.log").write_text(pasted([(99, mhz)] * 6))
    record = as_json("warmup", "--from", *sorted(tmp_path.iterdir()))
    assert (record["settles_at_run"], len(record["runs"])) == (3, 5)
    assert record["runs"][0]["steady_state"]["verdict"] == "flat"
    (change,) = record["changes"]
    assert (change["evidence"][0]["suspect"], change["evidence"][0]["verdict"]) == (
        "gpu-clock",
        "cause",
    )
    assert change["evidence"][0]["share"] > 0.98
    assert "paired-by-order" in finding_ids(record)


def test_timestamps_tie_one_log_to_several_runs_and_a_still_clock_is_cleared(tmp_path, rng):
    for number, ms in enumerate([1.2, 1, 1, 1]):
        summary = files.summary(ms * rng.normal(1, 0.002, 50), walltime_s=5)
        lines = f"@{10 * number} Starting inference", f"@{10 * number + 6} {summary}"
        (tmp_path / f"run{number}.log").write_text(files.log(*lines))
    (tmp_path / "smi.csv").write_text(files.smi(*[(1980, 99, 0)] * 40))
    record = warmup(from_=tmp_path)
    assert record.settles_at_run == 2
    assert "No cause was found" in words(record)
    assert "the GPU's clock, which did not move from 1980 MHz" in words(record)
    backwards = [tmp_path / f"run{number}.log" for number in (3, 2, 1, 0)]
    record = warmup(from_=backwards)
    assert (record.settles_at_run, "runs-out-of-order" in ids(record)) == (2, True)
    with pytest.raises(InputError, match="has no timestamp"):
        warmup(from_=[*backwards, write_runs(tmp_path / "more", rng, [1])])


@pytest.mark.parametrize(
    ("start_ms", "slow", "flag"), [(0, 400, 780), (200, 400, 1100), (200, 0, 210), (0, 0, 0)]
)
def test_the_warm_up_as_trtexecs_flag(tmp_path, rng, start_ms, slow, flag):
    times = rng.normal(1, 0.005, 2000) * np.where(np.arange(2000) < slow, 1.3, 1)
    (tmp_path / "times.json").write_text(files.trace(times, start=start_ms))
    record = warmup(from_=tmp_path)
    assert float(record.trtexec_flag.removeprefix("--warmUp=")) == pytest.approx(flag, rel=0.05)
    assert ("start-not-recorded" in ids(record)) == bool(start_ms)


def test_runs_that_keep_changing_get_no_warm_up(tmp_path, rng):
    record = warmup(from_=write_runs(tmp_path, rng, [1.5, 1.4, 1.3, 1.2, 1.1, 1]))
    assert (record.settles_at_run, record.warmup_ms) == (None, None)
    assert "not-settled" in ids(record)


def test_the_gap_to_trtexec_is_itemised_on_a_gpu(tmp_path):
    """The stand-in computes for 1 ms, and copies for 0.4 ms."""
    env = environment("gpu", STANDIN_TENSORRT="10.3.0", STANDIN_USERS="2")
    flags = ("--rest", 0, "--runs", 1, "--run-time", 0.1, "--pauses", "20", "--rate", 50)
    saved = ("-o", tmp_path / "r.json", "--export-trace", tmp_path / "t.json")
    shown = steadyrt("warmup", "demo:tiny", *flags, *saved, env=env).stdout
    record = load(tmp_path / "r.json")
    assert [step.name for step in record.gap] == [
        "trtexec",
        "pipelining",
        "transfers",
        "enqueue",
        "idle",
    ]
    added_ms = sum(step.added_ms.value for step in record.gap[1:])
    assert record.gap[0].time_ms.value + added_ms == pytest.approx(record.gap[-1].time_ms.value)
    assert record.gap[0].time_ms.value >= 0.99
    assert record.gap[2].time_ms.value >= 1.4
    assert [(pause.pause_ms, pause.gpu_mhz) for pause in record.idle] == [
        (0, pytest.approx(1200)),
        (20, pytest.approx(1200)),
    ]
    assert np.diff(record.idle[1].samples[0].start_ms).min() >= 21
    assert {"gpu-shared", "throttled"} <= ids(record)
    assert max(map(len, shown.splitlines())) <= 80
    assert len(explain(tmp_path / "r.json").runs) == 1

    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    computes = [event for event in events if event["name"].startswith("compute")]
    assert len(computes) == record.runs[0].rows
    assert {event["args"]["value"] for event in events if event["name"] == "gpu_mhz"} == {1200}


def test_a_model_that_cannot_be_captured_loses_only_the_enqueue_row():
    env = environment("gpu", STANDIN_TENSORRT="10.3.0", STANDIN_NOT_CAPTURABLE="1")
    flags = ("--rest", 0, "--runs", 1, "--run-time", 0.05, "--pauses", 1, "--no-transfers")
    record = as_json("warmup", "demo:tiny", *flags, env=env)
    assert [step["name"] for step in record["gap"]] == ["trtexec", "pipelining", "idle"]


def test_bench_beyond_the_models_capacity_says_so():
    record = bench("demo:cnn", rate=100_000, runs=1, run_time=0.1, backend="onnxruntime")
    assert "overloaded" in ids(record)
    assert record.estimates.latency_ms.value > 5 * record.estimates.compute_ms.value
    assert "cannot keep up with 100000 queries/s" in words(record)


def test_bench_draws_other_random_arrivals_for_each_run():
    record = bench(
        "demo:tiny", rate=200, arrivals="poisson", runs=2, run_time=0.3, backend="onnxruntime"
    )
    first, second = (np.diff(r.samples.start_ms - r.samples.wait_ms)[:20] for r in record.runs)
    assert first.std() > 2
    assert not np.allclose(first, second, atol=0.1)
    assert "overloaded" not in ids(record)
    assert "from when a query is due" in words(record)


@pytest.mark.parametrize(
    ("command", "keywords", "cause"),
    [
        (warmup, {}, "either a model"),
        (warmup, {"from_": []}, "needs the files"),
        (warmup, {"from_": "missing"}, "does not exist"),
        (warmup, {"from_": ".", "runs": 3}, "--runs would have no effect"),
        (warmup, {"from_": ".", "timeout": 3}, "--timeout would have no effect"),
        (warmup, {"model": "demo:tiny", "pauses": "1,x"}, "--pauses cannot be"),
        (warmup, {"model": "demo:tiny", "pauses": [-1]}, "--pauses cannot be"),
        (warmup, {"model": "demo:tiny", "rest": -1}, "--rest cannot be"),
        (warmup, {"model": "demo:tiny", "pipelined": True}, "one query at a time"),
        (bench, {"model": "demo:tiny", "rate": 0}, "--rate cannot be"),
        (bench, {"model": "demo:tiny", "rate": float("nan")}, "--rate cannot be"),
        (bench, {"model": "demo:tiny", "arrivals": "poisson"}, "no --rate"),
        (bench, {"model": "demo:tiny", "rate": 1, "arrivals": "bursts"}, "fixed or poisson"),
        (bench, {"model": "demo:tiny", "rate": 1, "streams": 2}, "one query at a time"),
    ],
)
def test_bad_requests_name_their_cause(command, keywords, cause):
    with pytest.raises(InputError, match=cause):
        command(**keywords)


@pytest.mark.parametrize("second", [[1400] * 12, [900, 1400] * 6])
def test_two_gpus_clocks_are_not_one_clock_that_moves(tmp_path, second):
    rows = (f"0, 2000 MHz, 99 %\n1, {mhz} MHz, 99 %\n" for mhz in second)
    heading = "index, clocks.current.sm [MHz], utilization.gpu [%]\n"
    (tmp_path / "smi.csv").write_text(heading + "".join(rows))
    record = warmup(from_=tmp_path / "smi.csv")
    assert ("clock-wanders" in ids(record)) == (900 in second)
    assert ("GPU 1's clock varies from 900 to 1400" in words(record)) == (900 in second)


def test_clock_phases_that_are_not_shown_are_counted(tmp_path):
    for number in range(23):
        (tmp_path / f"{number}.log").write_text("GR3D_FREQ 99%@[612]\n" * 10)
    assert "3 more are in --json" in words(warmup(from_=tmp_path))
