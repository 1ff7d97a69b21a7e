"""The chart of a sweep: throughput against p99, with the limit and the frontier."""

from matplotlib.artist import Artist
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from steadyrt.analysis.grouping import group_by
from steadyrt.records.sweep import Configuration, Sweep
from steadyrt.render.charts.canvas import (
    INK,
    MUTED,
    WARNING,
    Canvas,
    Chart,
    format_tick,
    series_colour,
)
from steadyrt.render.conditions import short_name
from steadyrt.render.document import Topic

Point = tuple[float, float]
_HEIGHT_PX = 280


def charts(record: Sweep, _: Sweep) -> list[Chart]:
    points = {
        one.name: (one.p99_ms.value, one.items_per_s.value)
        for one in record.configs
        if one.p99_ms and one.items_per_s
    }
    timed = [one for one in record.configs if one.name in points]

    def draw(canvas: Canvas) -> None:
        (axes,) = canvas.stack(_HEIGHT_PX)
        entries: list[tuple[Artist, str]] = []
        if edge := frontier([points[one.name] for one in timed if not _is_excluded(one)]):
            (line,) = axes.step(*zip(*edge, strict=True), where="post", color=MUTED, lw=1)
            entries.append((line, "frontier"))
        for index, (model, own) in enumerate(group_by(timed, lambda one: one.model).items()):
            for marker, is_excluded in (("x", True), ("o", False)):
                if drawn := [points[one.name] for one in own if _is_excluded(one) == is_excluded]:
                    (dots,) = axes.plot(
                        *zip(*drawn, strict=True), marker, color=series_colour(index)
                    )
            entries.append((dots, short_name(model)))
        if record.best:
            (ring,) = axes.plot(*points[record.best], "o", ms=15, mfc="none", color=INK)
            entries.append((ring, "best"))
        if record.max_p99_ms:
            entries.append(
                (axes.axvline(record.max_p99_ms, color=WARNING, lw=1.4, ls="--"), "limit")
            )
        axes.set_xscale("log")
        low, high = axes.get_xlim()
        steps = (1, 2, 5) if high / low < (100 if canvas.narrow else 1e4) else (1,)
        axes.xaxis.set_major_locator(LogLocator(subs=steps))
        axes.xaxis.set_major_formatter(FuncFormatter(format_tick))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.yaxis.set_major_formatter(FuncFormatter(format_tick))
        axes.set(xlabel="p99, ms", ylabel=f"{canvas.fitted(record.item_name, 0.25)}/s")
        axes.set_ylim(0, 1.1 * max(rate for _, rate in points.values()))
        canvas.legend(entries)

    caption = "Each mark is a configuration. Higher and further left is better. The frontier joins "
    caption += (
        "those that no other beats in both. A cross did not pass the accuracy or memory limit."
    )
    return [Chart(Topic.COMPARISON, caption, draw)] if points else []


def _is_excluded(one: Configuration) -> bool:
    return one.decided_by in ("run", "accuracy", "memory")


def frontier(points: list[Point]) -> list[Point]:
    """Return the points, by p99, that have a higher throughput than all with a lower p99."""
    edge: list[Point] = []
    for point in sorted(points, key=lambda point: (point[0], -point[1])):
        if not edge or point[1] > edge[-1][1]:
            edge.append(point)
    return edge
