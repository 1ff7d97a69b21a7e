"""Chooses the charts of a set of rebuilds."""

from collections.abc import Sequence

from steadyrt.analysis.grouping import group_by
from steadyrt.commands.variance.view import build_level
from steadyrt.records.figures import Estimate
from steadyrt.records.options import Metric
from steadyrt.records.sampling import SampledBuild
from steadyrt.records.variance import Variance
from steadyrt.render.charts.canvas import SERIES, WARNING, Canvas, Chart
from steadyrt.render.charts.rows import DOTS_CAPTION, Row, changes_chart, draw_dots, times_chart
from steadyrt.render.charts.runs import Charts, distribution, run_series, time_name
from steadyrt.render.charts.timeline import RunSeries, timeline
from steadyrt.render.document import Topic
from steadyrt.render.traces import build_traces, device_name


def charts(record: Variance, _: Variance) -> Charts:
    yield components_chart(record)
    changes = ((layer.layer, layer.delta_ms) for layer in record.varying_layers)
    yield changes_chart(changes, "A layer's time in the slowest variant minus that in the fastest")
    # Times are compared only within a device.
    devices = group_by(record.builds, device_name)
    if len(devices.keys() - {""}) < 2:
        devices = {"": record.builds}
    for name, own in devices.items():
        prefix = f"On {name or 'an unnamed device'}. " if len(devices) > 1 else ""
        yield from _one_device(own, record.metric, prefix)


def _one_device(own: Sequence[SampledBuild], metric: Metric, prefix: str) -> Charts:
    def series(*chosen: SampledBuild) -> list[RunSeries]:
        return [run_series(one, one.build, metric=metric) for one in build_traces(chosen) if one]

    note = "The runs are grouped by build, whatever their order in time." if len(own) > 1 else ""
    yield timeline(series(*own), time_name(metric), prefix=prefix, note=note)
    ranked = sorted(own, key=lambda build: build.mean_ms)
    fastest, slowest = ranked[0], ranked[-1]
    ends = {
        f"fastest: {fastest.name}": series(fastest),
        f"slowest: {slowest.name}": series(slowest),
    }
    yield distribution(ends if len(own) > 1 else {"": series(*own)}, time_name(metric), prefix)
    yield builds_chart(ranked, metric, prefix)


def builds_chart(builds: Sequence[SampledBuild], metric: Metric, prefix: str) -> Chart | None:
    if sum(len(build.runs) for build in builds) < 2:
        return None
    rows = []
    for build in builds:
        label = f"{build.name}, v{build.variant}" if build.variant else build.name
        label, colour = (f"{label}, outlier", WARNING) if build.odd else (label, SERIES[0])
        rows.append(Row(label, Estimate(build.mean_ms), [r.mean_ms for r in build.runs], colour))
    variants = " The number after v is the variant." if any(b.variant for b in builds) else ""
    return times_chart(Topic.BUILDS, rows, metric, f"{prefix}{DOTS_CAPTION}{variants}")


def components_chart(record: Variance) -> Chart | None:
    parts = record.components
    levels = [("machine", parts.machine), build_level("build", parts)]
    levels += [("process", parts.process), ("query", parts.query)]
    rows = [Row(name, sd) for name, sd in levels if sd]

    def draw(canvas: Canvas) -> None:
        axes = draw_dots(canvas, rows, "sd, % of the mean")
        axes.set_xlim(left=-0.02 * axes.get_xlim()[1])

    caption = "Each standard deviation, with its 95% interval where it has one."
    return Chart(Topic.VARIATION, caption, draw) if len(rows) > 1 else None
