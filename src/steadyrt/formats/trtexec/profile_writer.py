"""Moved to `profile`."""

from steadyrt.formats.trtexec.profile import format_profile as format_profile
