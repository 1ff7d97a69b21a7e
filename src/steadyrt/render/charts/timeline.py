"""Draws what changes over time: queries with their warm-up, and readings such as clocks."""

import math
from collections.abc import Sequence
from itertools import groupby, product
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullLocator

from steadyrt.records.columns import Column
from steadyrt.records.file_run import ClockLog
from steadyrt.render.charts.canvas import (
    INK,
    MUTED,
    RULE,
    SERIES,
    SHADE_ALPHA,
    WARNING,
    Canvas,
    Chart,
    format_tick,
    round_ticks,
)
from steadyrt.render.document import Topic
from steadyrt.render.numbers import rounded
from steadyrt.render.text import counted, printable, queries
from steadyrt.render.traces import Trace
from steadyrt.stats.bins import Slices, sliced

_CLOCKS = {"gpu_mhz": "GPU MHz", "cpu_mhz": "CPU MHz"}
# Medians get a panel of their own if there are enough, and they fill less of the axis than this.
_ZOOM_BELOW_SHARE, _MIN_MEDIANS_TO_ZOOM = 0.3, 20
_QUERIES_PER_MEDIAN = 10
_MAX_SEPARATED_RUNS = 48
_PANELS = {"gpu_mhz": "GPU MHz", "busy_percent": "% busy", "power_w": "W", "temperature_c": "°C"}
_MIN_TIME_MARGIN, _MIN_CLOCK_MARGIN = 0.002, 0.04
_LOG_SCALE_RATIO = 5
_MAX_MARKERS = 60
_TICK_PX = 24


class RunSeries(NamedTuple):
    """A run in a chart."""

    trace: Trace
    times_ms: Column
    label: str
    colour: str


class _PlacedRun(NamedTuple):
    """A run with its position on the x axis."""

    data: RunSeries
    x: Column
    start: float
    end: float
    origin_ms: float | None
    """Where the run's own time axis has its 0. None if the chart counts queries."""


def timeline(
    series: Sequence[RunSeries], name: str, *, prefix: str = "", note: str = ""
) -> Chart | None:
    series = [run for run in series if np.isfinite(run.times_ms).any()]
    if not series:
        return None
    count = queries(sum(len(run.times_ms) for run in series))
    runs = f" of {len(series):,} runs, drawn one after another" if len(series) > 1 else ""
    caption = (
        f"{prefix}{count}{runs}. The line is the median. The vertical bars reach the fastest and "
        f"the slowest query at each point, so every spike is visible. {note}"
    )
    return Chart(Topic.TIME, caption.strip(), lambda canvas: _draw(canvas, _place(series), name))


def _place(series: Sequence[RunSeries]) -> list[_PlacedRun]:
    """Put the runs end to end: in seconds if all have start times, or else by query number."""
    has_times = all(
        run.trace.has_start_times and 0 < np.ptp(run.trace.samples.start_ms) < math.inf
        for run in series
    )
    runs: list[_PlacedRun] = []
    for run in series:
        x = run.trace.samples.start_ms / 1e3 if has_times else np.arange(float(len(run.times_ms)))
        first, last = float(x.min()), float(x.max())
        shift = runs[-1].end - first if runs else 0.0
        end = last + shift + ((last - first) / (len(x) - 1) if has_times else 1)
        origin_ms = shift * 1e3 if has_times else None
        runs.append(_PlacedRun(run, x + shift, first + shift, end, origin_ms))
    return runs


def _draw(canvas: Canvas, runs: list[_PlacedRun], name: str) -> None:
    span = runs[-1].end - runs[0].start
    fine, coarse = [], []
    for run in runs:
        count = math.ceil(canvas.width * 0.6 * (run.end - run.start) / span)
        fine.append(sliced(run.x, run.data.times_ms, count))
        count = max(min(count // 2, len(run.x) // _QUERIES_PER_MEDIAN), 1)
        coarse.append(sliced(run.x, run.data.times_ms, count))
    low, high = min(part.low.min() for part in fine), max(part.high.max() for part in fine)
    medians = np.concatenate([part.median for part in coarse])
    is_flat = np.ptp(medians) < min(_ZOOM_BELOW_SHARE * (high - low), medians.min())
    heights = [170, 85] if is_flat and len(medians) > _MIN_MEDIANS_TO_ZOOM else [170]
    clocks = {label: parts for key, label in _CLOCKS.items() if (parts := _readings(runs, key))}

    panels = canvas.stack(*heights, *[65] * len(clocks))
    main, *zoomed = panels[: len(heights)]
    for colour in dict.fromkeys(run.data.colour for run in runs):
        chosen = [index for index, run in enumerate(runs) if run.data.colour == colour]
        _draw_ranges(main, [(fine[index], coarse[index]) for index in chosen], colour)
        for axes in (main, *zoomed):
            _draw_medians(axes, [coarse[index] for index in chosen], colour)
    main.set_ylabel(f"{name}, ms")
    scale_times(main, low, high)
    _mark_slowest(main, runs)
    for axes in zoomed:
        axes.set_ylabel("median, ms")
        set_y_limits(axes, medians.min(), medians.max(), _MIN_TIME_MARGIN)
    for axes, (label, parts) in zip(panels[len(heights) :], clocks.items(), strict=True):
        draw_readings(axes, parts, label, canvas.width)
    canvas.legend(_shade_warmup(panels, runs))
    if 1 < len(runs) <= _MAX_SEPARATED_RUNS:
        _separate_runs(canvas, panels, runs)
    main.set_xlim(runs[0].start - span * 0.005, runs[-1].end + span * 0.005)
    main.xaxis.set_major_formatter(format_tick)
    counts_queries = runs[0].origin_ms is None
    canvas.label_x("query" if counts_queries else "seconds", whole=counts_queries)


def _readings(runs: list[_PlacedRun], name: str) -> list[tuple[Column, Column]]:
    parts = []
    for run in runs:
        telemetry = run.data.trace.telemetry
        if telemetry and run.origin_ms is not None and name in telemetry.columns():
            x, values = (telemetry.time_ms + run.origin_ms) / 1e3, getattr(telemetry, name)
            if (during := (x >= run.start) & (x <= run.end) & np.isfinite(values)).any():
                parts.append((x[during], values[during]))
    return parts


def _draw_ranges(axes: Axes, parts: list[tuple[Slices, Slices]], colour: str) -> None:
    """Draw bars from the median to the extremes. A dot for one slow query would be overlooked."""
    x, low, _, high = map(np.concatenate, zip(*(fine for fine, _ in parts), strict=True))
    median = np.concatenate([np.interp(fine.at, one.at, one.median) for fine, one in parts])
    ends = np.minimum(low, median), np.maximum(high, median), np.full(len(x), np.nan)
    y, width = np.column_stack(ends).ravel(), 1.6 if len(x) > 150 else 2.4
    axes.plot(x.repeat(3), y, color=colour, alpha=0.45, lw=width, solid_capstyle="round")


def _draw_medians(axes: Axes, parts: list[Slices], colour: str) -> None:
    x = np.concatenate([np.append(part.at, np.nan) for part in parts])
    medians = np.concatenate([np.append(part.median, np.nan) for part in parts])
    marker = "_" if any(len(part.at) == 1 for part in parts) else ""
    axes.plot(x, medians, color=colour, lw=1.4, marker=marker, markersize=4)


def _mark_slowest(axes: Axes, runs: list[_PlacedRun]) -> None:
    run = max(runs, key=lambda run: float(np.nanmax(run.data.times_ms)))
    query = int(np.nanargmax(run.data.times_ms))
    x, y = float(run.x[query]), float(run.data.times_ms[query])
    axes.plot(x, y, "o", markersize=5, markerfacecolor="none", markeredgecolor=INK, clip_on=False)
    text = f"slowest {rounded(y, 4)} ms"
    if query < run.data.trace.first_timed:
        text += ", left out"
    offset, align = (7, "left") if x < (runs[0].start + runs[-1].end) / 2 else (-7, "right")
    axes.annotate(text, (x, y), (offset, 1), textcoords="offset points", ha=align, in_layout=False)


def _shade_warmup(panels: list[Axes], runs: list[_PlacedRun]) -> list[tuple[Artist, str]]:
    """Shade the queries before the steady state, and return the legend's entries."""
    left_out, counted = [], []
    for run in runs:
        timed, steady = (
            float(run.x[max(query, 0)]) if query < len(run.x) else run.end
            for query in (run.data.trace.first_timed, run.data.trace.first_steady)
        )
        left_out.append((run.start, timed - run.start))
        counted.append((timed, steady - timed))
    entries: list[tuple[Artist, str]] = []
    for label, colour, spans in (
        ("warm-up, left out", MUTED, left_out),
        ("counted, but not yet steady", WARNING, counted),
    ):
        if bars := [(start, width) for start, width in spans if width > 0]:
            for axes in panels:
                shading = axes.broken_barh(bars, (0, 1), transform=axes.get_xaxis_transform())
                shading.set(color=colour, alpha=SHADE_ALPHA, linewidth=0)
            entries.append((shading, label))
    return entries


def _separate_runs(canvas: Canvas, panels: list[Axes], runs: list[_PlacedRun]) -> None:
    """Draw lines between the runs, and labels above those that are wide enough."""
    for axes, run in product(panels, runs[1:]):
        axes.axvline(run.start, color=RULE, lw=1, zorder=1)
    transform, span = panels[0].get_xaxis_transform(), runs[-1].end - runs[0].start
    has_colours = len({run.data.colour for run in runs}) > 1
    for label, same_label in groupby(runs, lambda run: printable(run.data.label)):
        group = list(same_label)
        start, end = group[0].start, group[-1].end
        colour = group[0].data.colour if has_colours else MUTED
        # If "build 12" does not fit, "12" still distinguishes it from its neighbours.
        for text in (label, *label.split()[-1:]):
            if canvas.fitted(text, (end - start) / span * 0.85) == text:
                x = (start + end) / 2
                panels[0].text(x, 1.03, text, transform=transform, ha="center", color=colour)
                break


def clock_log_chart(log: ClockLog) -> Chart | None:
    columns = log.readings.columns() if log.readings else {}
    shown = [name for name in _PANELS if name in columns and np.isfinite(columns[name]).any()]
    if not shown:
        return None
    times_ms = reading_times_ms(log)
    has_times = np.isfinite(times_ms).all()
    x = times_ms / 1e3 if has_times else np.arange(1.0, len(times_ms) + 1)

    def draw(canvas: Canvas) -> None:
        panels = canvas.stack(*[75] * len(shown))
        for axes, name in zip(panels, shown, strict=True):
            draw_readings(axes, [(x, columns[name])], _PANELS[name], canvas.width)
        canvas.label_x("seconds" if has_times else "reading")

    return Chart(Topic.CLOCKS, f"{log.source}: {counted(len(x), 'reading')}, idle or busy.", draw)


def reading_times_ms(log: ClockLog) -> Column:
    """Return each reading's time. Readings with one timestamp are spread evenly over its step."""
    assert log.readings
    times = log.readings.time_ms
    firsts = np.flatnonzero(np.diff(times, prepend=np.nan) != 0)
    sizes = np.diff(firsts, append=len(times))
    ranks = np.arange(len(times)) - firsts.repeat(sizes)
    return times + (ranks + 0.5) / sizes.repeat(sizes) * log.time_step_ms


def draw_readings(
    axes: Axes, parts: list[tuple[Column, Column]], label: str, width: int, are_times: bool = False
) -> None:
    """Draw a line for each part, through the lowest and the highest reading at each pixel."""
    points = []
    for x, values in parts:
        slices = sliced(x, values, max(width // len(parts), 1))
        extremes = np.column_stack([slices.low, slices.high]).ravel()
        points += [np.column_stack([slices.at.repeat(2), extremes]), np.full((1, 2), np.nan)]
    x, values = np.concatenate(points).T
    few = len(x) <= 2 * _MAX_MARKERS or any(len(part) == 1 for part, _ in parts)
    colour, margin = (SERIES[0], _MIN_TIME_MARGIN) if are_times else (SERIES[2], _MIN_CLOCK_MARGIN)
    axes.plot(x, values, color=colour, lw=1.4, marker="o" if few else "", markersize=2.5)
    axes.set_ylabel(label)
    set_y_limits(axes, np.nanmin(values), np.nanmax(values), margin)


def set_y_limits(axes: Axes, low: float, high: float, min_share: float = _MIN_CLOCK_MARGIN) -> None:
    """Set the y limits with a margin, so that a change of under `min_share` does not look large."""
    margin = max((high - low) * 0.12, abs(high) * min_share) or 1
    axes.set_ylim(low - margin, high + margin)
    axes.yaxis.set_major_locator(round_ticks(max(int(axes.bbox.height / _TICK_PX), 3)))


def scale_times(axes: Axes, low: float, high: float) -> None:
    """Set up a y axis of times. It is logarithmic if their range is wide."""
    if 0 < _LOG_SCALE_RATIO * low < high:
        axes.set(yscale="log", ymargin=0.1)
        ticks = LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,), numticks=8)
        # matplotlib's own labels for such an axis are formulas, which are switched off.
        axes.yaxis.set(major_locator=ticks, major_formatter=format_tick)
        axes.yaxis.set_minor_locator(NullLocator())
    else:
        set_y_limits(axes, low, high, _MIN_TIME_MARGIN)
