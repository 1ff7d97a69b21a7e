"""Draws the times of runs as a distribution, and pairs it with their timeline."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from steadyrt.records.columns import Column
from steadyrt.records.options import Metric
from steadyrt.render.charts.canvas import Canvas, Chart, format_tick, round_ticks, series_colour
from steadyrt.render.charts.timeline import RunSeries, scale_times, timeline
from steadyrt.render.document import Topic
from steadyrt.render.text import queries
from steadyrt.render.traces import Trace
from steadyrt.stats.bins import bin_edges

Charts = Iterator[Chart | None]
_MIN_QUERIES = 20
_HISTOGRAM_RANGE = (0.5, 99.5)
_MAX_BINS = 60
_TAIL_POINTS = 150
_TAIL_NAMES = {2: "p50", 10: "p90", 100: "p99", 1e3: "p99.9", 1e4: "p99.99", 1e6: "p99.9999"}


def run_series(
    trace: Trace, label: str = "", colour: int = 0, metric: Metric = "latency"
) -> RunSeries:
    compute_ms = trace.samples.compute_ms if metric == "compute" else None
    times_ms = trace.samples.latency_ms if compute_ms is None else compute_ms
    return RunSeries(trace, times_ms, label, series_colour(colour))


def time_name(metric: Metric) -> str:
    return "compute time" if metric == "compute" else "latency"


def run_charts(series: list[RunSeries], name: str, note: str = "") -> Charts:
    yield timeline(series, name, note=note)
    yield distribution({"": series}, name)


def distribution(
    groups: Mapping[str, Sequence[RunSeries]], name: str, prefix: str = ""
) -> Chart | None:
    timed = {label: _sorted_times(series) for label, series in groups.items()}
    if not timed or min(map(len, timed.values())) < _MIN_QUERIES:
        return None

    def draw(canvas: Canvas) -> None:
        histogram, tail = canvas.pair(170)
        _draw_histogram(histogram, list(timed.values()), f"{name}, ms")
        lines = _draw_tail(tail, list(timed.values()), f"{name}, ms")
        if len(timed) > 1:
            canvas.legend(list(zip(lines, timed, strict=True)))

    count = queries(sum(map(len, timed.values())), "timed")
    caption = (
        f"{prefix}{count}: a histogram of the middle 99%, and the percentiles up to the slowest "
        "query. They describe only the measured queries, and have no interval."
    )
    return Chart(Topic.DISTRIBUTION, caption, draw)


def _sorted_times(series: Sequence[RunSeries]) -> Column:
    times = np.concatenate([[], *(run.times_ms[run.trace.first_timed :] for run in series)])
    return np.sort(times[np.isfinite(times)])


def _draw_histogram(axes: Axes, groups: list[Column], label: str) -> None:
    ends = np.array([np.percentile(times, _HISTOGRAM_RANGE, method="nearest") for times in groups])
    count = min(math.isqrt(2 * min(map(len, groups))), _MAX_BINS)
    edges = bin_edges(np.concatenate(groups), ends.min(), ends.max(), count)
    for index, times in enumerate(groups):
        shares = np.histogram(times, edges)[0] / len(times)
        axes.stairs(shares, edges, color=series_colour(index), fill=True, alpha=0.25, lw=0)
        axes.stairs(shares, edges, color=series_colour(index), lw=1.3)
    axes.set(xlabel=label, ylabel="share of queries")
    axes.yaxis.set_major_locator(round_ticks(4))
    axes.yaxis.set_major_formatter(lambda share, _: f"{format_tick(share * 100)}%")
    axes.xaxis.set_major_locator(round_ticks(5))


def _draw_tail(axes: Axes, groups: list[Column], label: str) -> list[Line2D]:
    """Draw a line for each group. At x, one query in x is at least this slow."""
    lines = []
    for index, times in enumerate(groups):
        slower = np.unique(np.geomspace(1, len(times), _TAIL_POINTS).round().astype(int))
        lines += axes.plot(len(times) / slower, times[-slower], color=series_colour(index), lw=1.6)
        axes.plot(len(times), times[-1], "o", color=series_colour(index), markersize=4)
    axes.set(xscale="log", xlabel="percentile", ylabel=label)
    longest = max(map(len, groups))
    ticks = [x for x in _TAIL_NAMES if x <= longest and (longest <= 2e4 or x not in (10, 1e3))]
    axes.set_xticks(ticks, [_TAIL_NAMES[x] for x in ticks])
    axes.set_xticks([], minor=True)
    scale_times(axes, min(times[0] for times in groups), max(times[-1] for times in groups))
    return lines
