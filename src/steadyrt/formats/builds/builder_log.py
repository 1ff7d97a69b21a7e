"""Reads an engine's layers, and the tactics that the builder timed, from a log."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field

from steadyrt.formats.builds.layer_info import layer_in_one_line, layers_in
from steadyrt.formats.builds.vocabulary import dtype_in, narrowest, tactic_id
from steadyrt.formats.numbers import NUMBER
from steadyrt.records.layers import Layer, Layers, Tensor

_ID = r"(-?\w{1,20})"
_FORMATS = re.compile(r"\*+ Autotuning (?:format combination|Reformat): ?(.*)")
_FORMAT = re.compile(r"\b([A-Za-z]\w{1,12})\(([^()]{0,500})")
_RUNNER = re.compile(r"-+ Timing Runner: (.*) \((\w+)[^()]*\)$")
_TIME = re.compile(rf"Tactic: {_ID} [Tt]ime:? ({NUMBER})(?:$|\s)")
_KERNEL = re.compile(r"Tactic Name: (\S+)")
_TACTIC = re.compile(rf"Tactic: {_ID}")
_CHOICE = re.compile(rf">+ Chose Runner Type: (\w+) Tactic: {_ID}")
# TensorRT's compiler prints a table for each operation that it times, fastest first.
_OPERATION = re.compile(r"Autotuning op .{1,500}?(?:\(key: 0x[0-9a-fA-F]{1,64}\)|: |:?$)")
_TABLE_HEADING = "tactic_id, cost(in ms)"
_ROW = re.compile(rf"(?:\(\w+\) +)?[0-9]+, {NUMBER},[^,]*,[^,]*, ([^,]+)(?:, (0x\w{{1,16}}))?")
_SELECTED = re.compile(r"\(tactic hash, cost\(in ms\)\): ?(0x\w{1,16})")
HEADING = "Engine Layer Information:"
_LAYER = re.compile(r"Layer\(([^()]{1,80})\): (.*?), Tactic: (-?\w{1,20}),(.*)")
# Before 8.5 a tensor reads name[Half(1,3)], and from then on name (Half[1,3:2]).
_TENSOR = re.compile(r"\[(\w{1,12})\(([-\d,]{0,200})\)\]|\((\w{1,12})\[([-\d,:]{0,200})\]\)")


@dataclass
class _Operation:
    """One operation inside a compiled region."""

    kernels: dict[str | None, str] = field(default_factory=dict)
    """The timed kernels by tactic, fastest first."""
    selected: str | None = None

    @property
    def kernel(self) -> str | None:
        """The kernel of the selected tactic, or else of the fastest."""
        return self.kernels.get(self.selected or next(iter(self.kernels), None))


@dataclass
class _LayerTiming:
    """The tactics timed for one layer, in one combination of formats."""

    formats: list[tuple[str | None, bool]]
    """Each tensor's type, and whether it is vectorised."""
    times_ms: dict[str, float] = field(default_factory=dict)
    """By runner and tactic, since each runner numbers its own."""
    winner: str | None = None
    operations: list[_Operation] = field(default_factory=list)


_Timings = dict[str, list[_LayerTiming]]


def _read_timings(texts: list[str]) -> tuple[_Timings, dict[str, str]]:
    """Return the timings of each layer, and the kernel's name of each tactic."""
    by_layer, kernels, timing = defaultdict(list), {}, _LayerTiming([])
    layer = runner = None
    operation: _Operation | None = None
    for text in texts:
        if found := _FORMATS.match(text):
            formats = [(dtype_in(kind), ":" in sizes) for kind, sizes in _FORMAT.findall(found[1])]
            timing, layer = _LayerTiming(formats), None
        elif found := _RUNNER.match(text):
            if layer != found[1]:
                layer, timing = found[1], _LayerTiming(timing.formats)
                by_layer[layer].append(timing)
            runner = found[2]
        elif found := _CHOICE.match(text):
            timing.winner, layer = f"{found[1]} {tactic_id(found[2])}", None
            timing, operation = _LayerTiming(timing.formats), None
        elif (found := _OPERATION.search(text)) or _TABLE_HEADING in text:
            if found or operation is None or operation.kernels:
                timing.operations.append(operation := _Operation())
        elif operation and (found := _ROW.match(text)):
            operation.kernels.setdefault(tactic_id(found[2]), found[1])
        elif operation and (found := _SELECTED.search(text)):
            operation.selected = tactic_id(found[1])
        elif "Tactic: " in text and "Fastest" not in text:
            if (kernel := _KERNEL.search(text)) and (found := _TACTIC.search(text)):
                kernels[tactic_id(found[1]) or ""] = kernel[1]
            if found := _TIME.search(text):
                key = f"{runner} {tactic_id(found[1])}"
                timing.times_ms[key] = min(float(found[2]), timing.times_ms.get(key, math.inf))
    return by_layer, kernels


def count_timed_tactics(log: str) -> int:
    """Count the timings in a verbose log. A build that finds all layers in its cache has none."""
    return len(_TIME.findall(log)) + log.count(_TABLE_HEADING)


def read_built_layers(texts: list[str]) -> Layers | None:
    if HEADING not in texts:
        return _from_dump(texts)
    start = len(texts) - texts[::-1].index(HEADING)
    timings, kernels = _read_timings(texts[:start])
    layers = [
        _layer(found, timings, kernels) for found in map(_LAYER.match, texts[start:]) if found
    ]
    # The list has no end mark, so it is complete only if another message follows it.
    last = texts[-1]
    complete = start < len(texts) and not (last.startswith("Layer(") or "Layer(".startswith(last))
    if not complete and layers and _LAYER.match(last):
        layers.pop()
    return Layers(source="", form="log", layers=layers, complete=complete)


def _layer(found: re.Match[str], timings: _Timings, kernels: dict[str, str]) -> Layer:
    kind, name, tactic, tensors = found.groups()
    inputs, outputs = ([*map(_tensor, _TENSOR.finditer(t))] for t in tensors.partition(" ->")[::2])
    hidden = kind == "Myelin"
    layer = Layer(
        name=name,
        type=kind,
        tactic=None if hidden else tactic_id(tactic),
        hidden=hidden,
        precision=narrowest(tensor.dtype for tensor in (*inputs, *outputs)),
        inputs=inputs,
        outputs=outputs,
    )
    # Small numbers are not hashes: every runner uses them.
    if layer.tactic and int(layer.tactic, 16) >= 2**32:
        layer.kernel = kernels.get(layer.tactic)
    won = [c for c in timings.get(name, ()) if _is_winner(c, layer, tactic_id(tactic))]
    if hidden and len(won) == 1:
        layer.inner_kernels = [op.kernel for op in won[0].operations if op.kernel]
    elif won and not hidden:
        timing = min(won, key=lambda timing: timing.times_ms[timing.winner or ""])
        ranked = sorted(timing.times_ms.items(), key=lambda t: (t[0] != timing.winner, t[1]))
        layer.candidates_ms = dict(ranked)
    return layer


def _tensor(found: re.Match[str]) -> Tensor:
    if found[1]:
        return Tensor(dtype_in(found[1]), None, found[2].replace("-2", "-1").replace(",", "x"))
    width = re.search(r":(\d+)", found[4])
    shape = re.sub(r":\d*", "", found[4]).replace(",", "x")
    return Tensor(dtype_in(found[3]), f"vectors of {width[1]}" if width else "scalars", shape)


def _is_winner(timing: _LayerTiming, layer: Layer, tactic: str | None) -> bool:
    """Return whether the layer's tactic won this timing, in the formats that the layer has."""
    if timing.winner not in timing.times_ms or not timing.winner.endswith(f" {tactic}"):
        return False
    tensors = [*layer.inputs, *layer.outputs]
    if len(tensors) != len(timing.formats):
        return True
    return all(
        tensor.dtype == dtype
        and (tensor.layout is None or vectorised == (tensor.layout != "scalars"))
        for tensor, (dtype, vectorised) in zip(tensors, timing.formats, strict=True)
    )


def _from_dump(texts: list[str]) -> Layers | None:
    if "Layer Information:" not in texts:
        return None
    rest = texts[texts.index("Layer Information:") + 1 :]
    if rest and rest[0].startswith("{"):
        return layers_in("\n".join(rest))
    if "Layers:" not in rest:
        return None
    rest = rest[rest.index("Layers:") + 1 :]
    end = next((i for i, text in enumerate(rest) if text in ("Bindings:", "I/O Tensors:")), None)
    layers = [layer_in_one_line(text) for text in rest[: -1 if end is None else end] if text]
    return Layers(source="", form="inspector", layers=layers, complete=end is not None)
