"""Computes the ratio of two sides' times, and its interval.

Runs are paired where their order allows that. An allowance then widens the interval for what the
runs cannot show: drift, and the luck of a single build.
"""

import math
from statistics import fmean, variance
from typing import Literal, NamedTuple

import numpy as np

from steadyrt.analysis.grouping import group_by
from steadyrt.analysis.sampling.run_means import dates_s, independent_means, query_noise, runs_of
from steadyrt.commands.compare.api import CompareConfig
from steadyrt.records.columns import Column
from steadyrt.records.comparison import Allowance, Order, Scope, Side
from steadyrt.records.figures import Estimate
from steadyrt.stats.intervals import t_factor
from steadyrt.stats.ratios import Pairs, pair_by_time, paired_ratio, unpaired_ratio, widened

CONFIDENCE = 0.95
LEAST_DRIFT = 0.03
# About the largest in docs/benchmarks.md, which is Inductor's.
DEFAULT_BUILD_SD = 0.03
MIN_BUILDS_FOR_SD = 3

Origin = Literal["model", "engine", "trtexec", "unknown"]
"""Where a side's builds come from, if a builder that autotunes may have made them."""


class MeasuredRatio(NamedTuple):
    ratio: Estimate
    order: Order
    paired: bool
    units: tuple[int, int]


def each_confidence(sides: int) -> float:
    """Return the confidence level of each ratio, with Bonferroni's correction."""
    return 1 - (1 - CONFIDENCE) / (sides - 1)


def measured_ratio(a: Side, b: Side, confidence: float, *, sequential: bool) -> MeasuredRatio:
    """Return B's time divided by A's. If `sequential`, this interval decided when to stop."""
    order: Order = "together"
    if a.live and b.live:
        builds = max(len(a.builds), len(b.builds))
        of_a, of_b = _by_round(a, builds), _by_round(b, builds)
    else:
        of_a, of_b = independent_means(a.builds), independent_means(b.builds)
        order, pairs = ("consecutive", None) if a.live or b.live else _by_date(a, b)
        if not pairs:
            ratio = unpaired_ratio(of_a, of_b, confidence, (_noise(a), _noise(b)))
            return MeasuredRatio(ratio, order, False, (len(of_a), len(of_b)))
        # Neighbouring pairs are not quite independent, so these get the wider interval.
        (of_a, of_b), sequential = pairs.values(of_a, of_b), True
    ratio = paired_ratio(of_a, of_b, confidence, sequential=sequential)
    return MeasuredRatio(ratio, order, True, (len(of_a), len(of_b)))


def _by_round(side: Side, builds: int) -> Column:
    """Return the side's mean in each round. Rounds that use the same builds count as one."""
    runs = runs_of(side.builds)
    rounds = group_by(runs, lambda run: (run.round or 0) % builds if builds > 1 else run.round or 0)
    return np.array([fmean(run.mean_ms for run in rounds[key]) for key in sorted(rounds)])


def _by_date(a: Side, b: Side) -> tuple[Order, Pairs | None]:
    runs = runs_of(a.builds), runs_of(b.builds)
    a_s, b_s = map(dates_s, runs)
    if not (a_s and b_s) or len({*a_s, *b_s}) == 1:
        return "unknown", None
    if len(a_s) + len(b_s) < sum(map(len, runs)):
        is_apart = max(a_s) < min(b_s) or max(b_s) < min(a_s)
        return "consecutive" if is_apart else "unknown", None
    of_runs, builds = pair_by_time(a_s, b_s), max(len(a.builds), len(b.builds))
    if of_runs and 1 < builds < of_runs.size:
        # The builds are the units, and the runs of each are mixed with those of the other side.
        return "alternate", None
    pairs = pair_by_time(_independent_dates_s(a), _independent_dates_s(b))
    return "alternate" if pairs or of_runs else "consecutive", pairs


def _independent_dates_s(side: Side) -> list[float]:
    if len(side.builds) == 1:
        return dates_s(side.builds[0].runs)
    return [fmean(dates_s(build.runs)) for build in side.builds]


def _noise(side: Side) -> float:
    """Return the sd that query noise alone gives. A few runs can show a smaller one by luck."""
    runs = runs_of(side.builds)
    return math.sqrt(query_noise(runs) * len(independent_means(side.builds)) / len(runs))


def origin(side: Side) -> Origin | None:
    """Return the origin of the side's builds, or None if every build is the same program."""
    sampled = side.builds[0]
    if not (sampled.build and sampled.model):
        read = (run.read for run in runs_of(side.builds) if run.read)
        is_trtexec = any({"log", "times"} & {*run.formats} for run in read)
        return "trtexec" if is_trtexec else "unknown"
    if sampled.model.kind == "engine":
        return "engine" if sampled.build.library == "TensorRT" else None
    return "model" if sampled.build.tunes_at_build and not sampled.build.lock else None


def single_builds(a: Side, b: Side) -> list[Side]:
    """Return the sides whose one build may have been a lucky or an unlucky one."""
    first, second = (side.builds[0].model for side in (a, b))
    if first and second and first.kind == "engine" and first.sha256 == second.sha256:
        return []
    return [side for side in (a, b) if len(side.builds) == 1 and origin(side)]


def allowance(
    a: Side, b: Side, order: Order, config: CompareConfig, *, for_models: bool
) -> tuple[Allowance, Scope]:
    """Return what to add to the interval, and what the verdict is then about.

    The verdict on an engine or a file is about that build, unless `for_models` is set.
    """
    single = single_builds(a, b)
    found = _for_single_builds(a, b, single, config.build_sd, for_models)
    if order == "unknown" and config.drift is None and not for_models:
        return found, "runs"
    if order in ("consecutive", "unknown"):
        found.drift = _default_drift(a, b) if config.drift is None else config.drift
    return found, "builds" if len(found.single_builds) < len(single) else "models"


def _for_single_builds(
    a: Side, b: Side, single: list[Side], given_sd: float | None, for_models: bool
) -> Allowance:
    if not single or (given_sd == 0 and not for_models):
        return Allowance()
    other = b if single[0] is a else a
    has_spread = len(other.builds) >= MIN_BUILDS_FOR_SD and origin(other) is not None
    by_default = {"model", "trtexec", "unknown"} if has_spread else {"model"}
    labels = [side.label for side in single if given_sd or for_models or origin(side) in by_default]
    added = Allowance(single_builds=labels)
    if given_sd:
        added.build_sd, added.build_sd_source = given_sd, "given"
    elif labels and has_spread:
        means = independent_means(other.builds)
        added.build_sd, added.build_sd_source = float(means.std(ddof=1) / means.mean()), "measured"
        added.build_sd_freedom = len(means) - 1
    elif labels:
        added.build_sd, added.build_sd_source = DEFAULT_BUILD_SD, "assumed"
    return added


def _default_drift(a: Side, b: Side) -> float:
    """Return the sd of one build's runs, or the minimum. A noisy machine can also drift more."""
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
