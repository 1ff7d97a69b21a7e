"""The accuracy gate: are a candidate's outputs close enough to the reference's?"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from steadyrt.analysis import output_checks
from steadyrt.analysis.output_checks import difference_size
from steadyrt.records.columns import Tensors
from steadyrt.records.determinism import Difference, Tolerance
from steadyrt.records.locking import Candidate
from steadyrt.stats.differences import differences, lowest_cosine, worst

_WITHOUT_LIMIT = {
    "large": "Its outputs differ from the reference by more than rounding can explain.",
    "discrete": "Its integer or Boolean outputs, such as labels, differ from the reference's.",
    "unknown": "It is quantised, so you have to give a limit for its error.",
}


class Limits(NamedTuple):
    """The user's limits. All given limits apply. With none, only rounding errors are allowed."""

    tolerance: Tolerance | None = None
    min_cosine: float | None = None


def without_finite_values(outputs: list[Tensors]) -> list[str]:
    """Return the outputs that contain only NaN or infinity, in every query."""
    blank = output_checks.without_values(outputs)
    return [name for name in outputs[0] if blank.get(name) == output_checks.NON_FINITE]


def judge_accuracy(
    candidate: Candidate, pairs: Sequence[tuple[Tensors, Tensors]], precision: str, limits: Limits
) -> str | None:
    """Note the candidate's errors in it, and return the reason for rejecting it, if any.

    `pairs` has each query's expected and found outputs, under the same names.
    """
    found = worst(one for pair in pairs for one in differences(*pair, limits.tolerance))
    by_output = ((n, lowest_cosine(theirs[n], ours[n])) for theirs, ours in pairs for n in ours)
    cosines = [(name, cosine) for name, cosine in by_output if cosine is not None]
    changed = [one.top1_share for one in found if one.top1_share is not None]
    candidate.differences, candidate.accuracy = found, difference_size(found, [precision])
    candidate.cosine = min((cosine for _, cosine in cosines), default=None)
    candidate.top1_agreement = 1 - max(changed) if changed else None

    if limits.min_cosine and candidate.cosine is not None and candidate.cosine < limits.min_cosine:
        return f"Its outputs' cosine similarity is under --min-cosine {limits.min_cosine:g}."
    if limits.tolerance:
        beyond = any(one.beyond_tolerance for one in found)
        return "Its outputs are beyond the tolerance." if beyond else None
    if limits.min_cosine:
        covered = {name for name, _ in cosines}
        found = [one for one in found if one.output not in covered or _is_unbounded(one)]
    return _WITHOUT_LIMIT.get(difference_size(found, [precision]) or "")


def _is_unbounded(difference: Difference) -> bool:
    """Return whether no limit accepts it: another shape or Boolean, or NaN for a number."""
    return bool(difference.shapes or difference.non_finite or difference.max_abs is None)


def accepting_flags(candidate: Candidate) -> list[str]:
    """Return flags that would each accept the candidate's error. There may be none."""
    found = candidate.differences
    if any(map(_is_unbounded, found)):
        return []
    error = max(one.max_abs or 0 for one in found)
    step = 10.0 ** (math.floor(math.log10(error)) - 1) if error else 1
    flags = [f"--atol {(math.floor(error / step) + 1) * step:.3g}"]
    if candidate.cosine and candidate.cosine >= 0.01 and all("float" in d.dtype for d in found):
        flags.insert(0, f"--min-cosine {cosine_text(candidate.cosine)}")
    return flags


def cosine_text(cosine: float) -> str:
    """Round down, to one digit past the leading nines."""
    digits = 6 if cosine >= 1 else min(max(2, math.ceil(-math.log10(1 - cosine)) + 1), 6)
    return f"{math.floor(cosine * 10**digits) / 10**digits:.{digits}f}"


def describe_similarity(candidate: Candidate) -> str:
    parts = []
    if candidate.cosine is not None:
        parts.append(f"lowest cosine similarity {cosine_text(candidate.cosine)}")
    if candidate.top1_agreement is not None:
        parts.append(f"top-1 agreement {math.floor(candidate.top1_agreement * 1000) / 10:g}%")
    return ", ".join(parts)
