"""How often the 95% intervals hold a planted truth, through the real schedule and stopping rule.

    python benchmarks/coverage.py [TRIALS]

Each trial is one simulated `steadyrt bench` with the defaults: ±1%, 30 s, a query of about 1 ms.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from steadyrt.experiments.schedule import DEFAULT_MAX_TIME_S, DEFAULT_PRECISION, Goal

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from planted import covers, noise, simulate_bench


class Case(NamedTuple):
    """The steady mean of every case is 1."""

    process_sd: float = 0.005
    query_sd: float = 0.02
    correlation: float = 0.0
    warmup_queries: int = 0
    spike_share: float = 0.0
    """Queries that take 11 times as long."""
    slow_process_share: float = 0.0
    """Processes that take 10% longer."""
    spell_queries: int = 0
    """The mean length of spells that are in turn 5% slower and 5% faster."""
    machine_correlation: float = 0.0
    """Between the levels of one process and the next."""


CASES = {
    "quiet processes (0.1%)": Case(process_sd=0.001),
    "processes differ by 1%": Case(process_sd=0.01),
    "processes differ by 2%": Case(process_sd=0.02),
    "processes differ by 5%": Case(process_sd=0.05),
    "queries correlated at 0.98": Case(correlation=0.98),
    "1% of queries take 11 times as long": Case(spike_share=0.01),
    "300 queries of warm-up, from +40%": Case(warmup_queries=300),
    "spells of 0.3 s, 10% apart": Case(spell_queries=300),
    "one process in ten is 10% slower": Case(slow_process_share=0.1),
    "the machine wanders over several runs": Case(process_sd=0.02, machine_correlation=0.7),
}


def processes(case, rng):
    levels = iter(noise(rng, 200, case.process_sd, case.machine_correlation))

    def process(count):
        times = next(levels) * noise(rng, count, case.query_sd, case.correlation)
        for share, extra, size in (
            (case.spike_share, 10, count),
            (case.slow_process_share, 0.1, 1),
        ):
            times *= (1 + extra * (rng.random(size) < share)) / (1 + extra * share)
        if case.warmup_queries:
            times *= 1 + 0.4 * np.maximum(1 - np.arange(count) / case.warmup_queries, 0)
        if case.spell_queries:
            flips = np.cumsum(rng.random(count) < 1 / case.spell_queries) + rng.integers(2)
            times *= np.where(flips % 2, 1.05, 0.95)
        return times

    return process


def report(trials, name):
    rng, goal = np.random.default_rng(0), Goal(DEFAULT_PRECISION, DEFAULT_MAX_TIME_S)
    hits, runs, means = 0, [], []
    for _ in range(trials):
        estimates, made, _, _ = simulate_bench(goal, processes(CASES[name], rng))
        hits += covers(estimates.latency_ms, 1)
        runs.append(len(made))
        means.append(estimates.latency_ms.value)
    return f"{name:<40}{hits / trials:>8.1%}{median(runs):>7.0f}{np.mean(means) - 1:>+9.2%}"


if __name__ == "__main__":
    print(f"{'':<40}{'covered':>8}{'runs':>7}{'bias':>9}")
    with ProcessPoolExecutor() as pool:
        for line in pool.map(partial(report, int(sys.argv[1]) if sys.argv[1:] else 1000), CASES):
            print(line, flush=True)
