"""The slowest queries of some builds, which their means do not show."""

from collections.abc import Sequence
from statistics import fmean

from steadyrt.analysis.sampling.levels import runs_of
from steadyrt.records.columns import Column
from steadyrt.records.options import Metric
from steadyrt.records.sampling import RunMean, SampledBuild, Tail
from steadyrt.stats.percentiles import percentile_interval


def tail_of(builds: Sequence[SampledBuild], metric: Metric) -> Tail | None:
    """Return the tail of the timed queries: from their rows, or else from the runs' summaries."""
    column = "compute_ms" if metric == "compute" else "latency_ms"
    runs = [run.measured or run.read for run in runs_of(builds)]
    rows = [times for run in runs_of(builds) if (times := _timed(run, metric)) is not None]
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


def _timed(run: RunMean, metric: Metric) -> Column | None:
    whole = run.measured or run.read
    if not (whole and whole.samples):
        return None
    times = whole.samples.compute_ms if metric == "compute" else whole.samples.latency_ms
    return timed if times is not None and len(timed := times[run.start_query :]) else None
