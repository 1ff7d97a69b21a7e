"""Reduces each run to its mean time and the noise of that mean, and summarises such runs."""

import math
from collections.abc import Callable, Sequence
from datetime import datetime
from statistics import fmean
from typing import Any

import numpy as np
from msgspec import structs

from steadyrt.analysis.mixed_samples import normalised_times
from steadyrt.errors import InputError
from steadyrt.records.columns import Column
from steadyrt.records.file_run import FileRun
from steadyrt.records.options import Metric
from steadyrt.records.run import Run
from steadyrt.records.sampling import RunMean, SampledBuild, Tail
from steadyrt.stats.intervals import standard_error
from steadyrt.stats.percentiles import TAIL_QUERIES, percentile
from steadyrt.stats.steady_state import find_steady_state

P99_QUERIES = 100 * TAIL_QUERIES
"""The fewest timed queries of a run that has a p99."""


def queries_needed(metric: Metric) -> int:
    """Return how many timed queries a run must have for this metric."""
    return P99_QUERIES if metric == "p99" else 0


def is_timed(run: FileRun) -> bool:
    if run.is_summary:
        return bool(run.latency_ms or run.throughput_qps)
    return any(stated and stated.mean for stated in (run.latency_ms, run.compute_ms))


def shared_metric(runs: Sequence[Run | FileRun]) -> Metric:
    """Choose the mean latency, unless a run lacks it and all runs have another time."""
    if all(run.latency_ms and run.latency_ms.mean for run in runs):
        return "latency"
    if all(run.compute_ms for run in runs):
        return "compute"
    return "median" if all(run.latency_ms and run.latency_ms.median for run in runs) else "latency"


def run_mean(
    run: Run | FileRun, metric: Metric, round_index: int | None = None, date: datetime | None = None
) -> RunMean:
    """Return a run's mean. `date` is that of a measured run's record."""
    found = RunMean(source=run.source, mean_ms=0.0, round=round_index)
    if isinstance(run, Run):
        found.measured, first = run, run.warmup_queries
    else:
        found.read, first = run, first_steady(run)
        date = run.inference_ended or run.inference_started or run.date
    found.date = date and date.replace(tzinfo=None)
    return recompute_mean(found, metric, first)


def recompute_mean(given: RunMean, metric: Metric, first: int) -> RunMean:
    """Return the mean of the same run in this metric, from query `first` on."""
    if not (run := given.measured or given.read):
        raise InputError(f"{given.source} gives no {metric} figure. Choose another --metric.")
    found = structs.replace(given, mean_ms=0.0, error_ms=None, query_sd_ms=None)
    first = max(first, (given.read and given.read.warmup_rows) or 0)
    found.start_query = first if run.samples else None
    times = getattr(run.samples, _column(metric), None)
    centre: Callable[[Column], Any] = np.median if metric == "median" else np.mean
    if metric == "throughput":
        found.mean_ms = _period_ms(run, first)
    elif metric == "p99":
        found.mean_ms, found.error_ms = _p99_ms(run, None if times is None else times[first:])
    elif times is not None and len(timed := times[first:]):
        found.mean_ms = float(centre(timed))
        if len(timed) > 1:
            found.error_ms = standard_error(timed, centre)
            # Correlated queries also shift their own mean, which their plain sd leaves out.
            found.query_sd_ms = float(np.hypot(timed.std(), found.error_ms or 0))
    elif stated := getattr(run, _column(metric)):
        found.mean_ms = (stated.median if metric == "median" else stated.mean) or 0.0
    has_only_means = given.measured is not None and given.measured.is_summary
    if not found.mean_ms > 0 or (has_only_means and metric == "median"):
        raise InputError(f"{run.source} gives no {metric} figure. Choose another --metric.")
    return found


def _p99_ms(run: Run | FileRun, timed: Column | None) -> tuple[float, float | None]:
    """Return a run's p99 and its standard error. It is 0 if the run gives none."""
    if isinstance(run, Run) and run.is_summary:
        return 0.0, None
    if timed is not None:
        count = len(timed)
    else:
        count = (run.queries if isinstance(run, Run) else run.timed_queries) or 0
    if 0 < count < P99_QUERIES:
        raise InputError(
            f"{run.source} has {count} timed queries, and a p99 needs {P99_QUERIES} in each run. "
            "Make longer runs, or choose another --metric."
        )
    if timed is None or not count:
        return (count and run.latency_ms and run.latency_ms.p99) or 0.0, None
    # The number of queries above the true p99 is binomial.
    step = 100 * math.sqrt(0.99 * 0.01 / count)
    return percentile(timed, 99), (percentile(timed, 99 + step) - percentile(timed, 99 - step)) / 2


def _column(metric: Metric) -> str:
    return "compute_ms" if metric == "compute" else "latency_ms"


def all_times(run: RunMean) -> Column | None:
    """Return the latencies of all queries, without the effect of the mix of samples."""
    full = run.measured or run.read
    return normalised_times(full.samples) if full and full.samples else None


def timed_times(run: RunMean) -> Column | None:
    times = all_times(run)
    return timed if times is not None and len(timed := times[run.start_query :]) else None


def first_steady(run: FileRun) -> int:
    """Return the first steady query. trtexec's fixed warm-up may end before the real one."""
    if run.samples is None:
        return 0
    return max(run.warmup_rows or 0, find_steady_state(normalised_times(run.samples)).start_query)


def _period_ms(run: Run | FileRun, first: int) -> float:
    if isinstance(run, Run) and (first == run.warmup_queries or not run.throughput_qps):
        return 1e3 / run.throughput_qps if run.throughput_qps else 0
    has_start_times = isinstance(run, Run) or run.has_start_times
    if (samples := run.samples) and has_start_times and first < len(samples.start_ms):
        return float(samples.end_ms[-1] - samples.start_ms[first]) / len(samples.start_ms[first:])
    assert isinstance(run, FileRun)
    return 1e3 * (run.setup.implicit_batch or 1) / run.throughput_qps if run.throughput_qps else 0


def runs_of(builds: Sequence[SampledBuild]) -> list[RunMean]:
    return [run for build in builds for run in build.runs]


def measured_runs(builds: Sequence[SampledBuild]) -> list[Run]:
    return [run.measured for run in runs_of(builds) if run.measured]


def full_runs(builds: Sequence[SampledBuild]) -> list[Run | FileRun]:
    """Return the measured or read run behind each mean that has one."""
    return [full for run in runs_of(builds) if (full := run.measured or run.read)]


def independent_means(builds: Sequence[SampledBuild]) -> Column:
    """Return the independent means: those of the builds, or those of the only build's runs."""
    return np.array([unit.mean_ms for unit in (builds if len(builds) > 1 else builds[0].runs)])


def dates_s(runs: Sequence[RunMean]) -> list[float]:
    """Return the dates of the runs that have one, in seconds from a fixed day."""
    return [(run.date - datetime(2000, 1, 1)).total_seconds() for run in runs if run.date]


def query_noise(runs: Sequence[RunMean]) -> float:
    """Return the relative variance of a run's mean that comes from its queries alone."""
    return fmean(((run.error_ms or 0) / run.mean_ms) ** 2 for run in runs)


def tail_of(builds: Sequence[SampledBuild], metric: Metric) -> Tail | None:
    """Return the percentiles and the maximum of all timed queries together."""
    means, runs, column = runs_of(builds), full_runs(builds), _column(metric)
    if len(runs) < len(means) or any(run.is_summary for run in measured_runs(builds)):
        return None
    rows = [
        times[mean.start_query :]
        for mean, run in zip(means, runs, strict=True)
        if (times := getattr(run.samples, column, None)) is not None
    ]
    if len(rows) == len(runs) and all(map(len, rows)):
        pooled = np.concatenate(rows)
        return Tail(pooled.size, *(percentile(pooled, percent) for percent in (95, 99, 100)))
    summaries = [getattr(run, column) for run in runs]
    counts = [run.queries if isinstance(run, Run) else run.timed_queries for run in runs]
    if not (all(counts) and all(one and one.max for one in summaries)):
        return None
    # The percentiles of several summaries do not give those of all their queries.
    p95_ms, p99_ms = (summaries[0].p95, summaries[0].p99) if len(runs) == 1 else (None, None)
    return Tail(sum(counts), p95_ms, p99_ms, max(one.max for one in summaries))
