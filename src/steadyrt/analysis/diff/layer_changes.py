"""Compares two builds layer by layer, and ranks the changes."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Literal

from steadyrt.analysis.diff.findings import NEAR_TIE, closest_margin, diff_findings
from steadyrt.analysis.diff.layer_matching import (
    Match,
    is_generated,
    is_reformat,
    is_region,
    match_layers,
    nodes_differ,
)
from steadyrt.formats.builds.vocabulary import count_precisions, narrowest
from steadyrt.records.diff import Change, Choice, Diff, Kind, Side
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.layers import Layer, Layers, Tensor
from steadyrt.records.size import Size

_WITHOUT_KERNEL = {"NoOp", "Constant", "TrainStation", "shape_call", "signal", "wait", "memcpy"}
_MIN_UNCHANGED = 5
_NOISE_FACTOR = 2
_SHARE_WITHOUT_REFERENCE = 0.25

Pair = tuple[float, float]


def diff_builds(a: Layers, b: Layers, findings: Sequence[Finding] = ()) -> Diff:
    changed, unchanged, unknown = [], [], 0
    same_build = a.identity is not None and a.identity == b.identity
    for match in match_layers(a.layers, b.layers):
        kinds = _kinds_of_change(match, a, b)
        if kinds:
            changed.append(_describe(match, kinds))
        elif kinds is None and not same_build:
            unknown += 1
        else:
            unchanged.append(_describe(match, []))

    certain = same_build or bool(unchanged and not unknown and a.complete and b.complete)
    record = Diff(
        identical=False if changed else certain or None,
        a=_side(a),
        b=_side(b),
        changed=changed,
        unchanged=len(unchanged),
        unknown=unknown,
        also_compared=_also_compared(a, b),
        near_ties=[change for change in unchanged if closest_margin(change) <= NEAR_TIE],
    )
    record.ranked_by = _rank(record, unchanged)
    record.findings = by_severity([*findings, *diff_findings(record, a, b)])
    return record


def _side(build: Layers) -> Side:
    return Side(
        source=build.source,
        layers=len(build.layers),
        reformats=sum(is_reformat(layer.name) for layer in build.layers if layer.type != "NoOp"),
        precisions=count_precisions(build.layers),
        version=build.version,
        device=build.device,
        engine_bytes=build.engine_bytes,
        profile_ms=profiled_ms(build.layers),
        engine_size=build.engine_size or Size.exactly(build.engine_bytes),
    )


def _also_compared(a: Layers, b: Layers) -> list[Literal["precisions", "formats"]]:
    compared: list[Literal["precisions", "formats"]] = []
    if all(any(layer.precision for layer in build.layers) for build in (a, b)):
        compared.append("precisions")
    # A log gives a tensor's vector width at most, and not the order of its axes.
    layouts = (any(t.layout for layer in build.layers for t in layer.inputs) for build in (a, b))
    if a.form == b.form != "log" and all(layouts):
        compared.append("formats")
    return compared


def _rank(record: Diff, unchanged: Sequence[Change]) -> Literal["profile", "builder"] | None:
    """Sort the changes by the time that each adds, or without two profiles by its own time."""
    profiles = sum(side.profile_ms is not None for side in (record.a, record.b))
    if not profiles:
        # Each builder timed its own tactic as the faster, so their difference shows nothing.
        record.changed.sort(key=lambda change: -_builder_ms(change))
        return "builder" if any(map(_builder_ms, record.changed)) else None
    if profiles == 2:
        for change in record.changed:
            a_ms, b_ms = profiled_pair(change)
            if is_beyond_noise((a_ms, b_ms), map(profiled_pair, unchanged)):
                change.delta_ms = b_ms - a_ms
    record.changed.sort(key=lambda one: (-abs(one.delta_ms or 0), -sum(profiled_pair(one))))
    return "profile" if record.changed else None


def _builder_ms(change: Change) -> float:
    return max(choice.builder_ms or 0 for choice in (change.a, change.b) if choice)


def _kinds_of_change(match: Match, a: Layers, b: Layers) -> list[Kind] | None:
    """Return the kinds of difference, or None if there is none but the files could hide one."""
    if not match.b:
        return _unmatched(match.a[0], a, b, "removed")
    if not match.a:
        return _unmatched(match.b[0], b, a, "added")
    layers = [*match.a, *match.b]
    # A log shows as one region what the inspector shows layer by layer.
    if a.form != b.form and any(map(is_region, layers)) and any(map(is_generated, layers)):
        return None
    if len(layers) > 2:
        precisions = (narrowest(layer.precision for layer in side) for side in match)
        return ["fusion", "precision"] if _differ(*precisions) else ["fusion"]

    first, second = layers
    same_form = a.form == b.form
    tactic = _tactic_differs(first, second, same_form or "replay" not in (a.form, b.form))
    kinds: list[Kind] = []
    if first.name != second.name and nodes_differ(first, second):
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
    return kinds if kinds or tactic is not None else None


def _unmatched(layer: Layer, own: Layers, other: Layers, kind: Kind) -> list[Kind] | None:
    """Return the kind of change, but only if the other file would have listed the layer."""
    if not (other.complete and other.layers):
        return None
    if own.form != other.form:
        # A replay and an engine each list copies that the other lacks; a profile omits idle ones.
        if "replay" in (own.form, other.form) or other.form == "profile":
            return None
        # One form of file shows a compiled region whole, and another its generated layers.
        is_counterpart = is_region if is_generated(layer) else is_generated
        if (is_generated(layer) or is_region(layer)) and any(map(is_counterpart, other.layers)):
            return None
    return ["reformat" if is_reformat(layer.name) else kind]


def _differ(ours: object, theirs: object) -> bool:
    return ours is not None and theirs is not None and ours != theirs


def _tactic_differs(a: Layer, b: Layer, types_comparable: bool) -> bool | None:
    """Return whether the tactics differ, or None if the files do not show it."""
    if a.launches and b.launches:
        return a.launches != b.launches
    if a.hidden or b.hidden:
        visible = b if a.hidden else a
        if not visible.hidden and (visible.tactic or visible.kernel):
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


def _tensors_differ(a: Layer, b: Layer, attribute: str) -> bool:
    return any(
        _differ(getattr(ours, attribute), getattr(theirs, attribute))
        for our_side, their_side in ((a.inputs, b.inputs), (a.outputs, b.outputs))
        if len(our_side) == len(their_side)
        for ours, theirs in zip(our_side, their_side, strict=True)
    )


def profiled_ms(layers: list[Layer]) -> float | None:
    times = [layer.average_ms for layer in layers if layer.average_ms is not None]
    return sum(times) if times else None


def _describe(match: Match, kinds: list[Kind]) -> Change:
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
        choice.kernel = f"{len(layer.launches)} kernels"
        if different := different_launches(layer.launches, other[0].launches):
            choice.kernel = f"{len(different)} of {choice.kernel} differ, first {different[0]}"
    if layer.inputs or layer.outputs:
        inputs = ", ".join(_describe_tensor(tensor, kinds) for tensor in layer.inputs)
        outputs = ", ".join(_describe_tensor(tensor, kinds) for tensor in layer.outputs)
        choice.tensors = f"{inputs} -> {outputs}"
    if choice.builder_ms:
        _, *others = layer.candidates_ms.values()
        choice.runner_up = others[0] / choice.builder_ms - 1 if others else None
        if len(other) == 1 and kinds == ["tactic"]:
            key = next(iter(other[0].candidates_ms), f"{other[0].type} {other[0].tactic}")
            rival_ms = layer.candidates_ms.get(key)
            choice.rival = None if rival_ms is None else rival_ms / choice.builder_ms - 1
    return choice


def different_launches(ours: list[str], theirs: list[str]) -> list[str]:
    """Return a region's kernels that the other build does not launch at the same position."""
    return [launch for launch, other in zip_longest(ours, theirs[: len(ours)]) if launch != other]


def _describe_tensor(tensor: Tensor, kinds: list[Kind]) -> str:
    shape = tensor.shape if "shape" in kinds else None
    return " ".join(filter(None, (tensor.dtype, shape, tensor.layout and f"({tensor.layout})")))


def profiled_pair(change: Change) -> Pair:
    """Return the time in A and in B. It is 0 where a build has no such layer."""
    a_ms, b_ms = (choice.average_ms or 0 if choice else 0 for choice in (change.a, change.b))
    return a_ms, b_ms


def is_beyond_noise(pair: Pair, unchanged: Iterable[Pair]) -> bool:
    """Return whether a time changed twice as much as that of each unchanged layer, which is noise.

    It may do so in milliseconds or in proportion: noise is large in milliseconds for a slow layer,
    and in proportion for a fast one.
    """
    a_ms, b_ms = pair
    change_ms, time_ms = abs(b_ms - a_ms), max(a_ms, b_ms)
    references = list(filter(all, unchanged))
    if len(references) < _MIN_UNCHANGED and change_ms <= _SHARE_WITHOUT_REFERENCE * time_ms:
        return False
    noises_ms = (abs(b - a) * min(1, time_ms / max(a, b)) for a, b in references)
    return change_ms > 0 and change_ms >= _NOISE_FACTOR * max(noises_ms, default=0)
