"""Files that tell builds apart and hold no times: trtexec's outputs, and lists of kernels."""

import hashlib
import re
from pathlib import PurePath

import numpy as np

from steadyrt.errors import InputError
from steadyrt.formats.text_file import TextFile
from steadyrt.records.layers import Layer, Layers

_START = re.compile(rb'"values"\s*:\s*\[')
_VALUES = re.compile(_START.pattern + rb"([^\]]*)\]")
_HEAD_BYTES = 4096


def holds_outputs(file: TextFile) -> bool:
    """Whether it is from --exportOutput. Its numbers must never pass for times."""
    return bool(_START.search(file.data[:_HEAD_BYTES])) and b'"dimensions"' in file.data


def outputs_digest(file: TextFile) -> str:
    """Of the values alone. Their six digits can show a difference, and not rule one out."""
    tensors = _VALUES.findall(file.data)
    if file.cut_short or len(tensors) != len(_START.findall(file.data)):
        raise InputError(f"{file.name} stops short, so its outputs were not compared.")
    digest = hashlib.sha256()
    for values in tensors:
        cells = values.replace(b",", b" ").replace(b'"', b" ").split()
        try:
            digest.update(np.array([float(cell) for cell in cells]).tobytes())
        except ValueError:
            raise InputError(f"{file.name} holds an output value that is no number.") from None
    return digest.hexdigest()


def kernel_list(file: TextFile) -> Layers | None:
    """From kernels.txt: the name of each kernel that a query launched, one a line."""
    if PurePath(file.name).name.lower().removesuffix(".gz") != "kernels.txt":
        return None
    names = filter(None, map(str.strip, file.lines))
    layers = [Layer(name=name, kernel=name) for name in names]
    return Layers(source=file.name, form="kernels", layers=layers, complete=not file.cut_short)
