"""Builds and their runs as one record."""

import math
from collections.abc import Sequence
from statistics import median

from steadyrt.analysis.sampling.levels import runs_of, top_means
from steadyrt.analysis.sampling.shared_rules import mark_odd
from steadyrt.analysis.sampling.tail import tail_of
from steadyrt.commands.variance import findings as variance_rules
from steadyrt.commands.variance.noise import keep_spells, noise_of, run_order, without_drift
from steadyrt.commands.variance.variants import (
    are_outputs_printed,
    number_variants,
    variant_gap_ms,
    varying_layers,
)
from steadyrt.records.figures import Estimate
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.options import Metric
from steadyrt.records.sampling import SampledBuild
from steadyrt.records.variance import Components, Plan, Variance
from steadyrt.stats.components import Split, as_percent_sd, query_variance, split_variance
from steadyrt.stats.intervals import mean_interval, series_interval, t_factor
from steadyrt.stats.rebuilds import (
    cheapest_design,
    predict_next,
    rate_interval,
    units_needed,
)

MIN_BUILDS_TO_PREDICT = 3
# Where files do not say what a build or a run costs.
_START_UP_S, _USUAL_RUN_S, _USUAL_BUILD_S = 2.0, 5.0, 60.0


def analyse_variance(
    source: str,
    builds: list[SampledBuild],
    metric: Metric,
    precision: float,
    run_cost_s: float | None = None,
    findings: Sequence[Finding] = (),
) -> Variance:
    keep_spells(builds, metric)
    mark_odd(builds)
    usual = [build for build in builds if not build.odd]
    of_all = _split(builds)
    split = _split(usual) if len(usual) < len(builds) else of_all
    record = Variance(
        source=source,
        metric=metric,
        mean_ms=_mean(builds),
        tail=tail_of(builds, metric),
        components=components(builds, of_all),
        usual_components=components(usual, split) if len(usual) < len(builds) else None,
        slow_change_percent=of_all.slow_percent,
        variants_told_by=number_variants(builds),
        outputs_printed=are_outputs_printed(builds),
        builds=builds,
    )
    record.variants = max(build.variant or 0 for build in builds) or None
    record.variant_gap_ms = variant_gap_ms(builds, record.components)
    if "tactics" in record.variants_told_by:
        record.layers = max(len(build.layers.layers) for build in builds if build.layers)
        record.varying_layers = varying_layers(builds, with_times=bool(record.variant_gap_ms))
    if len(builds) > 1:
        record.odd_share = rate_interval(len(builds) - len(usual), len(builds))
    trend = without_drift(builds).trend
    if trend is not None:
        # A fitted curve can overshoot at its ends.
        means = [run.mean_ms for run in runs_of(builds)]
        record.drift = min(float(trend.max() / trend.min()), max(means) / min(means)) - 1
    if len(usual) >= MIN_BUILDS_TO_PREDICT:
        slow = split.between_runs.value if of_all.slow and split.between_runs else 0
        record.next_build_ms = predict_next([build.mean_ms for build in usual], trend, slow)
    record.resolution_percent = resolution_percent(split)
    record.plan = plan(record, split, precision, run_cost_s)
    record.findings = by_severity([*findings, *variance_rules.apply(record)])
    return record


def _mean(builds: Sequence[SampledBuild]) -> Estimate:
    """Builds that ran in the same rounds share the machine's changes, so their means hide those."""
    of_builds = mean_interval(top_means(builds))
    if not (order := run_order(builds)):
        return of_builds
    builds_means = [build.mean_ms for build in builds for _ in build.runs]
    relative = [run.mean_ms / ms for run, ms in zip(runs_of(builds), builds_means, strict=True)]
    in_time = [share for _, share in sorted(zip(order, relative, strict=True))]
    of_runs = series_interval(of_builds.value, in_time, sequential=False)
    return max(of_builds, of_runs, key=lambda found: found.margin or 0)


def components(builds: Sequence[SampledBuild], split: Split) -> Components:
    runs = runs_of(builds)
    spreads = [(run.query_sd_ms / run.mean_ms) ** 2 for run in runs if run.query_sd_ms is not None]
    return Components(
        build=as_percent_sd(split.build),
        process=as_percent_sd(split.process),
        query=as_percent_sd(query_variance(spreads, split)) if spreads else None,
        build_and_process=as_percent_sd(split.overall and split.overall.estimate()),
    )


def _split(builds: Sequence[SampledBuild]) -> Split:
    return split_variance(without_drift(builds), noise_of(builds))


def resolution_percent(split: Split) -> float | None:
    overall = split.overall
    return overall and 100 * t_factor(overall.freedom) * math.sqrt(2 * overall.value)


def plan(record: Variance, split: Split, precision: float, run_s: float | None) -> Plan | None:
    costs_s = [build.cost_s for build in record.builds if build.cost_s is not None]
    build_s = median(costs_s) if costs_s else None
    read = (run.read for run in runs_of(record.builds))
    lengths_s = [r.total_host_walltime_s for r in read if r and r.total_host_walltime_s]
    run_s = run_s or (median(lengths_s) + _START_UP_S if lengths_s else None)
    design = None
    if split.between_runs and (not split.build or variance_rules.is_one_program(record)):
        runs = units_needed(math.sqrt(split.between_runs.value), precision)
        design = (1, runs) if runs else None
    elif split.build and split.between_runs:
        variances = split.build.value, split.between_runs.value
        costs = build_s or _USUAL_BUILD_S, run_s or _USUAL_RUN_S
        design = cheapest_design(*variances, precision, *costs)
    elif split.overall:
        builds = units_needed(math.sqrt(split.overall.value), precision)
        design = (builds, 1) if builds else None
    if design is None:
        return None
    builds, runs = design
    time_s = None if build_s is None or run_s is None else builds * (build_s + runs * run_s)
    return Plan(precision=precision, builds=builds, runs=runs, time_s=time_s)
