"""Compares two builds layer by layer, and ranks the changes."""

from collections.abc import Sequence
from typing import Literal

from steadyrt.analysis.diff.findings import NEAR_TIE, closest_margin, diff_findings
from steadyrt.analysis.diff.layer_changes import (
    compare,
    describe,
    is_beyond_noise,
    profiled_ms,
    profiled_pair,
)
from steadyrt.analysis.diff.layer_matching import match_layers
from steadyrt.analysis.diff.layer_names import is_reformat
from steadyrt.formats.builds.vocabulary import count_precisions
from steadyrt.records.diff import Change, Diff, Side
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.layers import Layers
from steadyrt.records.size import Size


def diff_builds(a: Layers, b: Layers, findings: Sequence[Finding] = ()) -> Diff:
    changed, unchanged, unknown = [], [], 0
    same_build = a.identity is not None and a.identity == b.identity
    for match in match_layers(a.layers, b.layers):
        kinds = compare(match, a, b)
        if kinds:
            changed.append(describe(match, kinds))
        elif kinds is None and not same_build:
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
