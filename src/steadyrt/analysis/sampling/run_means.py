"""A run as one number, with what its queries say of that number's noise."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

import numpy as np
from msgspec import structs

from steadyrt.analysis.mixed_samples import levelled
from steadyrt.errors import InputError
from steadyrt.records.columns import Column, Queries
from steadyrt.records.file_run import FileRun
from steadyrt.records.options import Metric
from steadyrt.records.run import Run
from steadyrt.records.sampling import RunMean
from steadyrt.stats.intervals import standard_error
from steadyrt.stats.steady_state import find_steady_state


def is_timed(run: FileRun) -> bool:
    if run.is_summary:
        return bool(run.latency_ms or run.throughput_qps)
    return any(stated and stated.mean for stated in (run.latency_ms, run.compute_ms))


def shared_metric(runs: Sequence[Run | FileRun]) -> Metric:
    """Return the mean latency, unless a run lacks it and all give another time."""
    if all(run.latency_ms and run.latency_ms.mean for run in runs):
        return "latency"
    if all(run.compute_ms for run in runs):
        return "compute"
    return "median" if all(run.latency_ms and run.latency_ms.median for run in runs) else "latency"


def run_mean(
    run: Run | FileRun, metric: Metric, place: int | None = None, date: datetime | None = None
) -> RunMean:
    """`date` is that of the record that holds a measured run."""
    found = RunMean(source=run.source, mean_ms=0.0, round=place)
    if isinstance(run, Run):
        found.measured = run
    else:
        found.read, date = run, run.inference_ended or run.inference_started or run.date
    found.date = date and date.replace(tzinfo=None)
    first = run.warmup_queries if isinstance(run, Run) else first_steady(run)
    return measured_again(found, metric, first)


def measured_again(given: RunMean, metric: Metric, first: int) -> RunMean:
    """Return the run by this metric, from this query on."""
    if not (run := given.measured or given.read):
        raise InputError(f"{given.source} gives no {metric} figure. Choose another --metric.")
    found = structs.replace(given, mean_ms=0.0, error_ms=None, query_sd_ms=None)
    first = max(first, (given.read and given.read.warmup_rows) or 0)
    found.start_query = first if run.samples else None
    samples = run.samples
    column = "compute_ms" if metric == "compute" else "latency_ms"
    times = getattr(samples, column, None)
    centre: Callable[[Column], Any] = np.median if metric == "median" else np.mean
    if metric == "throughput":
        found.mean_ms = _period_ms(run, samples, first)
    elif times is not None and len(timed := times[first:]):
        found.mean_ms = float(centre(timed))
        if len(timed) > 1:
            found.error_ms = standard_error(timed, centre)
            # Queries that resemble their neighbours carry their own mean along with them.
            found.query_sd_ms = float(np.hypot(timed.std(), found.error_ms or 0))
    elif stated := getattr(run, column):
        found.mean_ms = (stated.median if metric == "median" else stated.mean) or 0.0
    if not found.mean_ms > 0:
        raise InputError(f"{run.source} gives no {metric} figure. Choose another --metric.")
    return found


def all_times(run: RunMean) -> Column | None:
    """Return the latencies from the first query on, without what its mix of samples adds."""
    whole = run.measured or run.read
    return levelled(whole.samples) if whole and whole.samples else None


def timed_times(run: RunMean) -> Column | None:
    times = all_times(run)
    return timed if times is not None and len(timed := times[run.start_query :]) else None


def first_steady(run: FileRun) -> int:
    """trtexec's fixed warm-up may end before the real one."""
    if run.samples is None:
        return 0
    return max(run.warmup_rows or 0, find_steady_state(levelled(run.samples)).start_query)


def _period_ms(run: Run | FileRun, samples: Queries | None, first: int) -> float:
    if isinstance(run, Run) and first == run.warmup_queries:
        return 1e3 / run.throughput_qps
    has_start_times = isinstance(run, Run) or run.has_start_times
    if samples and has_start_times and first < len(samples.start_ms):
        return float(samples.end_ms[-1] - samples.start_ms[first]) / len(samples.start_ms[first:])
    assert isinstance(run, FileRun)
    return 1e3 * (run.setup.implicit_batch or 1) / run.throughput_qps if run.throughput_qps else 0
