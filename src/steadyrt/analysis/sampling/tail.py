"""The slowest queries of some builds, which their means do not show."""

from collections.abc import Sequence
from statistics import fmean

from steadyrt.analysis.sampling.levels import runs_of
from steadyrt.analysis.sampling.run_means import first_steady
from steadyrt.records.columns import Column
from steadyrt.records.file_run import FileRun
from steadyrt.records.run import Run
from steadyrt.records.sampling import Metric, SampledBuild, Tail
from steadyrt.stats.percentiles import percentile_interval


def tail_of(builds: Sequence[SampledBuild], metric: Metric) -> Tail | None:
    """Return the tail of the timed queries: from their rows, or else from the runs' summaries."""
    column = "compute_ms" if metric == "compute" else "latency_ms"
    runs = [run.measured or run.read for run in runs_of(builds)]
    rows = [times for run in runs if run and (times := _timed(run, column)) is not None]
    if len(rows) == len(runs):
        p95_ms, p99_ms = (percentile_interval(rows, percent).value for percent in (95, 99))
        return Tail(sum(map(len, rows)), p95_ms, p99_ms, max(float(one.max()) for one in rows))

    def stated(name: str) -> list[float] | None:
        values = [getattr(getattr(run, column, None), name, None) for run in runs]
        return [value for value in values if value] if all(values) else None

    p95s, p99s, maxima = stated("p95"), stated("p99"), stated("max")
    counts = [run.queries for run in runs if run and run.queries]
    if not maxima or len(counts) < len(runs):
        return None
    p95, p99 = (fmean(values) if values else None for values in (p95s, p99s))
    return Tail(sum(counts), p95, p99, max(maxima))


def _timed(run: Run | FileRun, column: str) -> Column | None:
    times: Column | None = getattr(run.samples, column, None)
    if times is None:
        return None
    timed = times[run.warmup_queries if isinstance(run, Run) else first_steady(run) :]
    return timed if len(timed) else None
