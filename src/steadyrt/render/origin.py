"""Moved to `render.conditions`."""

from steadyrt.render.conditions import builds_read_line as builds_read_line
from steadyrt.render.conditions import origin_lines as origin_lines
from steadyrt.render.conditions import read_line as read_line
