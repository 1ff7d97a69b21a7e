"""Reads the outputs that trtexec saves: six digits from --exportOutput, or its raw dump."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from steadyrt.errors import InputError
from steadyrt.formats.tensor_spec import numpy_dtype
from steadyrt.records.columns import Tensors

# trtexec does not escape names, and writes nan and inf as bare words, so this is not always JSON.
_EXPORTED = re.compile(
    r'"name" *: *"(.*)"\s*, *"dimensions" *: *"([^"]*)"\s*, *"values" *: *\[([^\]]*)\]'
)
_DUMPED = re.compile(r"(.*)\.output\.((?:\d+\.)+|\.)([a-z]\w*)\.raw")
_KEPT_ENDS = 73
NUMPY_TYPES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16", "fp8": "float8_e4m3fn"}
"""NumPy's names for those of trtexec's types that it names differently."""


def read_exported(path: Path, dtypes: Mapping[str, str]) -> Tensors:
    """Return the outputs that `dtypes` names, in that order and with those types."""
    text = path.read_text("utf-8", errors="replace")
    found = {name: (shape, values) for name, shape, values in _EXPORTED.findall(text)}
    outputs = {}
    for name, dtype in dtypes.items():
        try:
            shape, values = found[name]
            numbers = np.array(values.replace(",", " ").split(), np.float64)
            sizes = list(map(int, re.findall(r"\d+", shape)))
            outputs[name] = numbers.astype(numpy_dtype(dtype)).reshape(sizes)
        except (KeyError, ValueError):
            raise InputError(
                f"trtexec did not print the output {name!r} as numbers. Before 8.5 it prints INT8 "
                "as characters; give that output another type."
            ) from None
    return outputs


def read_dumped(folder: Path, names: Sequence[str]) -> Tensors:
    """Return these outputs from the files of --dumpRawBindingsToFile."""
    matches = filter(None, (_DUMPED.fullmatch(path.name) for path in folder.iterdir()))
    files = {match[1]: match for match in matches}
    outputs = {}
    for name in names:
        safe = re.sub(rb"[^A-Za-z0-9._,-]", b"_", name.encode()).decode()
        shortened = f"{safe[:_KEPT_ENDS]}...{safe[-_KEPT_ENDS:]}"
        if not (file := files.pop(safe, None) or files.pop(shortened, None)):
            raise InputError(
                f"trtexec did not save the output {name!r} in a file of its own. Rename the "
                "outputs with letters, digits and underscores."
            )
        values = np.fromfile(folder / file[0], numpy_dtype(NUMPY_TYPES.get(file[3], file[3])))
        shape = [int(size) for size in file[2].split(".") if size]
        # A layout with padding, or a buffer for a shape that depends on the data, has more values.
        outputs[name] = values.reshape(shape) if values.size == np.prod(shape) else values
    return outputs
