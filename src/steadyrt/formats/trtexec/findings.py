"""Moved to `log_findings`."""

from steadyrt.formats.trtexec.log_findings import respelled as respelled
