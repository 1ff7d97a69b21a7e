"""How two builds differ in one part of the model."""

from itertools import zip_longest
from typing import NamedTuple

from steadyrt.analysis.diff.layer_matching import Match
from steadyrt.analysis.diff.layer_names import is_generated, is_reformat, is_region, nodes
from steadyrt.formats.builds.vocabulary import narrowest
from steadyrt.records.diff import Change, Choice, Kind
from steadyrt.records.layers import Layer, Layers, Tensor

_WITHOUT_KERNEL = {"NoOp", "Constant", "TrainStation", "shape_call", "signal", "wait", "memcpy"}


class Comparison(NamedTuple):
    kinds: list[Kind]
    known: bool = True
    """False where the files could hide a difference."""


def compare(match: Match, a: Layers, b: Layers) -> Comparison:
    if not (match.a and match.b):
        return (
            _one_sided(match.a[0], a, b, "removed")
            if match.a
            else _one_sided(match.b[0], b, a, "added")
        )
    everything = [*match.a, *match.b]
    # A log shows as one region what the inspector shows layer by layer.
    if a.form != b.form and any(map(is_region, everything)) and any(map(is_generated, everything)):
        return Comparison([], known=False)
    if len(everything) > 2:
        ours, theirs = (narrowest(layer.precision for layer in side) for side in match)
        return Comparison(["fusion", "precision"] if _differ(ours, theirs) else ["fusion"])

    first, second = everything
    same_form = a.form == b.form
    tactic = _tactic_differs(first, second, same_form or "replay" not in (a.form, b.form))
    kinds: list[Kind] = []
    if first.name != second.name and _nodes_differ(first, second):
        kinds.append("fusion")
    if tactic:
        kinds.append("reformat" if {first.type, second.type} == {"Reformat", "NoOp"} else "tactic")
    if _tensors_differ(first, second, "dtype") or (
        same_form and _differ(first.precision, second.precision)
    ):
        kinds.append("precision")
    if same_form and _tensors_differ(first, second, "layout"):
        kinds.append("format")
    if same_form and _tensors_differ(first, second, "shape"):
        kinds.append("shape")
    return Comparison(kinds, known=tactic is not None)


def _one_sided(layer: Layer, own: Layers, other: Layers, kind: Kind) -> Comparison:
    """A layer's absence counts only if the other file would have listed it."""
    if not (other.complete and other.layers):
        return Comparison([], known=False)
    if own.form != other.form:
        # A replay and an engine each list copies that the other lacks; a profile omits idle ones.
        unlisted = "replay" in (own.form, other.form) or other.form == "profile"
        if unlisted or _may_be_listed_otherwise(layer, other):
            return Comparison([], known=False)
    return Comparison(["reformat" if is_reformat(layer.name) else kind])


def _may_be_listed_otherwise(layer: Layer, other: Layers) -> bool:
    """One form of file shows a compiled region whole, and another its generated layers."""
    if is_generated(layer):
        return any(map(is_region, other.layers))
    return is_region(layer) and any(map(is_generated, other.layers))


def _differ(ours: object, theirs: object) -> bool:
    return ours is not None and theirs is not None and ours != theirs


def _nodes_differ(a: Layer, b: Layer) -> bool:
    return set(a.nodes) != set(b.nodes) if a.nodes and b.nodes else nodes(a) != nodes(b)


def _tactic_differs(a: Layer, b: Layer, types_comparable: bool) -> bool | None:
    """None if the files cannot tell."""
    if a.launches and b.launches:
        return a.launches != b.launches
    if a.hidden or b.hidden:
        open_one = b if a.hidden else a
        if not open_one.hidden and (open_one.tactic or open_one.kernel):
            return True
        # The builder's tables show its likely choice: enough to see a change, not to rule one out.
        timed = a.inner_kernels and b.inner_kernels
        return True if timed and a.inner_kernels != b.inner_kernels else None
    if types_comparable and _differ(a.type, b.type):
        return True
    if a.tactic and b.tactic:
        return a.tactic != b.tactic
    if a.kernel and b.kernel:
        return a.kernel != b.kernel
    return False if {a.type, b.type} <= _WITHOUT_KERNEL else None


def _tensors_differ(a: Layer, b: Layer, field: str) -> bool:
    return any(
        _differ(getattr(ours, field), getattr(theirs, field))
        for our_side, their_side in ((a.inputs, b.inputs), (a.outputs, b.outputs))
        if len(our_side) == len(their_side)
        for ours, theirs in zip(our_side, their_side, strict=True)
    )


def profiled_ms(layers: list[Layer]) -> float | None:
    times = [layer.average_ms for layer in layers if layer.average_ms is not None]
    return sum(times) if times else None


def describe(match: Match, kinds: list[Kind]) -> Change:
    return Change(
        layer=(match.a or match.b)[0].name,
        kinds=kinds,
        a=_choice(match.a, match.b, kinds),
        b=_choice(match.b, match.a, kinds),
    )


def _choice(own: list[Layer], other: list[Layer], kinds: list[Kind]) -> Choice | None:
    if not own:
        return None
    choice = Choice(
        layers=[layer.name for layer in own],
        precision=narrowest(layer.precision for layer in own),
        average_ms=profiled_ms(own),
    )
    if all(layer.candidates_ms for layer in own):
        choice.builder_ms = sum(next(iter(layer.candidates_ms.values())) for layer in own)
    if len(own) > 1:
        return choice
    (layer,) = own
    choice.type, choice.tactic = layer.type, layer.tactic
    choice.kernel = layer.kernel or ", ".join(layer.inner_kernels) or None
    if layer.launches and len(other) == 1:
        choice.kernel = _first_other_launch(layer.launches, other[0].launches)
    if layer.inputs or layer.outputs:
        sides = (
            ", ".join(_tensor(t, kinds) for t in side) for side in (layer.inputs, layer.outputs)
        )
        choice.tensors = " -> ".join(sides)
    if choice.builder_ms:
        _, *others = layer.candidates_ms.values()
        choice.runner_up = others[0] / choice.builder_ms - 1 if others else None
        if len(other) == 1 and kinds == ["tactic"]:
            key = next(iter(other[0].candidates_ms), f"{other[0].type} {other[0].tactic}")
            rival_ms = layer.candidates_ms.get(key)
            choice.rival = None if rival_ms is None else rival_ms / choice.builder_ms - 1
    return choice


def _first_other_launch(ours: list[str], theirs: list[str]) -> str:
    """Describe a region by the first of its kernels that the other build does not launch there."""
    pairs = zip_longest(ours, theirs[: len(ours)])
    different = [launch for launch, other in pairs if launch != other]
    if not different:
        return f"{len(ours)} kernels"
    return f"{len(different)} of {len(ours)} kernels differ, first {different[0]}"


def _tensor(tensor: Tensor, kinds: list[Kind]) -> str:
    shape = tensor.shape if "shape" in kinds else None
    return " ".join(filter(None, (tensor.dtype, shape, tensor.layout and f"({tensor.layout})")))
