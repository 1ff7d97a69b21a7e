"""Reduces a long series to few points, and keeps its extremes."""

from typing import NamedTuple

import numpy as np

from steadyrt.records.columns import Column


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
