"""Finds what a mean hides in a series of times: drift, two modes, and rare long values."""

import math

import numpy as np

from steadyrt.records.columns import Column, Mask
from steadyrt.records.figures import Estimate
from steadyrt.records.file_run import Modes, Outliers
from steadyrt.stats.intervals import BATCHES, t_factor

MIN_DRIFT_QUERIES = 2 * BATCHES
MIN_MODE_QUERIES = 50
MIN_MODE_SHARE = 0.05
MIN_MODE_GAP = 0.02
# Between two modes, the density falls below this share of the lower peak's.
VALLEY = 0.25
_MODE_SAMPLE = 50_000


def find_drift(times: Column) -> Estimate | None:
    """Return the relative change from first to last, along a line through batch medians."""
    if len(times) < MIN_DRIFT_QUERIES:
        return None
    levels = np.array([np.median(part) for part in np.array_split(times, BATCHES)])
    if not levels.any():
        return None
    levels = levels / levels.mean() - 1
    position = (np.arange(BATCHES) + 0.5) / BATCHES - 0.5
    slope = float(position @ levels / (position @ position))
    rest = levels - slope * position
    error = math.sqrt(rest @ rest / (BATCHES - 2) / (position @ position))
    margin = t_factor(BATCHES - 2) * error
    return Estimate(slope, slope - margin, slope + margin)


def find_modes(times: Column, resolution_ms: float = 0.0) -> Modes | None:
    """Return two levels with a valley between them, unless they are only steps of the timer."""
    if len(times) < MIN_MODE_QUERIES:
        return None
    # Evenly spaced queries would miss a pattern that repeats.
    some = times
    if len(times) > _MODE_SAMPLE:
        some = np.random.default_rng(0).choice(times, _MODE_SAMPLE)
    ordered = np.sort(some)
    split = _otsu(np.log(np.maximum(ordered, 1e-9)))
    fast, slow = float(np.median(ordered[:split])), float(np.median(ordered[split:]))
    gap = slow - fast
    if gap <= max(MIN_MODE_GAP * fast, 2.5 * resolution_ms, 1.5 * _last_digit(ordered)):
        return None

    def near(level: float) -> int:
        low, high = np.searchsorted(ordered, [level - gap / 6, level + gap / 6])
        return int(high - low)

    middle = (fast + slow) / 2
    valley, peak = near(middle), min(near(fast), near(slow))
    is_slow = times > middle
    share = float(is_slow.mean())
    has_valley = valley + 2 * math.sqrt(valley + 1) <= VALLEY * peak
    if not (has_valley and MIN_MODE_SHARE <= share <= 1 - MIN_MODE_SHARE):
        return None
    return Modes(fast, slow, share, int(np.count_nonzero(np.diff(is_slow))))


def _otsu(ordered: Column) -> int:
    """Return the split that leaves the least variance within its two parts, ignoring spikes."""
    count = len(ordered)
    edge = max(int(count * MIN_MODE_SHARE / 2), 1)
    clipped = np.clip(ordered, ordered[edge], ordered[-edge - 1])
    below = np.arange(1, count)
    between = np.cumsum(clipped - clipped.mean())[:-1] ** 2 / (below * (count - below))
    return int(between.argmax()) + 1


def _last_digit(values: Column) -> float:
    """Return the step to which the values were rounded."""
    steps = (10.0**power for power in range(0, -7, -1))
    return next((s for s in steps if np.allclose(values / s, np.round(values / s), 0, 1e-6)), 0.0)


def outlying(times: Column, resolution_ms: float = 0.0) -> Mask:
    """Mark values over twice the 90th percentile, and far beyond the spread of the rest."""
    if len(times) < MIN_DRIFT_QUERIES:
        return np.zeros(len(times), bool)
    low, high, p90 = np.percentile(times, [25, 75, 90])
    fence = max(2 * p90, p90 + 10 * (high - low), p90 + 2.5 * resolution_ms)
    return np.asarray(times > (fence if p90 > 0 else math.inf))


def find_outliers(times: Column, first_query: int, resolution_ms: float = 0.0) -> Outliers | None:
    if not len(long := times[outlying(times, resolution_ms)]):
        return None
    share = float((long - np.median(times)).sum() / np.abs(times).sum())
    return Outliers(len(long), float(long.max()), first_query + int(times.argmax()), share)
