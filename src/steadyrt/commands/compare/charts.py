"""Chooses the charts of a comparison."""

from steadyrt.commands.compare.headline import side_names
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
    yield items_chart(record)
    rows, names = [], side_names(record)
    for index, side in enumerate(record.sides):
        for build in side.builds:
            label = names[side.label]
            if len(side.builds) > 1:
                label += f", {build.name}"
            runs = [run.mean_ms for run in build.runs]
            rows.append(Row(label, Estimate(build.mean_ms), runs, series_colour(index)))
    yield times_chart(Topic.COMPARISON, rows, record.metric, DOTS_CAPTION)


def items_chart(record: Comparison) -> Chart | None:
    names = side_names(record)
    rows = [
        Row(names[side.label], side.items_per_s, colour=series_colour(index))
        for index, side in enumerate(record.sides)
        if side.items_per_s
    ]
    if not rows:
        return None
    caption = "Each side's items per second, with its 95% interval where it has one."
    return Chart(Topic.COMPARISON, caption, lambda canvas: draw_dots(canvas, rows, "items/s"))


def ratios_chart(record: Comparison) -> Chart:
    names = side_names(record)
    rows = [
        Row(f"{names[one.label]}: {one.verdict}", one.ratio, colour=series_colour(index))
        for index, one in enumerate(record.contrasts, 1)
    ]

    limit = record.gate.limit if record.gate else None

    def draw(canvas: Canvas) -> None:
        axes = draw_dots(canvas, rows, "time divided by A's time")
        shade(axes, 1 - record.margin, 1 + record.margin)
        axes.axvline(1, color=INK, lw=1, zorder=1)
        if limit is not None:
            axes.axvline(1 + limit, color=WARNING, lw=1.4, ls="--", zorder=1)
        axes.margins(x=0.1)

    caption = (
        f"Each ratio of a query's time, with its {record.confidence * 100:.3g}% interval where it "
        f"has one. Left of the line at 1 is faster than A, which is {names['A']}. The band is the "
        f"margin of ±{record.margin * 100:g}%"
    )
    gate = ", and the dashed line is the gate" if limit is not None else ""
    return Chart(Topic.COMPARISON, f"{caption}{gate}.", draw)
