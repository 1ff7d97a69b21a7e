"""Estimates from the top level that was sampled: processes if there are several."""

from collections.abc import Sequence
from statistics import fmean, median

import numpy as np

from steadyrt.analysis.mixed_samples import levelled, untimed_samples
from steadyrt.analysis.run import METRICS
from steadyrt.records.bench import Estimates
from steadyrt.records.columns import Column, Queries
from steadyrt.records.figures import Estimate
from steadyrt.records.file_run import FileRun
from steadyrt.records.run import ColdStart, Run
from steadyrt.stats.intervals import batches, series_interval
from steadyrt.stats.percentiles import percentile_interval

PERCENTILES = (50, 90, 95, 99)


def estimate(runs: Sequence[Run], *, sequential: bool) -> Estimates:
    """The means. `sequential` says that the amount of data was chosen by looking at them."""
    untimed = untimed_samples(runs, runs[0].input_samples)
    if len(runs) == 1:
        return Estimates(
            covers="run", untimed_samples=untimed, **_within(runs[0], untimed, sequential)
        )
    per_run = {"throughput_qps": [run.throughput_qps for run in runs]}
    for name in METRICS:
        if getattr(runs[0], name):
            per_run[name] = [getattr(run, name).mean for run in runs]
    means = {
        name: series_interval(fmean(values), values, sequential=sequential)
        for name, values in per_run.items()
    }
    return Estimates(covers="build", untimed_samples=untimed, **means)


def estimate_with_percentiles(runs: Sequence[Run], *, sequential: bool) -> Estimates:
    estimates = estimate(runs, sequential=sequential)
    timed = [run.samples.latency_ms[run.warmup_queries :] for run in runs if run.samples]
    for percent in PERCENTILES:
        found = percentile_interval(timed, percent, sequential=sequential)
        setattr(estimates, f"latency_p{percent}_ms", found)
    estimates.latency_max_ms = Estimate(max(run.latency_ms.max for run in runs))
    return estimates


def median_cold_start(runs: Sequence[Run | FileRun]) -> ColdStart | None:
    starts = [run.cold_start for run in runs if run.cold_start]
    if not starts:
        return None
    loads = [start.load_ms for start in starts if start.load_ms is not None]
    return ColdStart(median(loads) if loads else None, median(s.first_query_ms for s in starts))


def _mean_within(
    queries: Queries, times: Column, first: int, untimed: int, sequential: bool
) -> Estimate:
    """Once every sample is timed, batches that differ in their samples are no sign of noise."""
    even = (times if untimed else levelled(queries, times))[first:]
    means = [float(even[part].mean()) for part in batches(len(even))]
    return series_interval(float(times[first:].mean()), means, sequential=sequential)


def _within(run: Run, untimed: int, sequential: bool) -> dict[str, Estimate]:
    assert run.samples is not None
    first, parts = run.warmup_queries, batches(run.queries)
    starts, ends = run.samples.start_ms[first:], run.samples.end_ms[first:]
    if run.wait_ms:
        starts = np.r_[ends[-1] - run.total_host_walltime_s * 1e3, ends[:-1]]
    rates = [len(starts[part]) / (ends[part][-1] - starts[part][0]) * 1e3 for part in parts]
    found = {"throughput_qps": series_interval(run.throughput_qps, rates, sequential=sequential)}
    for name, column in run.samples.columns().items():
        if name in METRICS:
            found[name] = _mean_within(run.samples, column, first, untimed, sequential)
    return found
