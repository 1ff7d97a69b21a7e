"""Chooses the charts of a profile."""

from steadyrt.commands.profile.view import at_shapes
from steadyrt.records.profiling import Profiling
from steadyrt.render.charts.canvas import Chart
from steadyrt.render.charts.rows import profile_chart


def charts(record: Profiling, _: Profiling) -> list[Chart | None]:
    return [profile_chart(one, f"{at_shapes(one)}. ") for one in record.profiles]
