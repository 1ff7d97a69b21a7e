"""How the timed queries' times are spread: the bulk, and the tail."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter

from steadyrt.records.columns import Column
from steadyrt.render.charts.canvas import (
    Canvas,
    Chart,
    log_ticks,
    plain,
    round_ticks,
    series_colour,
)
from steadyrt.render.charts.timeline import LOGARITHMIC_FROM, Lane
from steadyrt.render.document import Topic
from steadyrt.render.text import queries
from steadyrt.stats.bins import bin_edges

_FEWEST_QUERIES = 20
_BULK_PERCENTILES = (0.5, 99.5)
_MOST_BINS = 60
_TAIL_POINTS = 150
_TAIL_NAMES = {2: "p50", 10: "p90", 100: "p99", 1e3: "p99.9", 1e4: "p99.99", 1e6: "p99.9999"}


def distribution(groups: Mapping[str, Sequence[Lane]], name: str, prefix: str = "") -> Chart | None:
    timed = {label: _timed(lanes) for label, lanes in groups.items()}
    if not timed or min(map(len, timed.values())) < _FEWEST_QUERIES:
        return None

    def draw(canvas: Canvas) -> None:
        bulk, tail = canvas.pair(170)
        _bulk(bulk, list(timed.values()))
        bulk.set_xlabel(f"{name}, ms")
        _tail(tail, list(timed.values()))
        tail.set_ylabel(f"{name}, ms")
        keys = [Line2D([], [], color=series_colour(index), lw=2) for index in range(len(timed))]
        canvas.legend(list(zip(keys, timed, strict=True)) * (len(timed) > 1))

    count = queries(sum(map(len, timed.values())), "timed")
    caption = (
        f"{prefix}{count}: the middle 99%, and each percentile up to the slowest query. This "
        "describes the queries that were seen, and has no interval."
    )
    return Chart(Topic.DISTRIBUTION, caption, draw)


def _timed(lanes: Sequence[Lane]) -> Column:
    times = np.concatenate([[], *(lane.times_ms[lane.trace.untimed :] for lane in lanes)])
    return np.sort(times[np.isfinite(times)])


def _bulk(axes: Axes, groups: list[Column]) -> None:
    ends = np.array([np.percentile(times, _BULK_PERCENTILES, method="nearest") for times in groups])
    low, high = float(ends.min()), float(ends.max())
    count = min(math.isqrt(2 * min(map(len, groups))), _MOST_BINS)
    edges = bin_edges(np.concatenate(groups), low, high, count)
    for index, times in enumerate(groups):
        shares = np.histogram(times, edges)[0] / len(times)
        axes.stairs(shares, edges, color=series_colour(index), fill=True, alpha=0.25, lw=0)
        axes.stairs(shares, edges, color=series_colour(index), lw=1.3)
    axes.set_ylabel("of queries")
    axes.yaxis.set_major_locator(round_ticks(4))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{plain(share * 100)}%"))
    axes.xaxis.set_major_locator(round_ticks(5))


def _tail(axes: Axes, groups: list[Column]) -> None:
    """Along the axis, one query in so many is at least this slow."""
    for index, times in enumerate(groups):
        slower = np.unique(np.geomspace(1, len(times), _TAIL_POINTS).round().astype(int))
        colour = series_colour(index)
        axes.plot(len(times) / slower, times[-slower], color=colour, lw=1.6)
        axes.plot(len(times), times[-1], "o", color=colour, markersize=4)
    most = max(map(len, groups))
    axes.set_xscale("log")
    names = {at: name for at, name in _TAIL_NAMES.items() if at <= most}
    if most > 2e4:
        names = {at: name for at, name in names.items() if at not in (10, 1e3)}
    axes.set_xticks(list(names), list(names.values()))
    axes.set_xticks([], minor=True)
    axes.set_xlabel("percentile")
    low, high = min(times[0] for times in groups), max(times[-1] for times in groups)
    if low > 0 and high > LOGARITHMIC_FROM * low:
        axes.set_yscale("log")
        log_ticks(axes.yaxis, math.log10(high / low))
