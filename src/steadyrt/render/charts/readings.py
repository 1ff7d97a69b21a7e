"""Clocks, load, power and temperature over time."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from steadyrt.records.clock_log import ClockLog
from steadyrt.records.columns import Column
from steadyrt.render.charts.canvas import SERIES, Canvas, Chart, round_ticks
from steadyrt.render.document import Topic
from steadyrt.render.text import counted
from steadyrt.stats.slices import sliced

_PANELS = {"gpu_mhz": "GPU MHz", "busy_percent": "% busy", "power_w": "W", "temperature_c": "°C"}
LEAST_RANGE, _LEAST_CLOCK_RANGE = 0.002, 0.04
_MOST_MARKED = 60
_TICK_PX = 24


def clock_log_chart(log: ClockLog) -> Chart | None:
    if not log.readings:
        return None
    columns = log.readings.columns()
    shown = {
        label: columns[field]
        for field, label in _PANELS.items()
        if field in columns and np.isfinite(columns[field]).any()
    }
    times = reading_times_ms(log)
    timed = bool(np.isfinite(times).all())
    at = times / 1e3 if timed else np.arange(1.0, len(times) + 1)

    def draw(canvas: Canvas) -> None:
        panels = canvas.stack(*[75] * len(shown))
        for axes, (label, values) in zip(panels, shown.items(), strict=True):
            draw_readings(axes, [(at, values)], label, canvas.width)
        panels[-1].set_xlabel("seconds" if timed else "reading")
        panels[-1].xaxis.set_major_locator(round_ticks(4 if canvas.narrow else 9))
        canvas.figure.align_ylabels()

    caption = f"{log.source}: {counted(len(at), 'reading')}, idle or busy."
    return Chart(Topic.CLOCKS, caption, draw) if shown else None


def reading_times_ms(log: ClockLog) -> Column:
    """Readings that share a timestamp are spread evenly until the next could be."""
    assert log.readings
    times = log.readings.time_ms
    firsts = np.flatnonzero(np.diff(times, prepend=np.nan) != 0)
    sizes = np.diff(firsts, append=len(times))
    places = np.arange(len(times)) - firsts.repeat(sizes)
    return times + (places + 0.5) / sizes.repeat(sizes) * log.time_step_ms


def draw_readings(
    axes: Axes,
    parts: Sequence[tuple[Column, Column]],
    label: str,
    width: int,
    colour: str = SERIES[2],
    least_share: float = _LEAST_CLOCK_RANGE,
) -> None:
    """A line for each part, through the lowest and highest reading of each moment."""
    points = []
    for at, values in parts:
        slices = sliced(at, values, max(width // len(parts), 1))
        extremes = np.column_stack([slices.low, slices.high]).ravel()
        points += [np.column_stack([slices.at.repeat(2), extremes]), np.full((1, 2), np.nan)]
    at, values = np.concatenate(points).T
    few = len(at) <= 2 * _MOST_MARKED or any(len(part) == 1 for part, _ in parts)
    axes.plot(at, values, color=colour, lw=1.4, marker="o" * few, markersize=2.5)
    axes.set_ylabel(label)
    leave_room(axes, np.nanmin(values), np.nanmax(values), least_share)


def leave_room(
    axes: Axes, low: float, high: float, least_share: float = _LEAST_CLOCK_RANGE
) -> None:
    """Limits that do not blow up a change of under `least_share` to the panel's whole height."""
    room = max((high - low) * 0.12, abs(high) * least_share) or 1
    axes.set_ylim(low - room, high + room)
    axes.yaxis.set_major_locator(round_ticks(max(int(axes.bbox.height / _TICK_PX), 3)))
