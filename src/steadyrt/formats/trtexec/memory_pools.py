"""Moved to `flags`."""

from steadyrt.formats.trtexec.flags import misreading as misreading
from steadyrt.formats.trtexec.flags import trtexec_mib as trtexec_mib
