"""Moved to `tensor_spec`."""

from steadyrt.formats.tensor_spec import batch_axis as batch_axis
from steadyrt.formats.tensor_spec import dimension_names as dimension_names
from steadyrt.formats.tensor_spec import size_of as size_of
from steadyrt.formats.tensor_spec import symbols_in as symbols_in
