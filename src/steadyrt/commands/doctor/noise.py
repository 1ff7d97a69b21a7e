"""Measures a machine's noise floor, by timing one build against itself as `compare` would."""

import math
from collections.abc import Callable
from time import perf_counter

import numpy as np

from steadyrt.records.checkup import NoiseFloor
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.rounds import time_round
from steadyrt.stats.intervals import sequential_widening, t_factor

FLOOR_S = 30.0
_MIN_ROUNDS, _RUN_S = 5, 0.4


def noise_floor(
    built: BuiltModel, max_time_s: float, status: Callable[[str], None]
) -> NoiseFloor | None:
    """Return the margin that `FLOOR_S` of such rounds would give. None if too few rounds fit."""
    start, means, run_s = perf_counter(), list[list[float]](), _RUN_S
    elapsed_s = start_up_s = 0.0
    while not means or elapsed_s + start_up_s + 2 * run_s <= max_time_s:
        status(f"comparing a model with itself: round {len(means) + 1}")
        means.append(time_round([built, built], "latency", run_s))
        before_s, elapsed_s = elapsed_s, perf_counter() - start
        start_up_s = elapsed_s - before_s - 2 * run_s
        if (missing := _MIN_ROUNDS - len(means)) > 0:
            # Where processes are slow to start, shorter runs leave time for enough rounds.
            round_s = 0.9 * (max_time_s - elapsed_s) / missing
            run_s = min(max((round_s - start_up_s) / 2, _RUN_S / 4), _RUN_S)
    if len(means) < _MIN_ROUNDS:
        return None
    a, b = np.array(means).T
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
