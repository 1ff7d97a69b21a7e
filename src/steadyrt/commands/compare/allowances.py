"""What the runs of a comparison cannot show: a machine that drifted, and the luck of one build."""

import math
from statistics import fmean, variance
from typing import Literal

from steadyrt.analysis.sampling.levels import runs_of, top_means
from steadyrt.commands.compare.question import Question
from steadyrt.records.comparison import Allowance, Order, Scope, Side
from steadyrt.records.figures import Estimate
from steadyrt.stats.intervals import t_factor
from steadyrt.stats.ratios import widened

LEAST_DRIFT = 0.03
# About the largest in docs/benchmarks.md, which is Inductor's.
DEFAULT_BUILD_SD = 0.03
MIN_BUILDS_FOR_SD = 3

Origin = Literal["model", "engine", "trtexec", "unknown"]
"""Of a side's builds, where a builder that times its kernels may have made them."""


def origin(side: Side) -> Origin | None:
    """Return None where every build is the same program."""
    sampled = side.builds[0]
    if not (sampled.build and sampled.model):
        read = (run.read for run in runs_of(side.builds) if run.read)
        is_trtexec = any({"log", "times"} & {*run.formats} for run in read)
        return "trtexec" if is_trtexec else "unknown"
    if sampled.model.kind == "engine":
        return "engine" if sampled.build.backend == "tensorrt" else None
    return "model" if sampled.build.tunes_at_build and not sampled.build.lock else None


def single_builds(a: Side, b: Side) -> list[Side]:
    """Return the sides whose one build may have been a lucky or an unlucky one."""
    first, second = (side.builds[0].model for side in (a, b))
    if first and second and first.kind == "engine" and first.sha256 == second.sha256:
        return []
    return [side for side in (a, b) if len(side.builds) == 1 and origin(side)]


def allowance(
    a: Side, b: Side, order: Order, question: Question, *, for_models: bool
) -> tuple[Allowance, Scope]:
    """Return what to add to the interval, and what the verdict is then about.

    An engine or a file stands for itself, unless `for_models` asks about the model behind it.
    """
    single = single_builds(a, b)
    found = _for_luck(a, b, single, question.build_sd, for_models)
    if order == "unknown" and question.drift is None and not for_models:
        return found, "runs"
    if order in ("consecutive", "unknown"):
        found.drift = _default_drift(a, b) if question.drift is None else question.drift
    return found, "builds" if len(found.single_builds) < len(single) else "models"


def _for_luck(
    a: Side, b: Side, single: list[Side], given_sd: float | None, for_models: bool
) -> Allowance:
    if not single or (given_sd == 0 and not for_models):
        return Allowance()
    if given_sd:
        labels = [side.label for side in single]
        return Allowance(single_builds=labels, build_sd=given_sd, build_sd_source="given")
    other = b if single[0] is a else a
    has_spread = len(other.builds) >= MIN_BUILDS_FOR_SD and origin(other) is not None
    by_default = {"model", "trtexec", "unknown"} if has_spread else {"model"}
    labels = [side.label for side in single if for_models or origin(side) in by_default]
    if not labels:
        return Allowance()
    if not has_spread:
        return Allowance(single_builds=labels, build_sd=DEFAULT_BUILD_SD, build_sd_source="assumed")
    means = top_means(other.builds)
    return Allowance(
        single_builds=labels,
        build_sd=float(means.std(ddof=1) / means.mean()),
        build_sd_source="measured",
        build_sd_freedom=len(means) - 1,
    )


def _default_drift(a: Side, b: Side) -> float:
    """A machine on which the runs of one build differ by more can also drift by more."""
    variances = [
        variance(run.mean_ms / build.mean_ms for run in build.runs)
        for build in (*a.builds, *b.builds)
        if len(build.runs) > 1
    ]
    return max(LEAST_DRIFT, round(math.sqrt(fmean(variances or [0])), 2))


def with_allowance(ratio: Estimate, added: Allowance, confidence: float) -> Estimate:
    factor = t_factor(added.build_sd_freedom or math.inf, confidence)
    luck = factor * added.build_sd * math.sqrt(len(added.single_builds))
    return widened(ratio, luck, added.drift)
