"""Moved to `render.charts.rows`."""

from steadyrt.render.charts.rows import changes_chart as changes_chart
from steadyrt.render.charts.rows import profile_chart as profile_chart
