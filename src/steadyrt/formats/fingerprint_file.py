"""Reads and writes saved fingerprints."""

import math
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from steadyrt.errors import InputError
from steadyrt.formats.record_file import decode_versioned, write_json
from steadyrt.formats.tensor_spec import is_floating, numpy_dtype
from steadyrt.formats.text_file import read_text
from steadyrt.records.saved_fingerprint import FINGERPRINT_VERSION, SavedFingerprint, TensorPrint

WHOLE_OUTPUTS_BYTES = 2**26
KEPT_VALUES = 2048
"""How many values are saved of an output that does not fit within `WHOLE_OUTPUTS_BYTES`."""
# A prime, so that the indexes neither repeat nor line up with a tensor's rows.
_STRIDE = 2_654_435_761
_MAX_MIB = 256


def kept_indexes(size: int) -> NDArray[np.int64]:
    """Return the indexes of the values that are saved of an output that is too large."""
    if size <= KEPT_VALUES:
        return np.arange(size)
    return np.arange(KEPT_VALUES, dtype=np.int64) * _STRIDE % size


def is_numeric(dtype: np.dtype[np.generic]) -> bool:
    return dtype.kind in "biuc" or is_floating(dtype)


def kept_values(tensor: TensorPrint) -> NDArray[np.generic] | None:
    values = tensor.values
    return None if values is None else np.frombuffer(values, numpy_dtype(tensor.dtype))


def write_fingerprint(fingerprint: SavedFingerprint, path: Path) -> None:
    write_json(msgspec.json.encode(fingerprint), path)


def read_fingerprint(path: Path) -> SavedFingerprint:
    file = read_text(path, _MAX_MIB)
    saved = decode_versioned(file, SavedFingerprint, "fingerprint", FINGERPRINT_VERSION)
    for sample in saved.samples:
        same_inputs = sample.inputs.keys() == saved.samples[0].inputs.keys()
        for tensors, sampled in ((sample.inputs, math.inf), (sample.outputs, KEPT_VALUES)):
            for name, tensor in tensors.items():
                if not (same_inputs and _is_complete(tensor, sampled)):
                    raise InputError(f"{file.name} is damaged: its tensor {name!r} is incomplete.")
    if saved.format_version < 2:
        # Format 1 may contain the inputs' values. They are kept, so that it needs no --inputs.
        saved.format_version, saved.threads = FINGERPRINT_VERSION, saved.options.threads
        saved.every_output = saved.build.backend != "torch"
    return saved


def _is_complete(tensor: TensorPrint, sampled: float) -> bool:
    """Return whether the tensor has no values, all of them, or the sampled number."""
    if tensor.values is None:
        return True
    try:
        dtype = numpy_dtype(tensor.dtype)
    except (InputError, ValueError, SyntaxError):
        return False
    size = math.prod(tensor.shape)
    lengths = (count * dtype.itemsize for count in (size, min(size, sampled)))
    return is_numeric(dtype) and len(tensor.values) in lengths
