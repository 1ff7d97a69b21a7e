"""Moved to `times`."""

from steadyrt.formats.trtexec.times import FIELDS as FIELDS
