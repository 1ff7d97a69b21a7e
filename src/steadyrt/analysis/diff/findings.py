"""Findings on the differences between two builds."""

import math

from msgspec import structs

from steadyrt.records.diff import Change, Diff
from steadyrt.records.finding import Finding, Severity
from steadyrt.records.layers import Layers

NEAR_TIE = 0.05
_DETAILED = "Build with --profilingVerbosity=detailed and save --exportLayerInfo=FILE"


def closest_margin(change: Change) -> float:
    """Return how much slower the alternative tactic was timed, in the build where it came closest.

    The alternative is the other build's tactic, or for an unchanged layer the runner-up.
    """
    margins = (c.rival if change.kinds else c.runner_up for c in (change.a, change.b) if c)
    return min((margin for margin in margins if margin is not None), default=math.inf)


def diff_findings(record: Diff, a: Layers, b: Layers) -> list[Finding | None]:
    conditions = not_comparable(record, version=(a.version, b.version), GPU=(a.device, b.device))
    return [*_cannot_tell(record, a, b), conditions, _near_ties(record)]


def _cannot_tell(record: Diff, a: Layers, b: Layers) -> list[Finding]:
    """Warn if a file lacks the tactics of some layers."""
    if record.identical:
        return []
    findings = []
    for build in (a, b) if a.source != b.source else (a,):
        hidden = any(layer.has_unknown_kernels for layer in build.layers)
        if not build.layers and build.form == "engine":
            continue
        if not build.layers:
            message, remedy = "No layers are listed.", f"{_DETAILED}, or save a --verbose log."
        elif not build.detailed:
            message, remedy = "Only the layers' names are listed.", f"{_DETAILED}."
        elif hidden and record.unknown:
            message = "The kernels that TensorRT's compiler chose are not listed."
            remedy = f"{_DETAILED}: recent versions list those kernels."
            if build.form == "inspector":
                remedy = "Compare the outputs, or the kernels in an Nsight Systems trace."
        else:
            continue
        severity: Severity = "warning" if record.identical is None else "info"
        findings.append(Finding("cannot-tell", severity, message, remedy, build.source))
    if len(findings) == 2 and findings[0].message == findings[1].message:
        findings = [structs.replace(findings[0], source="A and B")]
    if record.unknown and not findings and a.layers and b.layers and a.complete and b.complete:
        message = f"For {record.unknown} layers, the files give no tactics that can be compared."
        remedy = "Pass two files of one kind." if a.form != b.form else "Compare --verbose logs."
        findings.append(Finding("cannot-tell", "warning", message, remedy))
    return findings


def _near_ties(record: Diff) -> Finding | None:
    """Note if tactics changed between candidates whose times were within 5%."""
    margins = list(filter(math.isfinite, map(closest_margin, record.changed)))
    if not (close := sum(margin <= NEAR_TIE for margin in margins)):
        return None
    message = f"In {close} of the {len(margins)} changes of tactic that both logs timed, the two "
    message += f"were within {NEAR_TIE:.0%}. Noise in the builder's timing decides such ties."
    remedy = "steadyrt lock repeats one build's choices and verifies them. A timing cache alone "
    remedy += "can be rejected, or lack entries."
    return Finding("near-ties", "info", message, remedy)


def not_comparable(record: Diff, **conditions: tuple[object, ...]) -> Finding | None:
    """Warn if the shapes, most of the layers or one of the `conditions` of A and B differ."""
    reasons = [f"{name} ({a} and {b})" for name, (a, b) in conditions.items() if a and b and a != b]
    if any("shape" in change.kinds for change in record.changed):
        reasons.append("their tensors' shapes")
    unmatched = sum(change.kinds in (["added"], ["removed"]) for change in record.changed)
    if unmatched > (record.a.layers + record.b.layers) / 2:
        parts = "nodes' names" if record.nodes else "layers"
        reasons.append(f"most of their {parts}, so they may be of different models")
    if not reasons:
        return None
    subject = "The profiles" if record.nodes else "This is more than a rebuild. The builds"
    message = f"{subject} differ in {'; '.join(reasons)}."
    remedy = f"That alone can change the {'times' if record.nodes else 'tactics'}."
    return Finding("not-comparable", "warning", message, remedy)
