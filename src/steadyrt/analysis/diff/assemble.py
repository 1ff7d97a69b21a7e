"""Two builds side by side."""

from collections.abc import Sequence
from typing import Literal

from steadyrt.analysis.diff import diff_rules
from steadyrt.analysis.diff.layer_changes import compare, describe, profiled_ms
from steadyrt.analysis.diff.layer_matching import match_layers
from steadyrt.analysis.diff.layer_names import is_reformat
from steadyrt.formats.builds.vocabulary import count_precisions
from steadyrt.records.diff import Change, Diff, Side
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.layers import Layers


def diff_builds(a: Layers, b: Layers, findings: Sequence[Finding] = ()) -> Diff:
    changed, near_ties = [], []
    unchanged = unknown = 0
    same_build = a.identity is not None and a.identity == b.identity
    for match in match_layers(a.layers, b.layers):
        kinds, known = compare(match, a, b)
        if kinds:
            changed.append(describe(match, kinds))
        elif not (known or same_build):
            unknown += 1
        else:
            unchanged += 1
            if diff_rules.is_near_tie(same := describe(match, [])):
                near_ties.append(same)

    certain = same_build or bool(unchanged and not unknown and a.complete and b.complete)
    record = Diff(
        identical=False if changed else certain or None,
        a=_side(a),
        b=_side(b),
        changed=changed,
        unchanged=unchanged,
        unknown=unknown,
        near_ties=near_ties,
    )
    record.ranked_by = _rank(record)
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
    )


def _rank(record: Diff) -> Literal["profile", "builder"] | None:
    """Sorts the changes by the time that each explains; with one profile, by the time it takes."""
    profiles = sum(side.profile_ms is not None for side in (record.a, record.b))

    def profiled_ms(change: Change) -> list[float]:
        return [choice.average_ms or 0 if choice else 0 for choice in (change.a, change.b)]

    if profiles == 1:
        record.changed.sort(key=lambda change: -sum(profiled_ms(change)))
        return "profile"
    for change in record.changed:
        if profiles:
            ours, theirs = profiled_ms(change)
            change.delta_ms = theirs - ours
        elif change.a and change.b and change.a.builder_ms and change.b.builder_ms:
            change.delta_ms = change.b.builder_ms - change.a.builder_ms
    record.changed.sort(key=lambda change: -abs(change.delta_ms or 0))
    if all(change.delta_ms is None for change in record.changed):
        return None
    return "profile" if profiles else "builder"
