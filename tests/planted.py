"""Series and whole measurements whose truth is known. The scripts in benchmarks/ use these too."""

import numpy as np
from scipy.signal import lfilter

from steadyrt.analysis.bench.estimates import estimate, estimate_with_percentiles
from steadyrt.analysis.run import analyse_run
from steadyrt.records.columns import Queries
from steadyrt.runner.schedule import plan_next_run, stop_reason


def noise(rng, count, sd=0.01, correlation=0.0):
    """Positive values with mean 1."""
    shocks = rng.standard_normal(count)
    shocks[1:] *= np.sqrt(1 - correlation**2)
    return np.exp(sd * lfilter([1], [1, -correlation], shocks) - sd**2 / 2)


def back_to_back(latency_ms):
    return Queries(start_ms=np.cumsum(latency_ms) - latency_ms, latency_ms=latency_ms)


def run_of(latency_ms):
    return analyse_run("planted", back_to_back(np.asarray(latency_ms, dtype=float)))


def simulate_schedule(goal, process, start_up_s=0.3):
    """The real schedule and analysis. `process(count)` gives a new process's times, about 1 ms."""
    runs, elapsed_s = [], 0.0
    while True:
        pace = plan_next_run(goal, runs, elapsed_s)
        times = process(max(int(pace.duration_s * 1e3), pace.min_queries))
        runs.append(run_of(times))
        elapsed_s += start_up_s + times.sum() / 1e3
        sequential = goal.precision is not None
        margin = estimate(runs, sequential=sequential).margin
        if reason := stop_reason(goal, runs, margin, elapsed_s):
            return estimate_with_percentiles(runs, sequential=sequential), runs, reason, elapsed_s


def covers(estimate, truth):
    return estimate.low <= truth <= estimate.high


def _start(rng, at):
    """How far into a slow start each query is, and how much slower it begins."""
    return at / rng.uniform(0.01, 0.5), rng.uniform(0.03, 0.5)


def _step(rng, at):
    progress, size = _start(rng, at)
    return 1 + size * (progress < 1)


def _ramp(rng, at):
    progress, size = _start(rng, at)
    return 1 + size * np.maximum(1 - progress, 0)


def _decay(rng, at):
    return 1 + rng.uniform(0.03, 0.5) * np.exp(-at / rng.uniform(0.01, 0.12))


def _never(rng, at):
    size = rng.uniform(0.05, 0.2) * rng.choice([-1, 1])
    return 1 + size * (at if rng.random() < 0.5 else np.sin(rng.uniform(6, 14) * at) / 2)


def _spikes(rng, at):
    return 1 + rng.uniform(2, 10) * (rng.random(len(at)) < 0.005)


SHAPES = {
    "Flat": lambda rng, at: np.ones(len(at)),
    "Step": _step,
    "Ramp": _ramp,
    "Slow decay": _decay,
    "Slowdown": lambda rng, at: 1 - rng.uniform(0.03, 0.2) * (at < rng.uniform(0.05, 0.5)),
    "Spikes": _spikes,
    "Never steady": _never,
}


def planted_series(shape, rng, count=3000):
    """Queries of about 1 ms, and their steady mean, or None. Spikes belong to that mean."""
    level = SHAPES[shape](rng, np.arange(count) / count)
    times = level * noise(rng, count, rng.uniform(0.005, 0.02), rng.uniform(0, 0.9))
    return times, {"Never steady": None, "Spikes": level.mean()}.get(shape, 1.0)
