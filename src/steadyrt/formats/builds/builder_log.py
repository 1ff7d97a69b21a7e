"""The engine that a log describes: in its verbose lines, or through --dumpLayerInfo."""

import re

from steadyrt.formats.builds.layer_info import layer_in_one_line, layers_in
from steadyrt.formats.builds.tactic_timings import ComparisonRunner, Timings, read_timings
from steadyrt.formats.builds.vocabulary import dtype_in, narrowest, tactic_id
from steadyrt.records.layers import Layer, Layers, Tensor

HEADING = "Engine Layer Information:"
_LAYER = re.compile(r"Layer\(([^()]{1,80})\): (.*?), Tactic: (-?\w{1,20}),(.*)")
# Before 8.5 a tensor reads name[Half(1,3)], and from then on name (Half[1,3:2]).
_TENSOR = re.compile(r"\[(\w{1,12})\(([-\d,]{0,200})\)\]|\((\w{1,12})\[([-\d,:]{0,200})\]\)")


def read_built_layers(texts: list[str]) -> Layers | None:
    return _from_verbose(texts) if HEADING in texts else _from_dump(texts)


def _from_verbose(texts: list[str]) -> Layers:
    start = len(texts) - texts[::-1].index(HEADING)
    timings = read_timings(texts[:start])
    layers = [_layer(found, timings) for found in map(_LAYER.match, texts[start:]) if found]
    # The list has no end mark, so it is whole only if another message follows it.
    last = texts[-1]
    complete = start < len(texts) and not (last.startswith("Layer(") or "Layer(".startswith(last))
    if not complete and layers and _LAYER.match(last):
        layers.pop()
    return Layers(source="", form="log", layers=layers, complete=complete)


def _layer(found: re.Match[str], timings: Timings) -> Layer:
    kind, name, tactic, tensors = found.groups()
    inputs, outputs = (list(map(_tensor, _TENSOR.finditer(t))) for t in _sides(tensors))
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
        layer.kernel = timings.kernels.get(layer.tactic)
    contests = [c for c in timings.contests.get(name, ()) if _fits(c, layer, tactic_id(tactic))]
    if hidden and len(contests) == 1:
        layer.inner_kernels = [one.kernel for one in contests[0].operations if one.kernel]
    elif contests and not hidden:
        contest = min(contests, key=lambda contest: contest.times_ms[contest.winner or ""])
        ranked = sorted(contest.times_ms.items(), key=lambda t: (t[0] != contest.winner, t[1]))
        layer.candidates_ms = dict(ranked)
    return layer


def _sides(tensors: str) -> tuple[str, str]:
    inputs, _, outputs = tensors.partition(" ->")
    return inputs, outputs


def _tensor(found: re.Match[str]) -> Tensor:
    if found[1]:
        return Tensor(dtype_in(found[1]), None, found[2].replace("-2", "-1").replace(",", "x"))
    width = re.search(r":(\d+)", found[4])
    shape = re.sub(r":\d*", "", found[4]).replace(",", "x")
    return Tensor(dtype_in(found[3]), f"vectors of {width[1]}" if width else "scalars", shape)


def _fits(contest: ComparisonRunner, layer: Layer, tactic: str | None) -> bool:
    """Whether the layer's tactic won this contest, in the formats that the layer has."""
    if contest.winner not in contest.times_ms or not contest.winner.endswith(f" {tactic}"):
        return False
    tensors = [*layer.inputs, *layer.outputs]
    if len(tensors) != len(contest.formats):
        return True
    return all(
        tensor.dtype == dtype
        and (tensor.layout is None or vectorised == (tensor.layout != "scalars"))
        for tensor, (dtype, vectorised) in zip(tensors, contest.formats, strict=True)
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
