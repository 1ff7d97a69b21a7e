"""Moved to `render.charts.timeline`."""

from steadyrt.render.charts.timeline import clock_log_chart as clock_log_chart
from steadyrt.render.charts.timeline import draw_readings as draw_readings
from steadyrt.render.charts.timeline import leave_room as leave_room
from steadyrt.render.charts.timeline import reading_times_ms as reading_times_ms
