"""The latency at each shape, where the samples differ in shape."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from steadyrt.records.bench import ShapeLatency
from steadyrt.records.build import Input
from steadyrt.records.columns import Column
from steadyrt.records.run import Run
from steadyrt.stats.intervals import batch_interval, series_interval


def latency_by_shape(runs: Sequence[Run], inputs: Sequence[Input]) -> list[ShapeLatency]:
    """From the smallest to the largest of those that were timed."""
    varying = [given for given in inputs if given.shape_of_sample]
    keys = list(zip(*(given.shape_of_sample for given in varying), strict=True))
    per_run: dict[tuple[float, tuple[int, ...]], list[Column]] = defaultdict(list)
    for run in runs:
        rows, timed = run.samples, slice(run.warmup_queries, None)
        if rows is None or rows.sample is None or rows.shape is None:
            continue
        for rank, at in zip(*np.unique(rows.shape[timed], return_index=True), strict=True):
            times = rows.latency_ms[timed][rows.shape[timed] == rank]
            per_run[rank, keys[int(rows.sample[timed][at])]].append(times)

    found, samples = [], Counter(keys)
    for (_, key), series in sorted(per_run.items()):
        means = [float(times.mean()) for times in series]
        found.append(
            ShapeLatency(
                shapes={one.name: one.shapes[at] for one, at in zip(varying, key, strict=True)},
                samples=samples[key],
                queries=sum(map(len, series)),
                latency_ms=batch_interval(series[0], sequential=False)
                if len(runs) == 1
                else series_interval(fmean(means), means, sequential=False),
            )
        )
    return found
