"""Two builds side by side."""

from collections.abc import Sequence
from typing import Literal

from steadyrt.analysis.diff import diff_rules
from steadyrt.analysis.diff.layer_changes import compare, describe, profiled_ms
from steadyrt.analysis.diff.layer_matching import match_layers
from steadyrt.analysis.diff.layer_names import is_reformat
from steadyrt.analysis.diff.layer_noise import is_beyond_noise, profiled_pair
from steadyrt.formats.builds.vocabulary import count_precisions
from steadyrt.records.diff import Change, Diff, Side
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.layers import Layers
from steadyrt.records.size import Size


def diff_builds(a: Layers, b: Layers, findings: Sequence[Finding] = ()) -> Diff:
    changed, unchanged = [], []
    unknown = 0
    same_build = a.identity is not None and a.identity == b.identity
    for match in match_layers(a.layers, b.layers):
        kinds, known = compare(match, a, b)
        if kinds:
            changed.append(describe(match, kinds))
        elif not (known or same_build):
            unknown += 1
        else:
            unchanged.append(describe(match, []))

    certain = same_build or bool(unchanged and not unknown and a.complete and b.complete)
    record = Diff(
        identical=False if changed else certain or None,
        a=_side(a),
        b=_side(b),
        changed=changed,
        unchanged=len(unchanged),
        unknown=unknown,
        also_compared=_also_compared(a, b),
        near_ties=list(filter(diff_rules.is_near_tie, unchanged)),
    )
    record.ranked_by = _rank(record, unchanged)
    record.findings = by_severity([*findings, *diff_rules.apply(record, a, b)])
    return record


def _side(build: Layers) -> Side:
    copies = (layer for layer in build.layers if layer.type != "NoOp")
    return Side(
        source=build.source,
        layers=len(build.layers),
        reformats=sum(is_reformat(layer.name) for layer in copies),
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
    if a.form == b.form != "log" and _has_layouts(a) and _has_layouts(b):
        compared.append("formats")
    return compared


def _has_layouts(build: Layers) -> bool:
    return any(tensor.layout for layer in build.layers for tensor in layer.inputs)


def _rank(record: Diff, unchanged: Sequence[Change]) -> Literal["profile", "builder"] | None:
    """Sorts the changes by the time that each adds; without two profiles, by the time it takes."""
    profiles = sum(side.profile_ms is not None for side in (record.a, record.b))
    if not profiles:
        # Each builder timed its own tactic as the faster, so their difference shows nothing.
        record.changed.sort(key=lambda change: -_builder_ms(change))
        return "builder" if any(map(_builder_ms, record.changed)) else None
    if profiles == 2:
        for change in record.changed:
            if is_beyond_noise(profiled_pair(change), map(profiled_pair, unchanged)):
                a_ms, b_ms = profiled_pair(change)
                change.delta_ms = b_ms - a_ms
    record.changed.sort(key=lambda one: (-abs(one.delta_ms or 0), -sum(profiled_pair(one))))
    return "profile" if record.changed else None


def _builder_ms(change: Change) -> float:
    return max(choice.builder_ms or 0 for choice in (change.a, change.b) if choice)
