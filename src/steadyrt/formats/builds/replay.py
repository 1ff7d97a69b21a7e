"""Reads Polygraphy's tactic replay, from --save-tactics."""

import re

from msgspec import Struct

from steadyrt.formats.builds.vocabulary import dtype_in, narrowest, tactic_id
from steadyrt.formats.files import valid_unicode
from steadyrt.formats.json_text import Members, as_type, check_depth
from steadyrt.formats.text_file import TextFile
from steadyrt.records.layers import Layer, Layers, Tensor

START = re.compile(r'"replay"\s*:\s*\{')


class _TensorInfo(Struct):
    dtype: str
    tensor_format: str | None = None


class _Algorithm(Struct):
    implementation: int
    tactic: int
    # Older releases write a tensor as a list that starts with its format and its type.
    inputs: list[_TensorInfo | list[object]] = []
    outputs: list[_TensorInfo | list[object]] = []


def read_replay(file: TextFile) -> Layers:
    check_depth(file)
    start = START.search(file.text)
    members = Members(file.text, start.end() if start else len(file.text))
    values = list(members)
    layers = [
        _layer(valid_unicode(str(name)), as_type(entry, _Algorithm, file.name, "a tactic replay"))
        for name, entry in zip(values[::2], values[1::2], strict=False)
    ]
    return Layers(source=file.name, form="replay", layers=layers, complete=members.complete)


def _layer(name: str, entry: _Algorithm) -> Layer:
    inputs, outputs = (list(map(_tensor, infos)) for infos in (entry.inputs, entry.outputs))
    hidden = name.startswith("{ForeignNode")
    return Layer(
        name=name,
        # Releases differ in whether they write it with a sign.
        type=f"implementation {entry.implementation % 2**32:#x}",
        tactic=None if hidden else tactic_id(entry.tactic),
        hidden=hidden,
        precision=narrowest(tensor.dtype for tensor in (*inputs, *outputs)),
        inputs=inputs,
        outputs=outputs,
    )


def _tensor(entry: _TensorInfo | list[object]) -> Tensor:
    if isinstance(entry, list):
        words = [word for word in entry if isinstance(word, str)]
    else:
        words = [entry.dtype, entry.tensor_format or ""]
    values = {
        kind: value for kind, _, value in (valid_unicode(word).partition(".") for word in words)
    }
    return Tensor(dtype_in(values.get("DataType", "")), values.get("TensorFormat"))
