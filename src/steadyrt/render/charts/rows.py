"""Charts with a row for each thing: dots, intervals and bars."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from steadyrt.records.figures import Estimate
from steadyrt.records.options import Metric
from steadyrt.render.charts.canvas import (
    INK,
    MUTED,
    SERIES,
    Canvas,
    Chart,
    round_ticks,
)
from steadyrt.render.document import Topic
from steadyrt.render.text import TIME_NAMES, printable

_ROW_PX, _BAR_ROW_PX = 26, 33


class Row(NamedTuple):
    label: str
    value: Estimate
    points: Sequence[float] = ()
    """What the value was taken from."""
    colour: str = SERIES[0]
    note: str = ""


def draw_dots(canvas: Canvas, rows: Sequence[Row], axis_label: str) -> Axes:
    """On an axis that spans only the values."""
    (axes,) = canvas.stack(_ROW_PX * len(rows) + 12)
    for place, row in enumerate(rows):
        spread = np.linspace(-0.18, 0.18, len(row.points)) * (len(row.points) > 1)
        axes.plot(row.points, place + spread, "o", color=row.colour, alpha=0.5, ms=6, mew=0)
        if row.value.low is not None and row.value.high is not None:
            axes.plot([row.value.low, row.value.high], [place] * 2, color=row.colour, lw=2.2)
        if row.points:
            axes.plot(row.value.value, place, "|", color=row.colour, ms=17, mew=2.2)
        else:
            axes.plot(row.value.value, place, "o", color=row.colour, ms=8)
    share = 0.42 if canvas.narrow else 0.3
    axes.set_yticks(range(len(rows)), [canvas.fitted(row.label, share) for row in rows], color=INK)
    _finish(canvas, axes, len(rows), axis_label)
    return axes


def draw_bars(canvas: Canvas, rows: Sequence[Row], axis_label: str) -> None:
    """From zero. Each name stands above its bar, since the names of layers are long."""
    (axes,) = canvas.stack(_BAR_ROW_PX * len(rows))
    along = axes.get_yaxis_transform()
    for place, row in enumerate(rows):
        axes.barh(place + 0.2, row.value.value, 0.3, color=row.colour)
        if row.value.low is not None and row.value.high is not None:
            ends = [row.value.low, row.value.high]
            axes.plot(ends, [place + 0.2] * 2, color=INK, lw=1.2, marker="|", ms=5)
        name = canvas.fitted(row.label, 0.78 if canvas.narrow else 0.85)
        axes.text(0, place - 0.06, name, transform=along, in_layout=False)
        axes.text(1, place - 0.06, printable(row.note), transform=along, ha="right", color=MUTED)
    axes.set_yticks([])
    _finish(canvas, axes, len(rows), axis_label)


def _finish(canvas: Canvas, axes: Axes, count: int, axis_label: str) -> None:
    axes.set_ylim(count - 0.4, -0.6)
    axes.set_xlabel(axis_label)
    axes.xaxis.set_major_locator(round_ticks(4 if canvas.narrow else 8))


_MOST_ROWS = 40
DOTS_CAPTION = "A dot is a run, and the stroke is their mean."


def times_chart(topic: Topic, rows: list[Row], metric: Metric, caption: str) -> Chart:
    if (hidden := len(rows) - _MOST_ROWS) > 0:
        rows = rows[: _MOST_ROWS // 2] + rows[-_MOST_ROWS // 2 :]
        caption += f" {hidden:,} rows in the middle are left out."

    def draw(canvas: Canvas) -> None:
        draw_dots(canvas, rows, f"{TIME_NAMES[metric]}, ms")

    return Chart(topic, f"{caption} The axis spans only these times.", draw)
