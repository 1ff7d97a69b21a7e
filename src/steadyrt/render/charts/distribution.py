"""Moved to `render.charts.runs`."""

from steadyrt.render.charts.runs import distribution as distribution
