"""Reads the output of TensorRT's engine inspector: JSON, or one line for each layer."""

import re
from collections.abc import Iterable
from typing import Any

from msgspec import Struct, field

from steadyrt.errors import InputError
from steadyrt.formats.builds.vocabulary import dtype_in, narrowest, tactic_id
from steadyrt.formats.files import valid_unicode
from steadyrt.formats.json_text import Members, as_type, check_depth
from steadyrt.formats.text_file import TextFile, UnknownFormatError
from steadyrt.records.build import Build
from steadyrt.records.layers import Form, Layer, Layers, Tensor

_START = re.compile(r'"Layers"\s*:\s*\[')
_NODE = re.compile(r"\[ONNX Layer: ")
_PLACEHOLDER = "__myelin_CASK_STUB"
_NO_SETTINGS = {"Name", "Metadata", "TacticName", "TacticValue", "StreamId"}
_ONE_LINE_FIELD = re.compile(r", (LayerType|TacticName|TacticValue): ([^,]*)")
_ONE_LINE_TENSOR = re.compile(r"Dimensions: \[([-0-9,]{0,200})\], Format/Datatype: ([^}]{0,200})\}")


class _Tensor(Struct, rename="pascal"):
    dimensions: list[int] | None = None
    datatype: str | None = None
    format: str | None = None
    name: str = ""
    format_and_type: str | None = field(default=None, name="Format/Datatype")


class _Layer(Struct, rename="pascal"):
    name: str = ""
    layer_type: str | None = None
    tactic_value: str | int | None = None
    tactic_name: str | None = None
    inputs: list[_Tensor | str] = []
    outputs: list[_Tensor | str] = []
    constants: list[_Tensor | str] = []
    metadata: str = ""


def read_layer_info(file: TextFile) -> Layers:
    check_depth(file)
    start = _START.search(file.text) or re.match(r"\s*\[", file.text)
    if not start:
        raise UnknownFormatError(f"{file.name} has no list of layers.")
    members = Members(file.text, start.end())
    layers = [
        Layer(name=valid_unicode(entry))
        if isinstance(entry, str)
        else _layer(as_type(entry, _Layer, file.name, "an engine's layers"))
        for entry in members
    ]
    return Layers(source=file.name, form="inspector", layers=layers, complete=members.complete)


def layers_in(layer_info: str, source: str = "") -> Layers:
    """Return the layers in the inspector's output, or no layers if it cannot be read."""
    try:
        return read_layer_info(TextFile(source, layer_info))
    except InputError:
        return Layers(source=source, form="inspector", layers=[], complete=False)


def _entries(layer_info: str) -> Iterable[Any]:
    """Return the inspector's layers as JSON values, or none if it has no list of them."""
    start = _START.search(layer_info)
    return Members(layer_info, start.end()) if start else ()


def written_tensors(layer_info: str) -> list[tuple[str, Layer]]:
    """Return the name of each tensor that the engine writes, with the layer that writes it."""
    members = _entries(layer_info)
    entries = [as_type(m, _Layer, "", "an engine's layers") for m in members if isinstance(m, dict)]
    written = ((tensor, entry) for entry in entries for tensor in entry.outputs)
    return [(t.name, _layer(entry)) for t, entry in written if isinstance(t, _Tensor) and t.name]


def layer_settings(layer_info: str) -> dict[str, str]:
    """Return a text for each layer that is the same if two compute the same, in the same formats.

    It is empty for a layer of which only the name is shown.
    """

    def without_names(value: object) -> object:
        if isinstance(value, dict):
            return {k: without_names(v) for k, v in value.items() if k not in _NO_SETTINGS}
        return list(map(without_names, value)) if isinstance(value, list) else value

    return dict(
        (entry["Name"], repr(without_names(entry))) if isinstance(entry, dict) else (entry, "")
        for entry in _entries(layer_info)
    )


def recorded_layers(build: Build, source: str) -> Layers | None:
    if build.layer_info:
        layers = layers_in(build.layer_info, source)
        for layer in layers.layers:
            layer.launches = build.region_kernels.get(layer.name, [])
    elif build.layers:
        form: Form = "log" if build.backend == "trtexec" else "kernels"
        layers = Layers(source=source, form=form, layers=build.layers)
    else:
        return None
    layers.version = build.library_version
    layers.device = build.device.name if build.device else None
    layers.engine_bytes, layers.identity = build.engine_bytes, build.engine_sha256
    return layers


def layer_in_one_line(text: str) -> Layer:
    name, _, rest = text.removeprefix("Name: ").partition(", LayerType: ")
    if not rest:
        return Layer(name=text)
    values = dict(_ONE_LINE_FIELD.findall(f", LayerType: {rest}"))
    inputs, _, outputs = rest.partition(", Constants: ")[0].partition(", Outputs: ")

    def tensors(part: str) -> list[_Tensor | str]:
        return [
            _Tensor(
                [int(size) for size in re.findall(r"-?\d+", sizes)], format_and_type=words.strip()
            )
            for sizes, words in _ONE_LINE_TENSOR.findall(part)
        ]

    tactic = values.get("TacticValue"), values.get("TacticName")
    metadata = rest.partition(", Metadata: ")[2]
    return _layer(
        _Layer(name, values["LayerType"], *tactic, tensors(inputs), tensors(outputs), [], metadata)
    )


def _layer(entry: _Layer) -> Layer:
    inputs, outputs, constants = (
        [_tensor(tensor) for tensor in tensors if isinstance(tensor, _Tensor)]
        for tensors in (entry.inputs, entry.outputs, entry.constants)
    )
    hidden = entry.layer_type == "Myelin" or entry.tactic_name == _PLACEHOLDER
    nodes = _NODE.split(valid_unicode(entry.metadata))[1:]
    return Layer(
        name=valid_unicode(entry.name),
        type=valid_unicode(entry.layer_type or "") or None,
        tactic=None if hidden else tactic_id(entry.tactic_value),
        kernel=None if hidden else valid_unicode(entry.tactic_name or "") or None,
        hidden=hidden,
        # A fused layer can take and give FP32, and show its narrow type in its constants alone.
        precision=narrowest(tensor.dtype for tensor in (*inputs, *outputs, *constants)),
        inputs=inputs,
        outputs=outputs,
        nodes=[node.rpartition("]")[0] for node in nodes],
    )


def _tensor(entry: _Tensor) -> Tensor:
    # From TensorRT 10 on, the combined field may contain only the type.
    combined = entry.format_and_type or ""
    layout = entry.format or (combined if " " in combined else None)
    shape = None if entry.dimensions is None else "x".join(map(str, entry.dimensions))
    return Tensor(dtype_in(entry.datatype or combined), _layout(layout), shape)


def _layout(words: str | None) -> str | None:
    """Remove the type from a format, so that a change of type is not also a change of layout."""
    if not words:
        return None
    words = re.sub(r"(?i)\b(fp\d+|bf16|u?int\d+|bool|format)\b", "", valid_unicode(words))
    return " ".join(words.split()).lower()
