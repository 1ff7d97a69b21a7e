"""Chooses the charts of a comparison."""

from steadyrt.records.comparison import Comparison
from steadyrt.records.figures import Estimate
from steadyrt.render.charts.canvas import INK, WARNING, Canvas, Chart, series_colour, shade
from steadyrt.render.charts.rows import DOTS_CAPTION, Row, draw_dots, times_chart
from steadyrt.render.charts.runs import Charts, distribution, run_series, time_name
from steadyrt.render.charts.timeline import timeline
from steadyrt.render.document import Topic
from steadyrt.render.views import traces


def charts(record: Comparison, _: Comparison) -> Charts:
    colours = {side.label: index for index, side in enumerate(record.sides)}
    series = [run_series(one, one.side, colours[one.side], record.metric) for one in traces(record)]
    note = ""
    if all(side.live for side in record.sides):
        series.sort(key=lambda one: one.trace.round or 0)
        if record.design == "interleaved":
            note = "The sides of a round took turns, which leaves gaps."
    name = time_name(record.metric)
    yield timeline(series, name, note=note)
    sides = {
        f"{side.label}: {side.name}": [one for one in series if one.label == side.label]
        for side in record.sides
    }
    yield distribution(sides, name)
    yield ratios_chart(record)
    rows = []
    for index, side in enumerate(record.sides):
        for build in side.builds:
            label = f"{side.label}, {build.name}" if len(side.builds) > 1 else side.label
            runs = [run.mean_ms for run in build.runs]
            rows.append(Row(label, Estimate(build.mean_ms), runs, series_colour(index)))
    yield times_chart(Topic.COMPARISON, rows, record.metric, DOTS_CAPTION)


def ratios_chart(record: Comparison) -> Chart:
    rows = [
        Row(f"{one.label}: {one.verdict}", one.ratio, colour=series_colour(index))
        for index, one in enumerate(record.contrasts, 1)
    ]

    def draw(canvas: Canvas) -> None:
        axes = draw_dots(canvas, rows, "time divided by A's time")
        shade(axes, 1 - record.margin, 1 + record.margin)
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
