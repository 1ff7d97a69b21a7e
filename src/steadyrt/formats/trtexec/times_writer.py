"""Moved to `times`."""

from steadyrt.formats.trtexec.times import format_times as format_times
from steadyrt.formats.trtexec.times import trtexec_columns as trtexec_columns
