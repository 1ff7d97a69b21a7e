"""Compares sides whose batches differ, by the time that one item takes."""

from collections.abc import Sequence

from msgspec import structs

from steadyrt.analysis.sampling.run_means import recompute_mean
from steadyrt.errors import InputError
from steadyrt.records.comparison import Side
from steadyrt.records.options import Metric
from steadyrt.records.sampling import RunMean


def batch_of(side: Side) -> float | None:
    sizes = {one.build.batch if one.build else None for one in side.builds}
    return sizes.pop() if len(sizes) == 1 else None


def per_item(sides: Sequence[Side]) -> list[Side] | None:
    """Return the sides with each run's time per item. None unless the batches are known to differ.

    It comes from the throughput whatever the metric is, since queries may overlap.
    """
    sizes = [size for side in sides if (size := batch_of(side))]
    if len(sizes) < len(sides) or len(set(sizes)) == 1:
        return None
    try:
        return list(map(_per_item, sides, sizes))
    except InputError:
        return None


def _per_item(side: Side, size: float) -> Side:
    def of_run(run: RunMean) -> RunMean:
        period = recompute_mean(run, "throughput", run.start_query or 0)
        return structs.replace(period, mean_ms=period.mean_ms / size)

    builds = [build.with_runs(list(map(of_run, build.runs))) for build in side.builds]
    return structs.replace(side, builds=builds)


def decides_by_items(metric: Metric) -> bool:
    """Return False for a percentile, which a user asks for because a single query matters."""
    return metric not in ("median", "p99")
