"""Files that distinguish builds and contain no times: trtexec's outputs, and lists of kernels."""

import hashlib
import re
from array import array
from pathlib import PurePath

from steadyrt.errors import InputError
from steadyrt.formats.text_file import TextFile
from steadyrt.records.layers import Layer, Layers

_START = re.compile(r'"values"\s*:\s*\[')
_VALUES = re.compile(_START.pattern + r"([^\]]*)\]")
_HEAD_LENGTH = 4096


def is_output_export(file: TextFile) -> bool:
    """Return whether the file is from --exportOutput, whose numbers must not be read as times."""
    return bool(_START.search(file.head[:_HEAD_LENGTH])) and '"dimensions"' in file.text


def outputs_digest(file: TextFile) -> str:
    """Hash the values. They have six digits, so equal digests do not prove equal outputs."""
    tensors = _VALUES.findall(file.text)
    if file.cut_short or len(tensors) != len(_START.findall(file.text)):
        raise InputError(f"{file.name} is incomplete, so its outputs were not compared.")
    digest = hashlib.sha256()
    for values in tensors:
        cells = values.replace(",", " ").replace('"', " ").split()
        try:
            digest.update(array("d", map(float, cells)))
        except ValueError:
            raise InputError(f"{file.name} has an output value that is not a number.") from None
    return digest.hexdigest()


def kernel_list(file: TextFile) -> Layers | None:
    """Read a kernels.txt, which has one line for each kernel that a query launched."""
    if PurePath(file.name).name.lower().removesuffix(".gz") != "kernels.txt":
        return None
    names = filter(None, map(str.strip, file.lines))
    layers = [Layer(name=name, kernel=name) for name in names]
    return Layers(source=file.name, form="kernels", layers=layers, complete=not file.cut_short)
