"""Builds, sides and candidates beside each other."""

from collections.abc import Sequence

from steadyrt.records.comparison import Comparison
from steadyrt.records.figures import Estimate
from steadyrt.records.locking import Candidate, LockSearch
from steadyrt.records.sampling import Metric, SampledBuild
from steadyrt.records.variance import Variance
from steadyrt.render.charts.canvas import (
    INK,
    MUTED,
    SERIES,
    SHADE_ALPHA,
    WARNING,
    Canvas,
    Chart,
    series_colour,
)
from steadyrt.render.charts.rows import Row, draw_dots
from steadyrt.render.document import Topic
from steadyrt.render.text import TIME_NAMES

_MOST_ROWS = 40
_DOTS = "A dot is a run, and the stroke is their mean."


def builds_chart(builds: Sequence[SampledBuild], metric: Metric, prefix: str) -> Chart | None:
    """Of one device."""
    if sum(len(build.runs) for build in builds) < 2:
        return None
    rows = [
        Row(
            ", ".join(
                [build.name, *[f"v{build.variant}"] * bool(build.variant), *["odd"] * build.odd]
            ),
            Estimate(build.mean_ms),
            [run.mean_ms for run in build.runs],
            WARNING if build.odd else SERIES[0],
        )
        for build in sorted(builds, key=lambda build: build.mean_ms)
    ]
    variants = " Builds with the same v are one variant." * any(b.variant for b in builds)
    return _times_chart(Topic.BUILDS, rows, metric, f"{prefix}{_DOTS}{variants}")


def sides_chart(record: Comparison) -> Chart:
    rows = [
        Row(
            side.label + f", {build.name}" * (len(side.builds) > 1),
            Estimate(build.mean_ms),
            [run.mean_ms for run in build.runs],
            series_colour(index),
        )
        for index, side in enumerate(record.sides)
        for build in side.builds
    ]
    return _times_chart(Topic.COMPARISON, rows, record.metric, _DOTS)


def race_chart(record: LockSearch) -> Chart | None:
    def row(one: Candidate) -> Row:
        locked, typical = one.number == record.winner, one.number in record.typical
        return Row(
            ", ".join([str(one.number), *["locked"] * locked, *["typical"] * typical]),
            Estimate(one.race_ms or 0),
            [times[one.number] for times in record.rounds if one.number in times],
            SERIES[0] if locked else MUTED,
        )

    raced = [one for one in record.candidates if one.state == "raced" and one.race_ms]
    rows = sorted(map(row, raced), key=lambda row: row.value.value)
    caption = "A dot is a run, and the stroke is the candidate's time in the race."
    if record.verified:
        caption += " A race flatters its winner, so the answer above comes from fresh runs."
    return _times_chart(Topic.BUILDS, rows, record.metric, caption) if len(rows) > 1 else None


def _times_chart(topic: Topic, rows: list[Row], metric: Metric, caption: str) -> Chart:
    if (hidden := len(rows) - _MOST_ROWS) > 0:
        rows = rows[: _MOST_ROWS // 2] + rows[-_MOST_ROWS // 2 :]
        caption += f" {hidden:,} rows in the middle are left out."

    def draw(canvas: Canvas) -> None:
        draw_dots(canvas, rows, f"{TIME_NAMES[metric]}, ms")

    return Chart(topic, f"{caption} The axis spans only these times.", draw)


def components_chart(record: Variance) -> Chart | None:
    parts = record.components
    levels = {
        "machine": parts.machine,
        "build": parts.build if parts.process else None,
        "build and process": None if parts.process else parts.build_and_process,
        "process": parts.process,
        "query": parts.query,
    }
    rows = [Row(name, sd) for name, sd in levels.items() if sd]

    def draw(canvas: Canvas) -> None:
        axes = draw_dots(canvas, rows, "sd, % of the mean")
        axes.set_xlim(left=-0.02 * axes.get_xlim()[1])

    caption = "Each standard deviation, with its 95% interval where it has one."
    return Chart(Topic.VARIATION, caption, draw) if len(rows) > 1 else None


def ratios_chart(record: Comparison) -> Chart:
    rows = [
        Row(f"{one.label}: {one.verdict}", one.ratio, colour=series_colour(index))
        for index, one in enumerate(record.contrasts, 1)
    ]

    def draw(canvas: Canvas) -> None:
        axes = draw_dots(canvas, rows, "time over A's")
        axes.axvspan(1 - record.margin, 1 + record.margin, color=MUTED, alpha=SHADE_ALPHA, lw=0)
        axes.axvline(1, color=INK, lw=1, zorder=1)
        if record.gate:
            axes.axvline(1 + record.gate.limit, color=WARNING, lw=1.4, ls="--", zorder=1)
        axes.margins(x=0.1)

    caption = (
        f"Each ratio, with its {record.confidence * 100:.3g}% interval where it has one. Left of "
        f"the line at 1 is faster than A. The band is the margin of ±{record.margin * 100:g}%"
    )
    gate = ", and the dashed line is the gate" * bool(record.gate)
    return Chart(Topic.COMPARISON, f"{caption}{gate}.", draw)
