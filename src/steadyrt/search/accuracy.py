"""The accuracy gate: are a candidate's outputs close enough to the reference's?"""

import math
from collections.abc import Callable, Sequence

from msgspec import structs

from steadyrt.analysis import output_checks
from steadyrt.analysis.grouping import group_by
from steadyrt.analysis.output_checks import difference_size
from steadyrt.backends.protocol import read_samples
from steadyrt.interface.option_groups import AccuracyLimits, AccuracyOptions
from steadyrt.records.accuracy import Accuracy
from steadyrt.records.columns import Tensors
from steadyrt.records.determinism import Difference, Tolerance
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.outputs import BuildOutputs
from steadyrt.runner.reference import ReferenceOutputs, run_reference
from steadyrt.search.score import mean_score
from steadyrt.stats.differences import differences, digests, lowest_cosine, top_k_agreement, worst

Pairs = list[tuple[Tensors, Tensors]]
"""For each query, the expected outputs and then the found ones."""
_WITHOUT_LIMIT = {
    "large": "Its outputs differ from the reference by more than rounding can explain.",
    "discrete": "Its integer or Boolean outputs, such as labels, differ from the reference's.",
    "unknown": "It is quantised, so you have to give a limit for its error.",
}


class AccuracyGate:
    """Judges builds against one reference, which runs once for each set of input values."""

    def __init__(self, options: AccuracyOptions, limits: AccuracyLimits) -> None:
        self._tolerance, self._limits = options.tolerance, limits
        self._expected: dict[str, ReferenceOutputs] = {}

    @property
    def reference_name(self) -> str | None:
        """None until the reference has run."""
        return next((one.name for one in self._expected.values()), None)

    def expected(
        self,
        built: BuiltModel,
        samples: list[Tensors],
        reference: str | bool,
        status: Callable[[str], None],
    ) -> ReferenceOutputs:
        if (key := repr(list(map(digests, samples)))) not in self._expected:
            self._expected[key] = run_reference(built.request, samples, reference, status)
        return self._expected[key]

    def check(
        self,
        built: BuiltModel,
        found: BuildOutputs,
        reference: str | bool,
        status: Callable[[str], None],
        path_of: Callable[[str], str],
        more: Sequence[tuple[Tensors, Tensors]] = (),
    ) -> Accuracy:
        """`path_of` gives the score's file on this machine. `more` has samples with outputs."""
        limits = self._limits
        limits = structs.replace(limits, score=limits.score and path_of(limits.score))
        samples = [*read_samples(built.result.task), *(sample for sample, _ in more)]
        found = found._replace(outputs=[*found.outputs, *(outputs for _, outputs in more)])
        expected = self.expected(built, samples, reference, status)
        record = judge_accuracy(expected, found, self._tolerance, limits)
        is_generated = not any(one.values_sha256 for one in built.build.inputs)
        if record.passed and limits.min_agreement and is_generated and is_lossy(record):
            record.passed = None
            record.reason = "One generated sample cannot show a share of agreement. Pass --inputs."
        return record


def is_lossy(record: Accuracy) -> bool:
    """Return whether the outputs differ from the reference's by more than rounding."""
    return record.size not in (None, "rounding")


def only_non_finite(outputs: list[Tensors]) -> str | None:
    """Return a reason to reject the outputs, if one has only NaN or infinity in every query."""
    blank = output_checks.without_values(outputs)
    names = [name for name in outputs[0] if blank.get(name) == output_checks.NON_FINITE]
    return f"Every value of {', '.join(names)} is NaN or infinite." if names else None


def judge_accuracy(
    expected: ReferenceOutputs,
    found: BuildOutputs,
    tolerance: Tolerance | None,
    limits: AccuracyLimits,
) -> Accuracy:
    """Compare each query's outputs. An output to which no limit applies may only be rounded."""
    record, (pairs, paired) = Accuracy(reference=expected.name), expected.pair(found.outputs)
    if reason := paired.reason or (
        None if all(found.outputs) else "no output of the build can be read"
    ):
        record.reason = f"Accuracy cannot be checked against {expected.name}: {reason.rstrip('.')}."
        return record
    compared = {paired.paired.get(name, name) for name in found.outputs[0]}
    record.lacks = [name for name in expected.outputs[0] if name not in compared]
    record.differences = worst(one for pair in pairs for one in differences(*pair, tolerance))
    record.size = difference_size(record.differences, [found.precision])
    cosines, agreements = _lowest_cosines(pairs), _agreements(pairs, limits.top_k)
    record.cosine, record.top_k = min(cosines.values(), default=None), limits.top_k
    record.agreement = min(agreements.values(), default=None)
    score = mean_score(limits.score, pairs) if limits.score else math.nan
    record.score = None if math.isnan(score) else score

    covered = {
        *(cosines if limits.min_cosine else ()),
        *(agreements if limits.min_agreement else ()),
    }
    if tolerance:
        covered = set(pairs[0][1])
    rest = [
        one
        for one in record.differences
        if limits.within_rounding or one.output not in covered or _is_unbounded(one)
    ]
    if limits.min_score is not None and not limits.within_rounding:
        rest = []  # The user's function sees every output, also one of another shape.
    size = difference_size(rest, [found.precision])
    record.reason = _broken_limit(record, limits) or _WITHOUT_LIMIT.get(size or "")
    record.passed = not record.reason
    if record.reason == _WITHOUT_LIMIT["unknown"] and not limits.within_rounding:
        record.passed = None
    if record.reason and (limits.min_cosine or limits.min_agreement) and not covered:
        record.reason += " The given limit applies only to rows of several floating-point values."
    if reason := only_non_finite(found.outputs):
        record.passed, record.reason = False, reason
    return record


def _lowest_cosines(pairs: Pairs) -> dict[str, float]:
    found: dict[str, float] = {}
    for theirs, ours in pairs:
        for name in ours:
            if (cosine := lowest_cosine(theirs[name], ours[name])) is not None:
                found[name] = min(cosine, found.get(name, 1))
    return found


def _agreements(pairs: Pairs, k: int) -> dict[str, float]:
    """Return each output's top-k agreement, over the rows of all samples."""
    each = ((n, top_k_agreement(theirs[n], ours[n], k)) for theirs, ours in pairs for n in ours)
    by_name = group_by(((name, *one) for name, one in each if one), lambda one: one[0])
    return {
        name: sum(share * rows for _, share, rows in own) / sum(rows for *_, rows in own)
        for name, own in by_name.items()
    }


def _broken_limit(record: Accuracy, limits: AccuracyLimits) -> str | None:
    if limits.min_cosine and record.cosine is not None and record.cosine < limits.min_cosine:
        return f"Its outputs' cosine similarity is under --min-cosine {limits.min_cosine:g}."
    # The mean of equal shares can be rounded to just under the limit.
    if (
        limits.min_agreement
        and record.agreement is not None
        and record.agreement + 1e-12 < limits.min_agreement
    ):
        return (
            f"Its top-{record.top_k} agreement is under --min-agreement {limits.min_agreement:g}."
        )
    if limits.min_score is not None and (record.score is None or record.score < limits.min_score):
        what = "is not a number, with" if record.score is None else "is under"
        return f"Its score {what} --min-score {limits.min_score:g}."
    if any(one.beyond_tolerance for one in record.differences):
        return "Its outputs are beyond the tolerance."
    return None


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
        flags.insert(0, f"--min-cosine {cosine_text(cosine)}")
    return flags


def cosine_text(cosine: float) -> str:
    """Round down, to one digit past the leading nines."""
    digits = 6 if cosine >= 1 else min(max(2, math.ceil(-math.log10(1 - cosine)) + 1), 6)
    return f"{math.floor(cosine * 10**digits) / 10**digits:.{digits}f}"


def describe_similarity(
    cosine: float | None, agreement: float | None, top_k: int = 1, score: float | None = None
) -> str:
    parts = []
    if cosine is not None:
        parts.append(f"lowest cosine similarity {cosine_text(cosine)}")
    if agreement is not None:
        parts.append(f"top-{top_k} agreement {agreement_text(agreement)}")
    if score is not None:
        parts.append(f"score {score:.4g}")
    return ", ".join(parts)


def agreement_text(agreement: float) -> str:
    """Round down, so that only a full agreement reads 100%."""
    return f"{math.floor(agreement * 1000 + 1e-9) / 10:g}%"
