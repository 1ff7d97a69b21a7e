"""Series and whole measurements whose truth is known. benchmarks/coverage.py uses these too."""

import numpy as np
from scipy.signal import lfilter

from steadyrt.analysis.bench.estimates import estimate, estimate_with_percentiles
from steadyrt.analysis.run import analyse_run
from steadyrt.experiments.schedule import next_pace, stop_reason
from steadyrt.records.columns import Queries


def noise(rng, count, sd=0.01, correlation=0.0):
    """Positive values with mean 1."""
    shocks = rng.standard_normal(count)
    shocks[1:] *= np.sqrt(1 - correlation**2)
    return np.exp(sd * lfilter([1], [1, -correlation], shocks) - sd**2 / 2)


def back_to_back(latency_ms):
    return Queries(start_ms=np.cumsum(latency_ms) - latency_ms, latency_ms=latency_ms)


def run_of(latency_ms):
    return analyse_run("planted", back_to_back(np.asarray(latency_ms, dtype=float)))


def simulate_bench(goal, process, start_up_s=0.3):
    """The real schedule and analysis. `process(count)` gives a new process's times, about 1 ms."""
    runs, elapsed_s = [], 0.0
    while True:
        pace = next_pace(goal, runs, elapsed_s)
        times = process(max(int(pace.duration_s * 1e3), pace.min_queries))
        runs.append(run_of(times))
        elapsed_s += start_up_s + times.sum() / 1e3
        sequential = goal.precision is not None
        margin = estimate(runs, sequential=sequential).margin
        if reason := stop_reason(goal, runs, margin, elapsed_s):
            return estimate_with_percentiles(runs, sequential=sequential), runs, reason, elapsed_s


def covers(estimate, truth):
    return estimate.low <= truth <= estimate.high
