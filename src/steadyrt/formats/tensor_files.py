"""Moved to `input_sources`."""

from steadyrt.formats.input_sources import Content as Content
from steadyrt.formats.input_sources import list_tensor_files as list_tensor_files
from steadyrt.formats.input_sources import read_tensor_file as read_tensor_file
