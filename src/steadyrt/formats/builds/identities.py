"""Files that tell builds apart and hold no times: trtexec's outputs, and lists of kernels."""

import hashlib
import re
from pathlib import PurePath

import numpy as np

from steadyrt.errors import InputError
from steadyrt.formats.text_file import TextFile
from steadyrt.records.layers import Layer, Layers

_START = re.compile(r'"values"\s*:\s*\[')
_VALUES = re.compile(_START.pattern + r"([^\]]*)\]")
_HEAD_LENGTH = 4096


def holds_outputs(file: TextFile) -> bool:
    """Whether it is from --exportOutput. Its numbers must never pass for times."""
    return bool(_START.search(file.head[:_HEAD_LENGTH])) and '"dimensions"' in file.text


def outputs_digest(file: TextFile) -> str:
    """Of the values alone. Their six digits can show a difference, and not rule one out."""
    tensors = _VALUES.findall(file.text)
    if file.cut_short or len(tensors) != len(_START.findall(file.text)):
        raise InputError(f"{file.name} stops short, so its outputs were not compared.")
    digest = hashlib.sha256()
    for values in tensors:
        cells = values.replace(",", " ").replace('"', " ").split()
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
