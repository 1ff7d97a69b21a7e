"""Chooses the chart of the differences between two builds."""

from steadyrt.records.diff import Diff
from steadyrt.render.charts.canvas import Chart
from steadyrt.render.charts.rows import changes_chart


def charts(record: Diff, _: Diff) -> list[Chart | None]:
    changes = ((change.layer, change.delta_ms) for change in record.changed)
    return [changes_chart(changes, "A changed layer's time in B minus its time in A")]
