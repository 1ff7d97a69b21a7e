"""Queries on several samples, which differ in time because their inputs differ."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from steadyrt.records.columns import Column, Queries
from steadyrt.records.run import Run

_FEWEST_REPEATS = 4
_NEIGHBOURS = 2


def levelled(queries: Queries, times: Column | None = None) -> Column:
    """The latencies, or other `times` of these queries, as if each had a sample of average cost.

    A warm-up, a drift or a stall shows in these. The mix of samples does not.
    """
    times = queries.latency_ms if times is None else times
    if queries.sample is None:
        return times
    usual, repeats = _medians(times, queries.sample)
    if repeats.min() < _FEWEST_REPEATS:
        if queries.shape is None:
            return times
        usual, repeats = _medians(times, queries.shape)
        usual = np.where(repeats < _FEWEST_REPEATS, _of_like_size(times, queries.shape), usual)
    usual = np.maximum(usual, 1e-9)
    result: Column = times / usual * usual.mean()
    return result


def _medians(times: Column, labels: Column) -> tuple[Column, Column]:
    """For each query, the median and the count of those with its label."""
    _, group, counts = np.unique(labels, return_inverse=True, return_counts=True)
    ordered, starts = times[np.lexsort((times, group))], np.cumsum(counts) - counts
    medians = (ordered[starts + (counts - 1) // 2] + ordered[starts + counts // 2]) / 2
    return medians[group], counts[group].astype(float)


def _of_like_size(times: Column, shapes: Column) -> Column:
    """For each query, the median of those whose shapes are nearest in size."""
    order, usual = np.argsort(shapes, kind="stable"), np.empty(len(times))
    padded = np.pad(times[order], _NEIGHBOURS, mode="symmetric")
    usual[order] = np.median(sliding_window_view(padded, 2 * _NEIGHBOURS + 1), axis=1)
    return usual


def untimed_samples(runs: Sequence[Run], samples: int) -> int:
    """How many of a build's `samples` were in no timed query of these runs."""
    columns = [(run.samples.sample, run.warmup_queries) for run in runs if run.samples]
    timed = [column[first:] for column, first in columns if column is not None]
    return samples - len(np.unique(np.concatenate(timed))) if timed else 0


def streams_of(sample: Column) -> int:
    """Each stream runs a sample once before the next sample starts."""
    return max(int((sample != sample[0]).argmax()), 1)


def in_whole_passes(queries: Queries, first: int) -> Queries:
    """Without the last, unfinished pass from query `first` on, whose samples would count more."""
    if queries.sample is None:
        return queries
    a_pass = len(np.unique(queries.sample[first:])) * streams_of(queries.sample)
    if not (passes := (len(queries.sample) - first) // a_pass):
        return queries
    end = first + passes * a_pass
    return Queries(**{name: column[:end] for name, column in queries.columns().items()})
