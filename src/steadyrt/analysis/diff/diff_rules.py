"""Findings on two builds. Each rule's docstring is its condition."""

from msgspec import structs

from steadyrt.records.diff import Change, Diff
from steadyrt.records.finding import Finding, Severity
from steadyrt.records.layers import Layers

NEAR_TIE = 0.05
DETAILED = "Build with --profilingVerbosity=detailed and save --exportLayerInfo=FILE"


def is_near_tie(change: Change) -> bool:
    """In either build, the other's tactic, or else the runner-up, timed within 5%."""
    choices = filter(None, (change.a, change.b))
    margins = [choice.rival if change.kinds else choice.runner_up for choice in choices]
    return any(margin is not None and margin <= NEAR_TIE for margin in margins)


def cannot_tell(record: Diff, a: Layers, b: Layers) -> list[Finding]:
    """A file lacks the tactics of some layers."""
    if record.identical:
        return []
    findings = []
    for build in (a, b) if a.source != b.source else (a,):
        hidden = any(layer.has_unknown_kernels for layer in build.layers)
        if not build.layers and build.form == "engine":
            continue
        if not build.layers:
            message, remedy = "No layers are listed.", f"{DETAILED}, or save a --verbose log."
        elif not build.detailed:
            message, remedy = "Only the layers' names are listed.", f"{DETAILED}."
        elif hidden and record.unknown:
            message = "The kernels that TensorRT's compiler chose are not listed."
            remedy = f"{DETAILED}: recent versions list those kernels."
            if build.form == "inspector":
                remedy = "Compare the outputs, or the kernels in an Nsight Systems trace."
        else:
            continue
        severity: Severity = "warning" if record.identical is None else "info"
        findings.append(Finding("cannot-tell", severity, message, remedy, build.source))
    if len(findings) == 2 and findings[0].message == findings[1].message:
        findings = [structs.replace(findings[0], source="A and B")]
    whole = a.layers and b.layers and a.complete and b.complete
    if record.unknown and not findings and whole:
        message = f"For {record.unknown} layers, the files give no tactics that can be compared."
        remedy = "Pass two files of one kind." if a.form != b.form else "Compare --verbose logs."
        findings.append(Finding("cannot-tell", "warning", message, remedy))
    return findings


def near_ties(record: Diff) -> Finding | None:
    """Tactics changed between candidates that timed within 5%."""
    timed = [c for c in record.changed if any(s and s.rival is not None for s in (c.a, c.b))]
    if not (close := sum(map(is_near_tie, timed))):
        return None
    return Finding(
        id="near-ties",
        severity="info",
        message=f"In {close} of the {len(timed)} changes of tactic that both logs timed, the two "
        f"were within {NEAR_TIE:.0%}. Noise in the builder's timing decides such ties.",
        remedy="steadyrt lock repeats one build's choices and verifies them. A timing cache alone "
        "can be rejected, or miss.",
    )


def different_conditions(record: Diff) -> Finding | None:
    """The version, the GPU, the shapes or most of the layers differ."""
    a, b, changed = record.a, record.b, record.changed
    pairs = (("version", a.version, b.version), ("GPU", a.device, b.device))
    reasons = [f"{what} ({x} and {y})" for what, x, y in pairs if x and y and x != y]
    if any("shape" in change.kinds for change in changed):
        reasons.append("their tensors' shapes")
    alone = sum(change.kinds in (["added"], ["removed"]) for change in changed)
    if alone > (a.layers + b.layers) / 2:
        reasons.append("most of their layers, so they may be of different models")
    if not reasons:
        return None
    message = f"This is more than a rebuild. The builds differ in {'; '.join(reasons)}."
    return Finding("not-comparable", "warning", message, "Expect other tactics for that alone.")


def apply(record: Diff, a: Layers, b: Layers) -> list[Finding | None]:
    return [*cannot_tell(record, a, b), different_conditions(record), near_ties(record)]
