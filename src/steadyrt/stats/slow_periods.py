"""Finds slow and fast periods within runs. In a single run, they look like a warm-up."""

from collections.abc import Sequence
from statistics import median_low

import numpy as np

from steadyrt.records.columns import Column
from steadyrt.stats.intervals import BATCHES, short_term_variance

MIN_RUNS = 4
# A slow start counts as a slow period up to this many times the usual later change of level.
RANGE_FACTOR = 1.25
# Batches that vary this many times as much as neighbouring ones do are not independent.
SLOW_RATIO = 1.25
_MIN_QUERIES = 4 * BATCHES


def starts_without_slow_periods(series: Sequence[Column], starts: Sequence[int]) -> list[int]:
    """Undo the cuts that mistook a slow period for a warm-up.

    A cut later than the median one is kept only if it removes a level that runs do not show later.
    """
    if len(series) < MIN_RUNS or min(map(len, series)) < _MIN_QUERIES:
        return list(starts)
    usual = median_low(starts)
    limit = RANGE_FACTOR * float(np.quantile([_late_range(times) for times in series], 0.75))
    return [
        usual if start > usual and _distance(times, usual, start) <= limit else start
        for times, start in zip(series, starts, strict=True)
    ]


def _late_range(times: Column) -> float:
    parts = np.array_split(times[len(times) // 2 :], BATCHES)
    return float(np.ptp(_logs([np.median(part) for part in parts])))


def _distance(times: Column, first: int, end: int) -> float:
    """Return how far the farthest batch of this stretch lies from all that follows it."""
    count = max((end - first) * 2 * BATCHES // len(times), 1)
    means = [part.mean() for part in np.array_split(times[first:end], count)]
    return float(np.abs(_logs(means) - _logs([times[end:].mean()])).max())


def slow_variance(series: Sequence[Column]) -> float:
    """Return the relative variance within runs of changes that outlast a tenth of a run, or 0."""
    long = [times for times in series if len(times) >= _MIN_QUERIES]
    if len(long) < MIN_RUNS:
        return 0.0
    levels = np.array([_logs([p.mean() for p in np.array_split(one, BATCHES)]) for one in long])
    # A pattern that all runs share does not make them differ.
    levels -= levels.mean(axis=0)
    variance = float(levels.var(axis=1, ddof=1).mean())
    return variance if variance > SLOW_RATIO * short_term_variance(levels) else 0.0


def _logs(times: Sequence[float] | Sequence[np.floating]) -> Column:
    logs: Column = np.log(np.maximum(times, 1e-9))
    return logs
