"""Moved to `analysis.diff.layer_changes`."""

from steadyrt.analysis.diff.layer_changes import Pair as Pair
from steadyrt.analysis.diff.layer_changes import is_beyond_noise as is_beyond_noise
from steadyrt.analysis.diff.layer_changes import profiled_pair as profiled_pair
