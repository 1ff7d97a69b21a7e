"""Finds where the means of runs, or the readings of a clock, reach a steady state."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from steadyrt.records.columns import Column
from steadyrt.stats.intervals import t_factor

MIN_RUNS = 3
RUN_TOLERANCE = 0.01
CLOCK_BAND, IN_BAND, MIN_PLATEAU = 0.02, 0.9, 5
_MAX_SIGMAS = 10


def first_steady_run(means: Sequence[float]) -> int | None:
    """Return the first steady run's index. None if there are too few, or they still change."""
    count, levels = len(means), np.log(means)
    if count < MIN_RUNS:
        return None
    for cut in range(count - (3 if count > 4 else 2), 0, -1):
        offsets, rest = levels[:cut] - np.median(levels[cut:]), levels[cut:]
        sigmas = min(t_factor(len(rest) - 1, 0.99) * math.sqrt(1 + 1 / len(rest)), _MAX_SIGMAS)
        fence = max(RUN_TOLERANCE, sigmas * float(rest.std(ddof=1)))
        if (offsets > fence).all() or (offsets < -fence).all():
            return None if _keeps_moving(rest, -np.sign(offsets[-1])) else cut
    return _end_of_trend(levels)


def _keeps_moving(levels: Column, direction: float) -> bool:
    return bool((direction * np.diff(levels) > 0).all() and np.ptp(levels) > RUN_TOLERANCE)


def _end_of_trend(levels: Column) -> int | None:
    """Return where a trend ends that is so gradual that no run differs from the later ones."""
    from scipy.stats import kendalltau

    trend = kendalltau(np.arange(len(levels)), levels)
    steep = np.ptp(levels) > 10 * RUN_TOLERANCE and abs(trend.statistic) > 0.99
    if not (trend.pvalue < 0.02 or steep) or np.ptp(levels) <= RUN_TOLERANCE:
        return 0
    within = (cut for cut in range(len(levels) - 2) if np.ptp(levels[cut:]) <= RUN_TOLERANCE)
    return next(within, None)


class Plateau(NamedTuple):
    start: int
    mhz: float


def find_plateau(mhz: Column) -> Plateau | None:
    """Return the last readings, if enough of them stay within 2% of one value."""
    if len(mhz) < MIN_PLATEAU:
        return None
    level = float(np.median(mhz[-max(MIN_PLATEAU, len(mhz) // 10) :]))
    inside = np.abs(mhz - level) <= CLOCK_BAND * level
    shares = np.cumsum(inside[::-1])[::-1] / np.arange(len(mhz), 0, -1)
    unbroken = np.convolve(inside, np.ones(MIN_PLATEAU), "valid") == MIN_PLATEAU
    starts = np.flatnonzero(unbroken & (shares[: len(unbroken)] >= IN_BAND))
    return Plateau(int(starts[0]), float(np.median(mhz[starts[0] :]))) if len(starts) else None
