"""A saved fingerprint as JSON, and the tensors within it."""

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
"""Of each output that does not fit within `WHOLE_OUTPUTS_BYTES`."""
# A prime, so that the kept places neither repeat nor fall in step with a tensor's rows.
_STRIDE = 2_654_435_761
_MAX_MIB = 256


def kept_places(size: int) -> NDArray[np.int64]:
    """Of the values that a fingerprint holds for an output that is not whole."""
    if size <= KEPT_VALUES:
        return np.arange(size)
    return np.arange(KEPT_VALUES, dtype=np.int64) * _STRIDE % size


def holds_numbers(dtype: np.dtype[np.generic]) -> bool:
    return dtype.kind in "biuc" or is_floating(dtype)


def kept_values(tensor: TensorPrint) -> NDArray[np.generic] | None:
    return (
        None if tensor.values is None else np.frombuffer(tensor.values, numpy_dtype(tensor.dtype))
    )


def write_fingerprint(fingerprint: SavedFingerprint, path: Path) -> None:
    write_json(msgspec.json.encode(fingerprint), path)


def read_fingerprint(path: Path) -> SavedFingerprint:
    file = read_text(path, _MAX_MIB)
    found: SavedFingerprint = decode_versioned(
        file, SavedFingerprint, "fingerprint", FINGERPRINT_VERSION
    )
    for sample in found.samples:
        for tensors, most in ((sample.inputs, math.inf), (sample.outputs, KEPT_VALUES)):
            for name, tensor in tensors.items():
                if (
                    not _is_whole(tensor, most)
                    or sample.inputs.keys() != found.samples[0].inputs.keys()
                ):
                    raise InputError(f"{file.name} is damaged: its tensor {name!r} is not whole.")
    return _from_format_1(found) if found.format_version < 2 else found


def _from_format_1(old: SavedFingerprint) -> SavedFingerprint:
    """It keeps the inputs' values that it may hold, so it needs no --inputs."""
    return msgspec.structs.replace(
        old,
        format_version=FINGERPRINT_VERSION,
        every_output=old.build.backend != "torch",
        threads=old.options.threads,
    )


def _is_whole(tensor: TensorPrint, sampled: float) -> bool:
    if tensor.values is None:
        return True
    try:
        dtype = numpy_dtype(tensor.dtype)
    except (InputError, ValueError, SyntaxError):
        return False
    size = math.prod(tensor.shape)
    lengths = (count * dtype.itemsize for count in (size, min(size, sampled)))
    return holds_numbers(dtype) and len(tensor.values) in lengths
