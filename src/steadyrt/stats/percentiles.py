"""Percentiles: with intervals where the tail has enough queries, and as trtexec computes them."""

import math
from collections.abc import Sequence

import numpy as np

from steadyrt.records.columns import Column
from steadyrt.records.figures import Estimate, Summary
from steadyrt.stats.intervals import BATCHES, series_interval

TAIL_QUERIES = 5
MIN_GROUPS = 4


def percentile(values: Column, percent: float) -> float:
    # Hazen's rule is close to unbiased in an exponential tail, so a mean over groups is too.
    return float(np.percentile(values, percent, method="hazen"))


def percentile_interval(
    runs: Sequence[Column], percent: float, *, sequential: bool = False
) -> Estimate:
    """Return the runs' mean percentile, or that of all queries if there is no interval."""
    size = math.ceil(TAIL_QUERIES * 100 / (100 - percent))
    observed = percentile(np.concatenate(runs), percent)
    if len(runs) == 1:
        pieces = min(BATCHES, len(runs[0]) // size)
        if pieces < MIN_GROUPS:
            return Estimate(observed)
        per_batch = [percentile(part, percent) for part in np.array_split(runs[0], pieces)]
        return series_interval(observed, per_batch, sequential=sequential)

    groups = _pool(runs, size)
    if len(groups) < min(MIN_GROUPS, len(runs)) or sum(map(len, runs)) < MIN_GROUPS * size:
        return Estimate(observed)
    per_group = [percentile(group, percent) for group in groups]
    return series_interval(float(np.mean(per_group)), per_group, sequential=sequential)


def _pool(runs: Sequence[Column], size: int) -> list[Column]:
    """Join whole runs into independent groups of at least `size` queries."""
    groups: list[Column] = []
    pending: Column = np.empty(0)
    for run in runs:
        pending = np.concatenate([pending, run])
        if len(pending) >= size:
            groups.append(pending)
            pending = np.empty(0)
    if groups:
        groups[-1] = np.concatenate([groups[-1], pending])
    return groups


def trtexec_percentile(ordered: Column, percent: float) -> float:
    # trtexec indexes in float32, which can pick another row than float64 would.
    above = (np.float32(1) - np.float32(percent) / np.float32(100)) * np.float32(len(ordered))
    return float(ordered[max(len(ordered) - 1 - int(above), 0)])


def summarise(values: Column) -> Summary:
    ordered = np.sort(values)
    count = len(ordered)
    return Summary(
        min=float(ordered[0]),
        max=float(ordered[-1]),
        mean=float(ordered.mean()),
        median=float(ordered[(count - 1) // 2] + ordered[count // 2]) / 2,
        p90=trtexec_percentile(ordered, 90),
        p95=trtexec_percentile(ordered, 95),
        p99=trtexec_percentile(ordered, 99),
    )
