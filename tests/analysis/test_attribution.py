"""Planted causes are named, and those that were not planted are not."""

import numpy as np
import pytest
from files import H100
from planted import back_to_back, noise

from steadyrt import load, to_text
from steadyrt.analysis.files.file_run import from_measured
from steadyrt.analysis.run import analyse_run
from steadyrt.commands.warmup.analysis import (
    Segment,
    analyse_runs,
    analyse_sweep,
    idle_change,
    slowdown_from,
)
from steadyrt.commands.warmup.attribution import Window, attribute
from steadyrt.records.columns import Telemetry
from steadyrt.records.file_run import Setup

FAST = Window(1.0, 0.9, 0.1, 0.05, 1500, 6000, 3000, 0, 0, 0)


def causes(on_gpu=True, fast=FAST, **slow):
    found = attribute(fast._replace(**slow), fast, on_gpu=on_gpu, by_run=True)
    return {e.suspect: e.share and round(e.share, 2) for e in found if e.verdict == "cause"}


@pytest.mark.parametrize(
    ("slow", "expected"),
    [
        ({"time_ms": 1.45, "compute_ms": 1.35, "gpu_mhz": 1000}, {"gpu-clock": 1}),
        ({"time_ms": 1.9, "compute_ms": 1.8, "gpu_mhz": 1000}, {"gpu-clock": 0.5}),
        ({"time_ms": 1.45, "compute_ms": 1.35, "memory_mhz": 4000}, {"memory-clock": 1}),
        (
            {"time_ms": 1.45, "compute_ms": 1.35, "gpu_mhz": 1000, "throttled": 0.9},
            {"gpu-clock": 1, "throttling": 1},
        ),
        ({"time_ms": 2, "compute_ms": 1.9, "other_processes": 1}, {"other-process": None}),
        ({"time_ms": 1.3, "copies_ms": 0.4}, {"copies": 1}),
        ({"time_ms": 1.3, "copies_ms": 0.4, "gpu_mhz": 1000}, {"copies": 1}),
        ({"time_ms": 2, "compute_ms": 1.9, "enqueue_ms": 1.8}, {"host": 1}),
        ({"time_ms": 1.3}, {"host": 1}),
        ({"time_ms": 1.5, "compute_ms": 1.4}, {}),
        ({"time_ms": 1.5, "compute_ms": 1.4, "gpu_mhz": 1900}, {}),
        ({"time_ms": 1.5, "compute_ms": 1.4, "throttled": 1}, {}),
    ],
)
def test_on_a_gpu(slow, expected):
    assert causes(**slow) == expected


def test_on_a_cpu():
    assert causes(False, time_ms=1.5, cpu_mhz=2000) == {"cpu-clock": 1}
    assert causes(False, time_ms=1.5, lost_cpu_percent=30) == {"host": None}


def test_what_was_not_read_is_not_ruled_out():
    found = attribute(Window(2), Window(1), on_gpu=True, by_run=True)
    assert {evidence.verdict for evidence in found} == {"not-read"}


def run_at(rng, mhz_of_query, slow_start=0):
    """A query takes 1,000 cycles at 1 MHz, and the clock is read every 10 ms."""
    times = 1000 / mhz_of_query * noise(rng, len(mhz_of_query), 0.005)
    times[:slow_start] *= 1.3
    queries = back_to_back(times)
    read_at = np.arange(0, times.sum(), 10)
    mhz = mhz_of_query[np.searchsorted(queries.start_ms, read_at, "right") - 1]
    run = analyse_run("run", queries, Telemetry(time_ms=read_at, gpu_mhz=mhz.astype(float)))
    return from_measured("run", run, Setup())


def clock_evidence(change):
    return next(evidence for evidence in change.evidence if evidence.suspect == "gpu-clock")


def test_a_warm_up_and_a_settling_with_different_causes_are_kept_apart(rng):
    runs = [run_at(rng, np.full(1500, mhz), 200) for mhz in (700, 850, 1000, 1000, 1000, 1000)]
    record = analyse_runs("planted", runs, [])
    within, across = record.changes
    assert record.settles_at_run == 3
    assert (within.kind, clock_evidence(within).verdict) == ("within-run", "ruled-out")
    assert "did not move" in clock_evidence(within).detail
    assert clock_evidence(across).share == pytest.approx(1, abs=0.02)
    assert record.warmup_ms > runs[0].samples.end_ms[-1] + runs[1].samples.end_ms[-1]


def test_a_clock_that_ramps_up_explains_the_warm_up(rng):
    ramp = np.r_[np.linspace(500, 1000, 300), np.full(1500, 1000)]
    record = analyse_runs("planted", [run_at(rng, ramp) for _ in range(3)], [])
    (change,) = record.changes
    assert clock_evidence(change).share == pytest.approx(1, abs=0.05)
    assert 400 < record.warmup_ms < 700
    assert record.trtexec_flag == f"--warmUp={record.warmup_ms:.0f}"


@pytest.mark.parametrize("by_clock", [True, False])
def test_two_modes_confirm_or_clear_the_clock(rng, by_clock):
    run = run_at(rng, np.where(np.arange(4000) % 400 // 40 == 5, 500, 1000))
    if not by_clock:
        run.telemetry.gpu_mhz[:] = 1000
    (change,) = analyse_runs("planted", [run], []).changes
    assert (change.kind, change.query_share) == ("two-modes", pytest.approx(0.1))
    assert clock_evidence(change).share == pytest.approx(float(by_clock), abs=0.02)


@pytest.mark.parametrize(("in_host", "verdict"), [(True, "cause"), (False, "ruled-out")])
def test_a_stall_is_the_hosts_only_if_the_launch_stalled(rng, in_host, verdict):
    stall_ms = 68.0 * (np.arange(2000) % 500 == 250)
    queries = back_to_back(2 * noise(rng, 2000) + stall_ms)
    queries.compute_ms, queries.enqueue_ms = queries.latency_ms, 0.3 + stall_ms * in_host
    run = from_measured("run", analyse_run("run", queries), Setup())
    (change,) = analyse_runs("planted", [run], []).changes
    assert (change.kind, change.after_ms) == ("stalls", pytest.approx(70, abs=0.1))
    assert next(e.verdict for e in change.evidence if e.suspect == "host") == verdict


def test_a_recorded_idle_slowdown_is_the_hosts_and_not_the_clocks():
    record = load(H100 / "warmup-format-1.json.gz")
    sweep = {p.pause_ms: [Segment(queries, 1) for queries in p.samples] for p in record.idle}
    idle = analyse_sweep(sweep)
    assert slowdown_from(idle) in (3, 10)
    assert idle_change(sweep, idle, on_gpu=True).evidence[0].suspect == "host"
    assert "clock, which did not move from 1980 MHz" in " ".join(to_text(record).split())


def test_a_warm_up_too_short_for_readings_does_not_rule_out_the_clock(rng):
    record = analyse_runs("planted", [run_at(rng, np.full(1000, 1000), 4) for _ in range(3)], [])
    assert clock_evidence(record.changes[0]).verdict == "not-read"


@pytest.mark.parametrize(
    ("factors", "start"),
    [((1, 1, 1.3, 2), 100), ((1, 1.5, 1, 1), None), ((1, 1.01, 1.02, 1.03), None)],
)
def test_where_the_slowdown_starts(rng, factors, start):
    sweep = {
        pause: [Segment(back_to_back(factor * noise(rng, 5)), 1) for _ in range(5)]
        for pause, factor in zip((0, 10, 100, 1000), factors, strict=True)
    }
    assert slowdown_from(analyse_sweep(sweep)) == start
