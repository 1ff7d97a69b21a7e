"""Each fault, planted in files, gives its finding and no other."""

import json

import files
import numpy as np
import pytest
from files import explained, ids, log, message, smi, summary, tegrastats, trace
from planted import covers, noise

from steadyrt import InputError

COUNT = 3000
ROW = np.arange(COUNT)


@pytest.mark.parametrize(
    ("level", "keywords", "expected"),
    [
        (1, {}, set()),
        (1, {"enqueue": 0.9}, {"enqueue-bound"}),
        (1, {"h2d": 2, "gap": 1}, {"transfer-bound", "gpu-under-used"}),
        (1, {"gap": 1}, {"gpu-under-used"}),
        (1, {"gap": np.where(ROW % 500 == 0, 30, 0)}, {"pauses"}),
        (np.where(ROW < 100, 1.5, 1), {}, set()),
        (np.where(ROW < 600, 1.5, 1), {}, {"warmup-too-short"}),
        (1 + ROW / COUNT / 20, {}, {"drift"}),
        (np.where(ROW % 3 == 0, 1.3, 1), {}, {"two-modes"}),
        (np.where(ROW % 400 == 399, 9, 1), {}, {"stalls"}),
    ],
)
def test_in_a_trace(tmp_path, rng, level, keywords, expected):
    assert ids(explained(tmp_path, t=trace(level * noise(rng, COUNT), **keywords))) == expected


def test_the_steady_mean_holds_the_truth_that_trtexecs_mean_misses(tmp_path, rng):
    text = trace(np.where(ROW < 600, 1.5, 1) * noise(rng, COUNT), h2d=0, d2h=0)
    (run,) = explained(tmp_path, t=text).runs
    assert run.steady_state.start_query == pytest.approx(600, abs=10)
    assert covers(run.steady_mean_ms, 1)
    assert run.latency_ms.mean > 1.05


def test_a_logs_averages_show_a_short_warm_up_unless_some_are_omitted(tmp_path, rng):
    times = np.where(ROW[:200] < 30, 1.5, 1) * noise(rng, 200, 0.002)
    lines = [f"Average on 10 runs - GPU latency: {t} ms - Host latency: {t} ms" for t in times]
    counts = "Warmup completed 9 queries over 200 ms\nTiming trace has 2000 queries over 2.15 s"
    record = explained(tmp_path, log=log(counts, *lines))
    assert "after 650 ms" in message(record, "warmup-too-short")
    omitted = log(counts, *lines[:100], "... Omitting 90 lines", *lines[100:])
    assert explained(tmp_path, log=omitted).runs[0].steady_state.verdict is None


@pytest.mark.parametrize(
    "line",
    [
        "Dynamic dimensions required for input: x, but no shapes were provided. "
        "Automatically overriding shape to: 1x3",
        "Shape missing for input with dynamic shape: xAutomatically setting shape to: 1x3",
    ],
)
def test_a_defaulted_dimension(tmp_path, line):
    record = explained(tmp_path, log=log(f"[W] {line}", summary()))
    assert "x:1x3" in message(record, "dynamic-dimension-defaulted")


def test_remedies_are_in_trtexecs_flags_and_know_what_is_on(tmp_path):
    slow = summary(np.ones(50), enqueue=0.95)
    assert "--useCudaGraph" in message(explained(tmp_path, log=log(slow)), "enqueue-bound")
    record = explained(tmp_path, log=log(slow, version="110000"))
    assert "larger batch" in message(record, "enqueue-bound")


@pytest.mark.parametrize(
    ("version", "flags", "cause"),
    [
        ("8204", "--dumpProfile", "timed-with-profiler"),
        ("8204", "--dumpProfile --separateProfileRun", "enqueue-bound"),
        ("101600", "--dumpProfile", "enqueue-bound"),
    ],
)
def test_a_profilers_waiting_is_not_blamed_on_the_host(tmp_path, version, flags, cause):
    text = log(summary(np.ones(50), enqueue=1.1), flags=flags, version=version)
    assert ids(explained(tmp_path, log=text)) == {cause}


def test_a_profile_says_what_cannot_be_attributed(tmp_path):
    layers = {"{ForeignNode[a...z]}": 3, "conv": 1}
    rows = [
        {"name": name, "timeMs": ms, "averageMs": ms, "percentage": 25 * ms}
        for name, ms in layers.items()
    ]
    record = explained(tmp_path, p=json.dumps([{"count": 1}, *rows]))
    assert message(record, "opaque-layers").startswith("75% of the time")


@pytest.mark.parametrize(
    ("other", "said"),
    [
        ({"version": "110000"}, "TensorRT 11 changed trtexec's defaults"),
        ({"flags": "--infStreams=4"}, "streams"),
        ({"version": "110000", "flags": "--includeDataTransfers --noCudaGraph --noSpinWait"}, None),
        ({"flags": "--fp16 --onnx=other.onnx"}, None),
    ],
)
def test_runs_that_were_not_measured_alike(tmp_path, other, said):
    record = explained(tmp_path, a=log(summary()), b=log(summary(), **other))
    assert (
        said in message(record, "not-comparable") if said else "not-comparable" not in ids(record)
    )


@pytest.mark.parametrize("content", ["", files.profile(0)])
def test_an_empty_profile_gets_its_cause_from_the_log(tmp_path, content):
    text = log("Built", flags="--exportProfile=out/p.json --skipInference")
    record = explained(tmp_path, log=text, **{"p.json": content})
    assert "Its log shows --skipInference" in message(record, "profile-empty")


def test_an_empty_profile_alone_gets_the_likely_causes(tmp_path):
    assert "likely causes" in message(explained(tmp_path, p=files.profile(0)), "profile-empty")
    with pytest.raises(InputError, match=r"profile\.json: The profile is empty. The likely"):
        explained(tmp_path, **{"profile.json": ""})


RUN = log("@10 Starting inference", "@20 " + summary(np.full(100, 98), walltime_s=9.8))
BEFORE = [(900, 99, 4)] * 9 + [(345, 0, 1)] * 2


def test_only_the_clocks_during_the_run_are_held_against_it(tmp_path):
    record = explained(tmp_path, log=RUN, smi=smi(*BEFORE, *[(1980, 99, 0)] * 9, (345, 0, 1)))
    assert (record.runs[0].gpu.gpu_mhz.min, ids(record)) == (1980, set())
    record = explained(tmp_path, log=RUN, smi=smi(*BEFORE, *[(1980, 99, 0), (1700, 99, 0x20)] * 5))
    assert ids(record) == {"throttled", "clock-unstable"}
    assert {finding.source for finding in record.findings} == {record.runs[0].source}


@pytest.mark.parametrize(
    ("run", "start", "why"),
    [
        (RUN, "03-01-2025 10:00:{:02} ", None),
        (RUN, "17408232{:02}.5::", None),
        (RUN, "17408268{:02}.5::", "counts in UTC"),
        (RUN, "03-01-2025 18:00:{:02} ", "start at 2025-03-01 18:00:00"),
        (RUN, "", "no date and time"),
        (trace(np.ones(300)), "03-01-2025 10:00:{:02} ", "only a trtexec log"),
    ],
    ids=range(6),
)
def test_lining_up_or_saying_why_not(tmp_path, run, start, why):
    clocks = tegrastats(*["GR3D_FREQ 0%@305"] * 10, *["GR3D_FREQ 99%@611"] * 12, start=start)
    record = explained(tmp_path, run=run, clocks=clocks)
    assert record.telemetry[0].busy.gpu_mhz.min == 611
    assert (record.runs[0].gpu is None) == bool(why)
    assert why in message(record, "not-lined-up") if why else not ids(record)
