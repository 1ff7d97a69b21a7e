"""Queries over time, with the warm-up shaded and the clocks beneath."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter

from steadyrt.records.columns import Column
from steadyrt.render.charts.canvas import (
    INK,
    MUTED,
    RULE,
    SERIES,
    SHADE_ALPHA,
    WARNING,
    Canvas,
    Chart,
    log_ticks,
    plain,
    round_ticks,
)
from steadyrt.render.charts.readings import LEAST_RANGE, draw_readings, leave_room
from steadyrt.render.document import Topic
from steadyrt.render.text import printable, queries, rounded
from steadyrt.render.traces import Trace
from steadyrt.stats.slices import Slices, sliced

_CLOCKS = {"gpu_mhz": "GPU MHz", "cpu_mhz": "CPU MHz"}
LOGARITHMIC_FROM = 5
# Medians that fill less of the axis than this get a panel of their own.
_MAGNIFIED_UNDER = 0.3
_FEWEST_MAGNIFIED = 20
_QUERIES_A_MEDIAN = 10
_MOST_DIVIDED_RUNS = 48


class Lane(NamedTuple):
    """A run in a chart."""

    trace: Trace
    times_ms: Column
    label: str = ""
    colour: str = SERIES[0]


@dataclass(frozen=True)
class _Placed:
    lane: Lane
    at: Column
    start: float
    end: float
    origin_ms: float | None
    """Where the run's own time axis has its 0. None if the chart counts queries."""


def timeline(lanes: Sequence[Lane], name: str, *, prefix: str = "", note: str = "") -> Chart | None:
    lanes = [lane for lane in lanes if np.isfinite(lane.times_ms).any()]
    if not lanes:
        return None
    count = queries(sum(len(lane.times_ms) for lane in lanes))
    runs = f" of {len(lanes):,} runs, set end to end" * (len(lanes) > 1)
    caption = (
        f"{prefix}{count}{runs}. The line is the median. Each stroke reaches from it to the "
        f"fastest and the slowest query of its moment, so no spike is lost. {note}"
    )
    return Chart(Topic.TIME, caption.strip(), lambda canvas: _draw(canvas, _place(lanes), name))


def _place(lanes: Sequence[Lane]) -> list[_Placed]:
    """In seconds if every run has times, and otherwise by the query's number."""
    timed = all(
        lane.trace.has_start_times and 0 < np.ptp(lane.trace.samples.start_ms) < math.inf
        for lane in lanes
    )
    placed: list[_Placed] = []
    for lane in lanes:
        own = lane.trace.samples.start_ms / 1e3 if timed else np.arange(float(len(lane.times_ms)))
        first, last = float(own.min()), float(own.max())
        shift = placed[-1].end - first if placed else 0.0
        end = last + shift + ((last - first) / (len(own) - 1) if timed else 1)
        placed.append(
            _Placed(lane, own + shift, first + shift, end, shift * 1e3 if timed else None)
        )
    return placed


def _draw(canvas: Canvas, runs: list[_Placed], name: str) -> None:
    whole = runs[-1].end - runs[0].start
    counts = [math.ceil(canvas.width * 0.6 * (run.end - run.start) / whole) for run in runs]
    fine = [sliced(run.at, run.lane.times_ms, n) for run, n in zip(runs, counts, strict=True)]
    coarse = [
        sliced(run.at, run.lane.times_ms, max(min(n // 2, len(run.at) // _QUERIES_A_MEDIAN), 1))
        for run, n in zip(runs, counts, strict=True)
    ]
    low, high = min(part.low.min() for part in fine), max(part.high.max() for part in fine)
    medians = np.concatenate([part.median for part in coarse])
    room = _MAGNIFIED_UNDER * (high - low)
    magnified = len(medians) > _FEWEST_MAGNIFIED and np.ptp(medians) < min(room, medians.min())
    clocks = {label: read for field, label in _CLOCKS.items() if (read := _readings(runs, field))}

    main, *others = panels = canvas.stack(170, *[85] * bool(magnified), *[65] * len(clocks))
    for colour in dict.fromkeys(run.lane.colour for run in runs):
        own = [index for index, run in enumerate(runs) if run.lane.colour == colour]
        _strokes(main, [_from_median(fine[index], coarse[index]) for index in own], colour)
        for axes in panels[: 1 + bool(magnified)]:
            _medians(axes, [coarse[index] for index in own], colour)
    main.set_ylabel(f"{name}, ms")
    _scale(main, low, high)
    _name_slowest(main, runs)
    if magnified:
        others[0].set_ylabel("median, ms")
        leave_room(others.pop(0), medians.min(), medians.max(), LEAST_RANGE)
    for axes, (label, parts) in zip(others, clocks.items(), strict=True):
        draw_readings(axes, parts, label, canvas.width)
    canvas.legend(_shade(panels, runs))
    _divide(canvas, panels, runs)
    main.set_xlim(runs[0].start - whole * 0.005, runs[-1].end + whole * 0.005)
    bottom = panels[-1]
    counts_queries = runs[0].origin_ms is None
    bottom.set_xlabel("query" if counts_queries else "seconds")
    bottom.xaxis.set_major_locator(round_ticks(4 if canvas.narrow else 9, whole=counts_queries))
    bottom.xaxis.set_major_formatter(FuncFormatter(plain))
    canvas.figure.align_ylabels()


def _readings(runs: list[_Placed], field: str) -> list[tuple[Column, Column]]:
    parts = []
    for run in runs:
        telemetry = run.lane.trace.telemetry
        if telemetry and run.origin_ms is not None and getattr(telemetry, field) is not None:
            at, values = (telemetry.time_ms + run.origin_ms) / 1e3, getattr(telemetry, field)
            during = (at >= run.start) & (at <= run.end) & np.isfinite(values)
            parts += [(at[during], values[during])] * bool(during.any())
    return parts


def _from_median(fine: Slices, coarse: Slices) -> Slices:
    """A slow query can be alone in its moment, and a dot for it would be overlooked."""
    median = np.interp(fine.at, coarse.at, coarse.median)
    return Slices(fine.at, np.minimum(fine.low, median), median, np.maximum(fine.high, median))


def _strokes(axes: Axes, parts: list[Slices], colour: str) -> None:
    at, low, _, high = map(np.concatenate, zip(*parts, strict=True))
    heights = np.column_stack([low, high, np.full(len(at), np.nan)]).ravel()
    width = 1.6 if len(at) > 150 else 2.4
    axes.plot(at.repeat(3), heights, color=colour, alpha=0.45, lw=width, solid_capstyle="round")


def _medians(axes: Axes, parts: list[Slices], colour: str) -> None:
    at = np.concatenate([np.append(part.at, np.nan) for part in parts])
    medians = np.concatenate([np.append(part.median, np.nan) for part in parts])
    alone = any(len(part.at) == 1 for part in parts)
    axes.plot(at, medians, color=colour, lw=1.4, marker="_" * alone, markersize=4)


def _scale(axes: Axes, low: float, high: float) -> None:
    if low > 0 and high > LOGARITHMIC_FROM * low:
        axes.set_yscale("log")
        log_ticks(axes.yaxis, math.log10(high / low))
        axes.margins(y=0.1)
    else:
        leave_room(axes, low, high, LEAST_RANGE)


def _name_slowest(axes: Axes, runs: list[_Placed]) -> None:
    run = max(runs, key=lambda run: float(np.nanmax(run.lane.times_ms)))
    query = int(np.nanargmax(run.lane.times_ms))
    at, slowest = float(run.at[query]), float(run.lane.times_ms[query])
    middle = (runs[0].start + runs[-1].end) / 2
    axes.plot(
        at, slowest, "o", markersize=5, markerfacecolor="none", markeredgecolor=INK, clip_on=False
    )
    axes.annotate(
        f"slowest {rounded(slowest, 4)} ms" + ", left out" * (query < run.lane.trace.untimed),
        (at, slowest),
        (7 if at < middle else -7, 1),
        textcoords="offset points",
        ha="left" if at < middle else "right",
        in_layout=False,
    )


def _shade(panels: list[Axes], runs: list[_Placed]) -> list[tuple[Artist, str]]:
    def place(run: _Placed, query: int) -> float:
        return float(run.at[max(query, 0)]) if query < len(run.at) else run.end

    left_out = [(run.start, place(run, run.lane.trace.untimed)) for run in runs]
    counted_in = [
        (end, place(run, run.lane.trace.unsteady))
        for run, (_, end) in zip(runs, left_out, strict=True)
    ]
    entries: list[tuple[Artist, str]] = []
    for label, colour, spans in (
        ("warm-up, left out", MUTED, left_out),
        ("counted, but not yet steady", WARNING, counted_in),
    ):
        if bars := [(start, end - start) for start, end in spans if end > start]:
            for axes in panels:
                whole_height = axes.get_xaxis_transform()
                axes.broken_barh(
                    bars, (0, 1), transform=whole_height, color=colour, alpha=SHADE_ALPHA, lw=0
                )
            entries.append((Patch(color=colour, alpha=SHADE_ALPHA, lw=0), label))
    return entries


def _divide(canvas: Canvas, panels: list[Axes], runs: list[_Placed]) -> None:
    """Lines between runs, and labels above those that have room for one."""
    if not 1 < len(runs) <= _MOST_DIVIDED_RUNS:
        return
    for axes in panels:
        for run in runs[1:]:
            axes.add_artist(
                Line2D(
                    [run.start] * 2,
                    [0, 1],
                    color=RULE,
                    lw=1,
                    transform=axes.get_xaxis_transform(),
                    zorder=1,
                )
            )
    whole = runs[-1].end - runs[0].start
    for label, alike in groupby(runs, lambda run: run.lane.label):
        group = list(alike)
        start, end = group[0].start, group[-1].end
        # "build 12" is still told from its neighbours by "12".
        room = (end - start) / whole * 0.85
        if fitting := [text for text in (label, *label.split()[-1:]) if canvas.fits(text, room)]:
            panels[0].text(
                (start + end) / 2,
                1.03,
                printable(fitting[0]),
                transform=panels[0].get_xaxis_transform(),
                ha="center",
                color=group[0].lane.colour if len({run.lane.colour for run in runs}) > 1 else MUTED,
            )
