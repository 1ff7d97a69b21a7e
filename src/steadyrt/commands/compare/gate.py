"""Decides whether a slowdown is ruled out, and whether the outputs are accurate enough."""

import math
from collections.abc import Iterator, Sequence

from steadyrt.analysis.run_findings import samples_not_timed
from steadyrt.analysis.sampling.run_means import measured_runs
from steadyrt.commands.compare.findings import allowance_remedy
from steadyrt.formats.damage import DAMAGE_FINDINGS
from steadyrt.records.comparison import Comparison, Contrast, Gate, Side
from steadyrt.records.finding import Finding
from steadyrt.search.accuracy import accepting_flags

_GAPS = {
    "failed-runs": "some runs of {} failed or did not finish",
    "uncounted-files": "some files or rows of {} could not be counted",
    "non-finite-outputs": "the outputs of {} contain NaN or infinity",
    "untimed-samples": "some input samples of {} were not timed",
    "gpu-not-used": "{} ran on the CPU, though the machine has a GPU",
}


def judge_gate(
    record: Comparison, limit: float | None, accuracy_limits: str
) -> tuple[Gate | None, list[Finding]]:
    """Return the gate, and the reasons why it did not pass. A failure outweighs a doubt."""
    if limit is None and not accuracy_limits:
        return None, []
    reasons = list(_judge_accuracy(record)) if accuracy_limits else []
    if limit is not None:
        reasons += filter(None, [_judge_speed(record, limit)])
    elif not all(contrast.comparable for contrast in record.contrasts):
        reasons.append(Finding("gate-undecided", "error", "The times cannot be compared.", ""))
    elif record.stop and record.stop.is_unfinished:
        reasons.append(Finding("gate-undecided", "error", "The measurement did not finish.", ""))
    reasons.sort(key=lambda reason: reason.id != "gate-failed")
    passed = {"gate-failed": False, "gate-undecided": None}[reasons[0].id] if reasons else True
    return Gate(limit, passed, accuracy_limits), reasons


def _judge_accuracy(record: Comparison) -> Iterator[Finding]:
    for side in record.sides:
        if not (accuracy := side.accuracy) or accuracy.passed:
            continue
        message, remedy = f"{side.label}: {accuracy.reason}", ""
        if accuracy.size == "unknown":
            flags = accepting_flags(accuracy.differences, accuracy.cosine)
            remedy = f"These errors pass with {' or '.join(flags)}." if flags else ""
        if accuracy.passed is None:
            yield Finding("gate-undecided", "error", message, remedy)
        else:
            yield Finding("gate-failed", "error", message, remedy)


def _judge_speed(record: Comparison, limit: float) -> Finding | None:
    """Return why a slowdown is not ruled out. That needs complete data from comparable sides."""
    shown = f"{limit * 100:g}%"
    comparable = [contrast for contrast in record.contrasts if contrast.comparable]
    # A side fails if it is slower beyond doubt, and its estimate is over the limit.
    if slower := [c for c in comparable if (c.ratio.low or 0) > 1 and c.ratio.value > 1 + limit]:
        listed = " and ".join(f"{c.label} is {c.ratio.value - 1:.1%} slower" for c in slower)
        message = f"{listed}{scope_words(slower)}, over the limit of {shown}."
        if any(contrast.items_ratio for contrast in slower):
            message += " The limit is on the time of a query, whatever its batch size."
        return Finding("gate-failed", "error", message, "")

    found = ((name, side.label) for side in record.sides for name in _gaps(side))
    if gaps := [(name, label) for name, label in found if name not in record.allowed]:
        why = " and ".join(_GAPS[name].format(label) for name, label in gaps)
        names = ",".join(dict.fromkeys(name for name, _ in gaps))
        remedy = f"Correct that, or pass --allow {names} to judge by the remaining data."
        if any(name == "failed-runs" and label != "A" for name, label in gaps):
            message = f"{why[0].upper()}{why[1:]}."
            return Finding("gate-failed", "error", message, remedy)
    elif len(comparable) < len(record.contrasts):
        which = "a side" if all(side.live for side in record.sides) else "a saved side"
        why, remedy = f"{which} was measured under other conditions, which may hide a slowdown", ""
    elif record.stop and record.stop.is_unfinished:
        why, remedy = "the measurement did not finish", "Run it again."
    elif any((contrast.ratio.high or math.inf) > 1 + limit for contrast in comparable):
        why = f"a slowdown of over {shown} was neither shown nor ruled out"
        remedy = " ".join(dict.fromkeys(filter(None, map(_remedy, comparable))))
    else:
        return None
    message = f"{why[0].upper()}{why[1:]}."
    return Finding("gate-undecided", "error", message, remedy)


def scope_words(contrasts: Sequence[Contrast]) -> str:
    """Return the words that limit a claim to these runs or builds, if it needs them."""
    scopes = {contrast.scope for contrast in contrasts}
    return next((f" in these {scope}" for scope in ("runs", "builds") if scope in scopes), "")


def _remedy(contrast: Contrast) -> str:
    if not contrast.allowance:
        return "Measure more."
    # An inconclusive contrast has a finding of its own with this remedy.
    return "" if contrast.verdict == "inconclusive" else allowance_remedy(contrast.allowance)


def _gaps(side: Side) -> Iterator[str]:
    """Yield the name of each way in which the side's data is incomplete or invalid."""
    yield from side.gaps
    programs = (one.build for one in side.builds if one.build and one.build.is_program)
    if any(found.id in DAMAGE_FINDINGS for build in programs for found in build.findings):
        yield "uncounted-files"
    runs = measured_runs(side.builds)
    if any(run.non_finite_outputs for run in runs):
        yield "non-finite-outputs"
    if (build := side.builds[0].build) and samples_not_timed(runs, build.inputs):
        yield "untimed-samples"
    # A passing test shows no warning, so nobody would learn that the GPU is never tested.
    findings = build.findings if build and side.live else []
    if any(one.id == "gpu-not-used" and one.severity == "warning" for one in findings):
        yield "gpu-not-used"
