"""Queries on several samples, which differ in time because their inputs differ."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from steadyrt.records.columns import Column, Queries
from steadyrt.records.run import Run

_MIN_REPEATS = 4
_NEIGHBOURS = 2


def normalised_times(queries: Queries, times: Column | None = None) -> Column:
    """Return the latencies, or other `times`, as if every query had a sample of average cost.

    The result shows a warm-up, a drift or a stall, but not the mix of samples.
    """
    times = queries.latency_ms if times is None else times
    if queries.sample is None:
        return times
    typical, repeats = _medians(times, queries.sample)
    if repeats.min() < _MIN_REPEATS:
        if queries.shape is None:
            return times
        typical, repeats = _medians(times, queries.shape)
        typical = np.where(repeats < _MIN_REPEATS, _nearby_medians(times, queries.shape), typical)
    typical = np.maximum(typical, 1e-9)
    result: Column = times / typical * typical.mean()
    return result


def _medians(times: Column, labels: Column) -> tuple[Column, Column]:
    """Return, for each query, the median time and the number of the queries with its label."""
    _, group, counts = np.unique(labels, return_inverse=True, return_counts=True)
    ordered, starts = times[np.lexsort((times, group))], np.cumsum(counts) - counts
    medians = (ordered[starts + (counts - 1) // 2] + ordered[starts + counts // 2]) / 2
    return medians[group], counts[group].astype(float)


def _nearby_medians(times: Column, shapes: Column) -> Column:
    """Return, for each query, the median time of the queries that are nearest in size."""
    order, typical = np.argsort(shapes, kind="stable"), np.empty(len(times))
    padded = np.pad(times[order], _NEIGHBOURS, mode="symmetric")
    typical[order] = np.median(sliding_window_view(padded, 2 * _NEIGHBOURS + 1), axis=1)
    return typical


def untimed_samples(runs: Sequence[Run], samples: int) -> int:
    """Count the `samples` of a build that no timed query of these runs had."""
    columns = [(run.samples.sample, run.warmup_queries) for run in runs if run.samples]
    timed = [column[first:] for column, first in columns if column is not None]
    return samples - len(np.unique(np.concatenate(timed))) if timed else 0


def streams_of(sample: Column) -> int:
    """Return the number of streams. Each runs a sample once before the next sample starts."""
    return max(int((sample != sample[0]).argmax()), 1)


def in_whole_passes(queries: Queries, first: int) -> Queries:
    """Drop an unfinished last pass over the samples, so that all samples have equal weight."""
    if queries.sample is None:
        return queries
    pass_length = len(np.unique(queries.sample[first:])) * streams_of(queries.sample)
    if not (passes := (len(queries.sample) - first) // pass_length):
        return queries
    end = first + passes * pass_length
    return Queries(**{name: column[:end] for name, column in queries.columns().items()})
