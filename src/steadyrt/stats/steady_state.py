"""Finds where the times of queries, the means of runs or a clock's readings reach a steady state.

For queries, the cut is White's MSER: the start that makes the mean of the rest most certain. MSER
also cuts flat series by chance, so a cut is kept only if the start differs from the rest by more
than the rest varies.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from steadyrt.records.columns import Column, Mask
from steadyrt.records.run import Verdict
from steadyrt.stats.intervals import short_term_variance, t_factor

MIN_QUERIES = 12
LATEST_CUT = 0.75
# A series whose best cut is this late was still moving when it ended.
STILL_MOVING = 0.7
# Relative changes below these are not worth a verdict.
HEAD_TOLERANCE = 0.005
DRIFT_TOLERANCE = 0.01
TAIL_TOLERANCE, TAIL_LIMIT, TAIL_SIGMAS = 0.00025, 0.6, 3.0
SIGMAS = 4.0
MIN_FENCE = 0.03
# The earliest cut that scores within this of the best one is taken.
SCORE_SLACK = 0.02
# A few fast queries at the start are not a slowdown.
MIN_SLOWDOWN_SHARE = 0.02
_NOISE_BLOCKS = 24
MIN_RUNS = 3
RUN_TOLERANCE = 0.01
CLOCK_BAND, IN_BAND, MIN_PLATEAU = 0.02, 0.9, 5
_MAX_SIGMAS = 10


class SteadyStart(NamedTuple):
    verdict: Verdict | None
    start_query: int
    """The first query to time. In an unsteady series, the end of any slow start."""


def find_steady_state(times: Column) -> SteadyStart:
    count = len(times)
    levels = np.log(np.maximum(times, 1e-9))
    if count < MIN_QUERIES:
        # Too short for a verdict, but a start at twice the later times is not noise.
        is_slow = levels[: count // 2] > levels[count // 2 :].max() + 0.7
        return SteadyStart(None, _count_leading(is_slow))

    # Spikes belong to the steady state. Clipping around the final level keeps them from
    # looking like a change of level.
    final = levels[-max(count // 4, MIN_QUERIES // 2) :]
    centre = float(np.median(final))
    fence = max(SIGMAS * 1.4826 * float(np.median(np.abs(final - centre))), MIN_FENCE)
    clipped = np.clip(levels, centre - fence, centre + fence)

    cut = _significant_cut(clipped)
    slower_start = cut == 0 or clipped[:cut].mean() > clipped[cut:].mean()
    if slower_start:
        cut = _past_the_tail(clipped, cut)
        ceiling = max(centre + fence, float(np.quantile(levels[max(cut, count // 2) :], 0.98)))
        cut += _count_leading(levels[cut : int(count * LATEST_CUT)] > ceiling)

    if cut > STILL_MOVING * count or _drifts(clipped[cut:]):
        return SteadyStart("unsteady", min(cut, count // 2) if slower_start else 0)
    if slower_start:
        return SteadyStart("warmup" if cut else "flat", cut)
    rise = clipped[cut:].mean() - clipped[:cut].mean()
    if cut >= MIN_SLOWDOWN_SHARE * count and rise > DRIFT_TOLERANCE:
        return SteadyStart("slowdown", cut)
    return SteadyStart("flat", 0)


def movement(times: Column) -> float:
    """Return how far the slowest quarter of a series lies above the fastest, as a share."""
    levels = np.maximum([np.median(part) for part in np.array_split(times, 4)], 1e-9)
    return float(levels.max() / levels.min() - 1)


def _count_leading(flags: Mask) -> int:
    return len(flags) if flags.all() else int(flags.argmin())


def _past_the_tail(levels: Column, cut: int) -> int:
    """Move the cut past the rest of a decay, which MSER misses but block means still show."""
    limit = int(len(levels) * TAIL_LIMIT)
    while cut and (end := min(cut + max(cut // 6, 1), limit)) > cut:
        head, rest = levels[cut:end], levels[end:]
        excess = float(head.mean() - rest.mean())
        # A tail too short or too low to move the mean can stay.
        if excess * len(head) / len(rest) <= TAIL_TOLERANCE:
            break
        blocks = _block_means(rest, min(_NOISE_BLOCKS, len(rest)))
        shares = len(rest) // len(blocks) * (1 / len(head) + 1 / len(rest))
        if excess < TAIL_SIGMAS * math.sqrt(short_term_variance(blocks) * shares):
            break
        cut = end
    return cut


def _significant_cut(levels: Column) -> int:
    backwards = (levels - levels[-1])[::-1]
    kept = np.arange(1, len(levels) + 1, dtype=np.float64)
    squares = np.cumsum(backwards**2) - np.cumsum(backwards) ** 2 / kept
    scores = (np.maximum(squares, 0) / kept**2)[::-1]

    limit = int(len(levels) * LATEST_CUT)
    while limit:
        allowed = scores[: limit + 1]
        cut = int(np.argmax(allowed <= allowed.min() * (1 + SCORE_SLACK) + 1e-24))
        if cut == 0 or _is_significant(levels[:cut], levels[cut:]):
            return cut
        limit = cut // 2
    return 0


def _is_significant(head: Column, rest: Column) -> bool:
    width = max(min(len(head), len(rest) // 8), 1)
    noise = float(_block_means(rest, len(rest) // width).std(ddof=1))
    return abs(float(head.mean() - rest.mean())) > max(HEAD_TOLERANCE, SIGMAS * noise)


def _drifts(levels: Column) -> bool:
    """Return whether the quarters differ by more than the changes between short blocks explain."""
    per_quarter = min(_NOISE_BLOCKS, len(levels)) // 4
    if per_quarter < 2:
        return False
    blocks = _block_means(levels, 4 * per_quarter)
    noise = math.sqrt(short_term_variance(blocks) / per_quarter)
    # Blocks of a few queries are correlated, so they understate the noise.
    tolerance = DRIFT_TOLERANCE * (1 if len(levels) >= 4 * len(blocks) else 3)
    return float(np.ptp(_block_means(blocks, 4))) > max(tolerance, 1.5 * SIGMAS * noise)


def _block_means(values: Column, blocks: int) -> Column:
    width = len(values) // blocks
    means: Column = values[len(values) - blocks * width :].reshape(blocks, width).mean(axis=1)
    return means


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
