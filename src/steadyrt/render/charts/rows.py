"""Draws charts with a row for each run, build or layer: dots, intervals and bars."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from steadyrt.records.figures import Estimate
from steadyrt.records.layers import Profile
from steadyrt.records.options import Metric
from steadyrt.render.charts.canvas import INK, MUTED, SERIES, Canvas, Chart
from steadyrt.render.document import Topic
from steadyrt.render.layer_table import layer_names
from steadyrt.render.numbers import TIME_NAMES, signed
from steadyrt.render.text import counted, printable

DOTS_CAPTION = "Each dot is a run. The vertical mark is their mean."
_ROW_PX, _BAR_ROW_PX, _NAMED_ROW_PX = 26, 33, 42
_MAX_ROWS = 40
_MAX_BARS = 10


class Row(NamedTuple):
    label: str
    value: Estimate
    points: Sequence[float] = ()
    """The measurements that the value summarises."""
    colour: str = SERIES[0]
    note: str = ""


def times_chart(topic: Topic, rows: list[Row], metric: Metric, caption: str) -> Chart:
    if (hidden := len(rows) - _MAX_ROWS) > 0:
        rows = rows[: _MAX_ROWS // 2] + rows[-_MAX_ROWS // 2 :]
        caption += f" {hidden:,} rows in the middle are left out."
    caption += " The axis spans only these times."
    label = f"{TIME_NAMES[metric]}, ms"
    return Chart(topic, caption, lambda canvas: draw_dots(canvas, rows, label))


def draw_dots(canvas: Canvas, rows: Sequence[Row], axis_label: str) -> Axes:
    """Draw each row's value, interval and points, on an axis that spans only these."""
    labels = [canvas.fitted(row.label, 0.42 if canvas.narrow else 0.3) for row in rows]
    # Names that are too long for the margin stand above their rows.
    above = labels != [printable(row.label) for row in rows]
    (axes,) = canvas.stack((_NAMED_ROW_PX if above else _ROW_PX) * len(rows) + 12)
    reach = 0.11 if above else 0.18
    for y, row in enumerate(rows):
        jitter = np.linspace(-reach, reach, len(row.points)) if len(row.points) > 1 else 0
        heights = np.full(len(row.points), y) + jitter
        axes.plot(row.points, heights, "o", color=row.colour, alpha=0.5, ms=6, mew=0)
        if row.value.low is not None and row.value.high is not None:
            axes.plot([row.value.low, row.value.high], [y, y], color=row.colour, lw=2.2)
        if row.points:
            axes.plot(row.value.value, y, "|", color=row.colour, ms=17, mew=2.2)
        else:
            axes.plot(row.value.value, y, "o", color=row.colour, ms=8)
        if above:
            name, transform = canvas.fitted(row.label, 0.95), axes.get_yaxis_transform()
            axes.text(0, y - 0.3, name, transform=transform, in_layout=False)
            axes.axhline(y, color=MUTED, lw=0.6, alpha=0.35, zorder=0)
    if above:
        axes.set(yticks=[], ylim=(len(rows) - 0.6, -0.7))
    else:
        axes.set_yticks(range(len(rows)), labels, color=INK)
        axes.set_ylim(len(rows) - 0.4, -0.6)
    canvas.label_x(axis_label)
    return axes


def _draw_bars(canvas: Canvas, rows: Sequence[Row]) -> None:
    """Draw times as bars. Each name stands above its bar, since the names of layers are long."""
    (axes,) = canvas.stack(_BAR_ROW_PX * len(rows))
    transform = axes.get_yaxis_transform()
    for y, row in enumerate(rows):
        axes.barh(y + 0.2, row.value.value, 0.3, color=row.colour)
        if row.value.low is not None and row.value.high is not None:
            ends = [row.value.low, row.value.high]
            axes.plot(ends, [y + 0.2] * 2, color=INK, lw=1.2, marker="|", ms=5)
        name = canvas.fitted(row.label, 0.78 if canvas.narrow else 0.85)
        axes.text(0, y - 0.06, name, transform=transform, in_layout=False)
        axes.text(1, y - 0.06, row.note, transform=transform, ha="right", color=MUTED)
    axes.set(yticks=[], ylim=(len(rows) - 0.4, -0.6))
    canvas.label_x("ms")


def profile_chart(profile: Profile, prefix: str = "") -> Chart | None:
    layers = sorted(profile.layers, key=lambda layer: -layer.average_ms)
    if not (total_ms := sum(layer.average_ms for layer in layers)):
        return None
    rows = []
    for layer, name in zip(layers[:_MAX_BARS], layer_names(layers), strict=False):
        time_ms = Estimate(layer.average_ms, layer.low_ms, layer.high_ms)
        rows.append(Row(name, time_ms, note=f"{layer.average_ms / total_ms:.1%}"))
    caption = f"{prefix}The slowest {len(rows)} of {counted(len(layers), profile.kind)}"
    caption += ", with 95% intervals." if any(row.value.low is not None for row in rows) else "."
    return Chart(Topic.LAYERS, caption, lambda canvas: _draw_bars(canvas, rows))


def changes_chart(changes: Iterable[tuple[str, float | None]], meaning: str) -> Chart | None:
    """Return a chart of the largest `changes`: each is a layer's name and its change in ms."""
    ranked = sorted(((name, ms) for name, ms in changes if ms), key=lambda pair: -abs(pair[1]))
    if len(ranked) < 2:
        return None
    rows = [
        Row(name, Estimate(ms), colour=SERIES[1 if ms > 0 else 0], note=signed(ms, 2))
        for name, ms in ranked[:_MAX_BARS]
    ]
    caption = f"{meaning}, for the {len(rows)} largest changes. These times have no intervals."
    return Chart(Topic.TACTICS, caption, lambda canvas: _draw_bars(canvas, rows))
