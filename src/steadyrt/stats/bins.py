"""Divides values into bins, for histograms and for charts of long series."""

import math
from typing import NamedTuple

import numpy as np

from steadyrt.records.columns import Column

_FINE_BINS, _PADDED_BINS = 2048, 32_768
# How well the values agree in phase at some period: 1 on a grid of that step, 0 for no relation.
_OUT_OF_PHASE, _IN_PHASE = 0.3, 0.6
# With fewer steps than this in the range, they may as well be modes.
_FEWEST_STEPS = 4


def bin_edges(values: Column, low: float, high: float, count: int) -> Column:
    """Return about `count` equal bins from `low` to `high`, each a whole number of timer steps.

    Bins that ignore a coarse timer's step make one mode look like many.
    """
    if high <= low:
        return low + (abs(low) or 1) * 0.002 * np.arange(-5.5, 6)
    width = (high - low) / count
    if step := _timer_step(values, low, high):
        width, low = max(round(width / step), 1) * step, low - step / 2
    return low + width * np.arange(math.floor((high - low) / width) + 2.0)


def _timer_step(values: Column, low: float, high: float) -> float | None:
    """Return the longest period at which the values are in phase. Rounding blurs single gaps."""
    counts = np.histogram(values, np.linspace(low, high, _FINE_BINS + 1))[0]
    agreement = np.abs(np.fft.rfft(counts, _PADDED_BINS))[: _PADDED_BINS // 8] / counts.sum()
    beyond_bulk = np.logical_or.accumulate(agreement < _OUT_OF_PHASE)
    peaks = np.flatnonzero(beyond_bulk & (agreement > _IN_PHASE))
    if not len(peaks):
        return None
    first = peaks[peaks < 1.5 * peaks[0]]
    steps = int(first[agreement[first].argmax()]) * _FINE_BINS / _PADDED_BINS
    return (high - low) / steps if steps >= _FEWEST_STEPS else None


class Slices(NamedTuple):
    at: Column
    low: Column
    median: Column
    high: Column


def sliced(at: Column, values: Column, count: int) -> Slices:
    """Cut the range of `at` into equal slices. Leave out those with no finite value."""
    known = np.isfinite(at) & np.isfinite(values)
    at, values = at[known], values[known]
    if not len(at):
        return Slices(at, values, values, values)
    indices = np.minimum((at - at.min()) / (np.ptp(at) or 1) * count, count - 1).astype(int)
    order = np.argsort(indices, kind="stable")
    at, values = at[order], values[order]
    firsts = np.flatnonzero(np.diff(indices[order], prepend=-1))
    return Slices(
        np.add.reduceat(at, firsts) / np.diff(firsts, append=len(at)),
        np.minimum.reduceat(values, firsts),
        np.array([np.median(part) for part in np.split(values, firsts[1:])]),
        np.maximum.reduceat(values, firsts),
    )
