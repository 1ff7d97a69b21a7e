"""Whether a slowdown is ruled out. Only whole evidence, from like sides, passes."""

import math
from collections.abc import Iterator, Sequence
from statistics import median

from steadyrt.analysis.run_rules import samples_not_timed
from steadyrt.analysis.sampling.levels import runs_of
from steadyrt.commands.compare.undecided import without_allowance
from steadyrt.records.comparison import Comparison, Contrast, Difference, Gate, Side
from steadyrt.records.figures import Estimate
from steadyrt.records.finding import Finding

# No process is this much slower than its like. Such a file holds something else.
FAR_FACTOR = 10
_GAPS = {
    "failed-runs": "some runs of {} failed or did not finish",
    "uncounted-files": "some files or rows of {} could not be counted",
    "non-finite-outputs": "the outputs of {} hold NaN or infinity",
    "untimed-samples": "some input samples of {} were not timed",
    "gpu-not-used": "{} ran on the CPU, though the machine has a GPU",
}


def far_runs(sides: list[Side]) -> Iterator[Difference]:
    """One such run can move a side's mean to any value."""
    for side in sides:
        runs = runs_of(side.builds)
        usual_ms = median(run.mean_ms for run in runs)
        far = max(runs, key=lambda run: abs(math.log(run.mean_ms / usual_ms)))
        if far.read and not 1 / FAR_FACTOR < far.mean_ms / usual_ms < FAR_FACTOR:
            text = (
                f"what {side.label}'s files hold ({far.mean_ms:.4g} ms in {far.source}, "
                f"{usual_ms:.4g} ms in a usual one)"
            )
            for other in sides[1:] if side is sides[0] else [side]:
                yield Difference(other.label, "outlying-runs", text)


def judge_gate(record: Comparison, limit: float) -> tuple[Gate, Finding | None]:
    """Return the gate, and the reason why it did not pass."""
    shown = f"{limit * 100:g}%"
    comparable = [contrast for contrast in record.contrasts if contrast.comparable]
    if slower := [contrast for contrast in comparable if _fails(contrast.ratio, limit)]:
        listed = " and ".join(f"{c.label} is {c.ratio.value - 1:.1%} slower" for c in slower)
        message = f"{listed}{narrowed(slower)}, over the limit of {shown}."
        return Gate(limit, False), Finding("gate-failed", "error", message, "")

    gaps = [(name, side.label) for side in record.sides for name in _gaps(side)]
    gaps = [(name, label) for name, label in gaps if name not in record.allowed]
    if gaps:
        why = " and ".join(_GAPS[name].format(label) for name, label in gaps)
        names = ",".join(dict.fromkeys(name for name, _ in gaps))
        remedy = f"Correct that, or pass --allow {names} to judge by the rest."
        if any(name == "failed-runs" and label != "A" for name, label in gaps):
            message = f"{why[0].upper()}{why[1:]}."
            return Gate(limit, False), Finding("gate-failed", "error", message, remedy)
    elif len(comparable) < len(record.contrasts):
        which = "a side" if all(side.live for side in record.sides) else "a saved side"
        why, remedy = f"{which} was measured under other conditions, which may hide a slowdown", ""
    elif record.stop and record.stop.reason in ("interrupted", "failed"):
        why, remedy = "the measurement did not end", "Run it again."
    elif any((contrast.ratio.high or math.inf) > 1 + limit for contrast in comparable):
        why = f"a slowdown of over {shown} was neither shown nor ruled out"
        remedy = " ".join(dict.fromkeys(filter(None, map(_to_decide, comparable))))
    else:
        return Gate(limit, True), None
    message = f"{why[0].upper()}{why[1:]}."
    return Gate(limit, None), Finding("gate-undecided", "error", message, remedy)


def narrowed(contrasts: Sequence[Contrast]) -> str:
    """Return the words that limit a claim which is not about the models."""
    scopes = {contrast.scope for contrast in contrasts}
    return next((f" in these {scope}" for scope in ("runs", "builds") if scope in scopes), "")


def _fails(ratio: Estimate, limit: float) -> bool:
    """It is slower beyond doubt, and by the best estimate over the limit."""
    return (ratio.low or 0) > 1 and ratio.value > 1 + limit


def _to_decide(contrast: Contrast) -> str:
    if not contrast.allowance:
        return "Measure more."
    # An inconclusive contrast has a finding of its own with this remedy.
    return "" if contrast.verdict == "inconclusive" else without_allowance(contrast.allowance)


def _gaps(side: Side) -> list[str]:
    gaps: list[str] = [*side.gaps]
    runs = [run.measured for run in runs_of(side.builds) if run.measured]
    if any(run.non_finite_outputs for run in runs):
        gaps.append("non-finite-outputs")
    if (build := side.builds[0].build) and samples_not_timed(runs, build.inputs):
        gaps.append("untimed-samples")
    # A passing test shows no warning, so nobody would learn that the GPU is never tested.
    found = build.findings if build and side.live else []
    if any(one.id == "gpu-not-used" and one.severity == "warning" for one in found):
        gaps.append("gpu-not-used")
    return gaps
