"""Measures a machine's noise floor, by timing one build against itself as `compare` would."""

import math
from collections.abc import Callable
from time import perf_counter

import numpy as np

from steadyrt.analysis.sampling.run_means import run_mean
from steadyrt.records.checkup import NoiseFloor
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.rounds import run_round
from steadyrt.runner.schedule import (
    MIN_RUNS,
    RoundTimes,
    StoppingCriterion,
    measure_until,
    plan_next_round,
)
from steadyrt.stats.intervals import sequential_widening, t_factor

FLOOR_S = 30.0


class _TimeLimit(StoppingCriterion[RoundTimes]):
    """Plans the rounds as `compare` does, and stops when no further round fits."""

    def __init__(self, max_time_s: float) -> None:
        self._max_time_s, self._rounds, self.elapsed_s = max_time_s, list[RoundTimes](), 0.0
        self.side_s = plan_next_round([], 2, max_time_s)

    def add(self, measurement: RoundTimes) -> None:
        self._rounds.append(measurement)
        self.elapsed_s += measurement.took_s
        self.side_s = plan_next_round(self._rounds, 2, self._max_time_s)
        next_s = measurement.predict_s(self.side_s, 2)
        self.stop_reason = "max-time" if self.elapsed_s + next_s > self._max_time_s else None


def noise_floor(
    built: BuiltModel, max_time_s: float, status: Callable[[str], None]
) -> NoiseFloor | None:
    """Return the margin that `FLOOR_S` of such rounds would give. None if too few rounds fit."""
    limit, means = _TimeLimit(max_time_s), []

    def measure(_: int) -> RoundTimes:
        start = perf_counter()
        runs = run_round([built, built], ["run A", "run B"], limit.side_s, lambda _: None)
        means.append([run_mean(run, "latency").mean_ms for run in runs])
        warmup_s = max(run.warmup_ms for run in runs) / 1e3
        return RoundTimes(perf_counter() - start, limit.side_s, warmup_s)

    measure_until(limit, measure, status, "comparing a model with itself: round")
    if len(means) < MIN_RUNS:
        return None
    (a, b), elapsed_s = np.array(means).T, limit.elapsed_s
    sd, rounds = np.std(b / b.mean() - a / a.mean(), ddof=1), max(len(a) * FLOOR_S / elapsed_s, 2)
    margin = t_factor(rounds - 1) * sequential_widening(round(rounds)) * sd / math.sqrt(rounds)
    return NoiseFloor(
        percent=100 * math.expm1(margin),
        seconds=FLOOR_S,
        model=built.model.name,
        backend=built.build.library,
        rounds=len(means),
        measured_s=elapsed_s,
    )
