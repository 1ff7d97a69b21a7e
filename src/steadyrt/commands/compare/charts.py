"""The charts of a comparison."""

from steadyrt.records.comparison import Comparison
from steadyrt.records.figures import Estimate
from steadyrt.render.charts.canvas import (
    INK,
    MUTED,
    SHADE_ALPHA,
    WARNING,
    Canvas,
    Chart,
    series_colour,
)
from steadyrt.render.charts.rows import DOTS_CAPTION, Row, draw_dots, times_chart
from steadyrt.render.charts.runs import Charts, distribution, run_series, time_name
from steadyrt.render.charts.timeline import timeline
from steadyrt.render.document import Topic
from steadyrt.render.views import traces


def charts(record: Comparison, _: Comparison) -> Charts:
    colours = {side.label: index for index, side in enumerate(record.sides)}
    lanes = [run_series(one, one.side, colours[one.side], record.metric) for one in traces(record)]
    note = ""
    if all(side.live for side in record.sides):
        lanes.sort(key=lambda lane: lane.trace.round or 0)
        if record.design == "interleaved":
            note = "The sides of a round took turns, which leaves gaps."
    name = time_name(record.metric)
    yield timeline(lanes, name, note=note)
    sides = {
        f"{side.label}: {side.name}": [lane for lane in lanes if lane.label == side.label]
        for side in record.sides
    }
    yield distribution(sides, name)
    yield ratios_chart(record)
    rows = [
        Row(
            f"{side.label}, {build.name}" if len(side.builds) > 1 else side.label,
            Estimate(build.mean_ms),
            [run.mean_ms for run in build.runs],
            series_colour(index),
        )
        for index, side in enumerate(record.sides)
        for build in side.builds
    ]
    yield times_chart(Topic.COMPARISON, rows, record.metric, DOTS_CAPTION)


def ratios_chart(record: Comparison) -> Chart:
    rows = [
        Row(f"{one.label}: {one.verdict}", one.ratio, colour=series_colour(index))
        for index, one in enumerate(record.contrasts, 1)
    ]

    def draw(canvas: Canvas) -> None:
        axes = draw_dots(canvas, rows, "time divided by A's time")
        axes.axvspan(1 - record.margin, 1 + record.margin, color=MUTED, alpha=SHADE_ALPHA, lw=0)
        axes.axvline(1, color=INK, lw=1, zorder=1)
        if record.gate:
            axes.axvline(1 + record.gate.limit, color=WARNING, lw=1.4, ls="--", zorder=1)
        axes.margins(x=0.1)

    caption = (
        f"Each ratio, with its {record.confidence * 100:.3g}% interval where it has one. Left of "
        f"the line at 1 is faster than A. The band is the margin of ±{record.margin * 100:g}%"
    )
    gate = ", and the dashed line is the gate" if record.gate else ""
    return Chart(Topic.COMPARISON, f"{caption}{gate}.", draw)
