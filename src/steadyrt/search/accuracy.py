"""The accuracy gate: are a candidate's outputs close enough to the reference's?"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from steadyrt.analysis import output_checks
from steadyrt.analysis.output_checks import difference_size
from steadyrt.records.columns import Tensors
from steadyrt.records.determinism import Difference, Size, Tolerance
from steadyrt.stats.differences import differences, lowest_cosine, worst

_WITHOUT_LIMIT = {
    "large": "Its outputs differ from the reference by more than rounding can explain.",
    "discrete": "Its integer or Boolean outputs, such as labels, differ from the reference's.",
    "unknown": "It is quantised, so you have to give a limit for its error.",
}


class Accuracy(NamedTuple):
    differences: list[Difference]
    size: Size | None
    cosine: float | None
    top1_agreement: float | None
    rejection: str | None
    """Why the errors are too large, if they are."""


def without_finite_values(outputs: list[Tensors]) -> list[str]:
    """Return the outputs that contain only NaN or infinity, in every query."""
    blank = output_checks.without_values(outputs)
    return [name for name in outputs[0] if blank.get(name) == output_checks.NON_FINITE]


def judge_accuracy(
    pairs: Sequence[tuple[Tensors, Tensors]],
    precision: str,
    tolerance: Tolerance | None,
    min_cosine: float | None,
) -> Accuracy:
    """Compare each query's expected and found outputs. With no limit, only rounding is allowed."""
    found = worst(one for pair in pairs for one in differences(*pair, tolerance))
    by_output = ((n, lowest_cosine(theirs[n], ours[n])) for theirs, ours in pairs for n in ours)
    cosines = [(name, cosine) for name, cosine in by_output if cosine is not None]
    cosine = min((cosine for _, cosine in cosines), default=None)
    if min_cosine and cosine is not None and cosine < min_cosine:
        reason = f"Its outputs' cosine similarity is under --min-cosine {min_cosine:g}."
    elif tolerance:
        beyond = any(one.beyond_tolerance for one in found)
        reason = "Its outputs are beyond the tolerance." if beyond else ""
    else:
        covered = {name for name, _ in cosines} if min_cosine else set()
        unlimited = [one for one in found if one.output not in covered or _is_unbounded(one)]
        reason = _WITHOUT_LIMIT.get(difference_size(unlimited, [precision]) or "", "")
    changed = [one.top1_share for one in found if one.top1_share is not None]
    agreement = 1 - max(changed) if changed else None
    return Accuracy(found, difference_size(found, [precision]), cosine, agreement, reason or None)


def _is_unbounded(difference: Difference) -> bool:
    """Return whether no limit can accept it: a shape or a Boolean differs, or a value is NaN."""
    return bool(difference.shapes or difference.non_finite or difference.max_abs is None)


def accepting_flags(found: Sequence[Difference], cosine: float | None) -> list[str]:
    """Return flags that would each accept these errors. There may be none."""
    if any(map(_is_unbounded, found)):
        return []
    error = max(one.max_abs or 0 for one in found)
    step = 10.0 ** (math.floor(math.log10(error)) - 1) if error else 1
    flags = [f"--atol {(math.floor(error / step) + 1) * step:.3g}"]
    if cosine and cosine >= 0.01 and all("float" in d.dtype for d in found):
        flags.insert(0, f"--min-cosine {_cosine_text(cosine)}")
    return flags


def _cosine_text(cosine: float) -> str:
    """Round down, to one digit past the leading nines."""
    digits = 6 if cosine >= 1 else min(max(2, math.ceil(-math.log10(1 - cosine)) + 1), 6)
    return f"{math.floor(cosine * 10**digits) / 10**digits:.{digits}f}"


def describe_similarity(cosine: float | None, top1_agreement: float | None) -> str:
    parts = []
    if cosine is not None:
        parts.append(f"lowest cosine similarity {_cosine_text(cosine)}")
    if top1_agreement is not None:
        parts.append(f"top-1 agreement {math.floor(top1_agreement * 1000) / 10:g}%")
    return ", ".join(parts)
