"""Files that tell builds apart and hold no times: trtexec's outputs, and lists of kernels."""

import hashlib
import re
from pathlib import PurePath

from steadyrt.formats.text_file import TextFile
from steadyrt.records.layers import Layer, Layers

_OUTPUTS = re.compile(
    rb'\s*\[\s*\{\s*"name"\s*:.{1,600}?"dimensions"\s*:.{1,200}?"values"', re.DOTALL
)


def outputs_digest(file: TextFile) -> str | None:
    """Of a whole --exportOutput file. Its six digits can show a difference, not rule one out."""
    if not (_OUTPUTS.match(file.data) and re.search(rb"\}\s*\]\s*$", file.data[-100:])):
        return None
    return hashlib.sha256(bytes(file.data).translate(None, b" \t\r\n")).hexdigest()


def kernel_list(file: TextFile) -> Layers | None:
    """From kernels.txt: the name of each kernel that a query launched, one a line."""
    if PurePath(file.name).name.lower().removesuffix(".gz") != "kernels.txt":
        return None
    names = filter(None, map(str.strip, file.lines))
    layers = [Layer(name=name, kernel=name) for name in names]
    return Layers(source=file.name, form="kernels", layers=layers, complete=not file.cut_short)
