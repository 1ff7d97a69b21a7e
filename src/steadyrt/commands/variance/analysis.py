"""Makes the record of `variance`. A build is compared only with builds on its own device."""

import math
from collections.abc import Sequence
from statistics import fmean, median

import numpy as np

from steadyrt.analysis.sampling import run_means
from steadyrt.analysis.sampling.builds import UNNAMED_DEVICE, by_device, by_kind
from steadyrt.analysis.sampling.findings import mark_outliers
from steadyrt.analysis.sampling.run_means import runs_of
from steadyrt.commands.variance.findings import fleet_findings, one_device_findings
from steadyrt.commands.variance.variants import add_variants, may_autotune
from steadyrt.records.figures import Estimate
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.options import Metric
from steadyrt.records.sampling import SampledBuild
from steadyrt.records.variance import Components, DeviceVariance, Plan, Variance
from steadyrt.stats import components
from steadyrt.stats.components import Noise, Split, as_percent_sd
from steadyrt.stats.intervals import mean_interval, series_interval, t_factor
from steadyrt.stats.rebuilds import cheapest_design, predict_next, rate_interval, units_needed
from steadyrt.stats.slow_periods import slow_variance, starts_without_slow_periods
from steadyrt.stats.trend import Detrended, remove_trend

MIN_BUILDS_TO_PREDICT = 3
# The costs to assume where files do not give them.
_START_UP_S, _DEFAULT_RUN_S, _DEFAULT_BUILD_S = 2.0, 5.0, 60.0


def analyse_builds(
    source: str,
    builds: list[SampledBuild],
    metric: Metric,
    precision: float,
    run_cost_s: float | None = None,
    findings: Sequence[Finding] = (),
) -> Variance:
    devices, is_one_kind = by_device(builds), len(by_kind(builds)) == 1
    if len(devices) > 1:
        parts = {at: analyse_builds(source, own, metric, precision) for at, own in devices.items()}
    else:
        _keep_slow_periods(builds, metric)
        mark_outliers(builds)
    usual = [build for build in builds if not build.odd]
    split_of_all = _split(builds, len(devices))
    split = _split(usual, len(devices)) if len(usual) < len(builds) else split_of_all
    record = Variance(
        source=source,
        metric=metric,
        mean_ms=None,
        components=_components(builds, split_of_all),
        usual_components=_components(usual, split) if len(usual) < len(builds) else None,
        slow_change_percent=100 * math.sqrt(split_of_all.slow) or None,
        builds=builds,
    )
    add_variants(record)
    if overall := split.overall:
        record.resolution_percent = 100 * t_factor(overall.dof) * math.sqrt(2 * overall.value)
    if len(builds) > len(devices):
        record.odd_share = rate_interval(len(builds) - len(usual), len(builds))
    if is_one_kind:
        record.plan = _plan(record, split, precision, run_cost_s)
    if len(devices) == 1:
        record.findings = by_severity([*findings, *_add_one_device(record, usual, split)])
        parts = {place: record for place in devices if place != UNNAMED_DEVICE}
    else:
        record.findings = by_severity(dict.fromkeys([*findings, *fleet_findings(record, parts)]))
    record.devices = [
        DeviceVariance(place=place, mean_ms=part.mean_ms, components=part.components)
        for place, part in parts.items()
        if part.mean_ms
    ]
    if is_one_kind and len(devices) > 1:
        record.mean_ms = mean_interval([device.mean_ms.value for device in record.devices])
    return record


def _add_one_device(record: Variance, usual: list[SampledBuild], split: Split) -> list[Finding]:
    """Fill in the figures that apply only to a single device, and return its findings."""
    builds = record.builds
    record.mean_ms, record.tail = _mean(builds), run_means.tail_of(builds, record.metric)
    detrended = _without_drift(builds)
    if (trend := detrended.trend) is not None:
        # A fitted curve can overshoot at its ends.
        means = [run.mean_ms for run in runs_of(builds)]
        record.drift = min(float(trend.max() / trend.min()), max(means) / min(means)) - 1
    if len(usual) >= MIN_BUILDS_TO_PREDICT:
        slow = split.between_runs.value if record.slow_change_percent and split.between_runs else 0
        record.next_build_ms = predict_next([build.mean_ms for build in usual], trend, slow)
    # The runs are mixed if steadyrt ordered them, or if their dates separate drift from builds.
    has_rounds = all(run.round is not None for run in runs_of(builds))
    return by_severity(one_device_findings(record, has_rounds or bool(detrended.cost.dof)))


def _mean(builds: Sequence[SampledBuild]) -> Estimate:
    """Return the mean with the wider of two intervals: over the builds, or over the runs in time.

    Builds that ran in the same rounds share the machine's drift, so their means hide it.
    """
    of_builds = mean_interval(run_means.independent_means(builds))
    if not (order := _run_order(builds)):
        return of_builds
    builds_means = [build.mean_ms for build in builds for _ in build.runs]
    relative = [run.mean_ms / ms for run, ms in zip(runs_of(builds), builds_means, strict=True)]
    in_time = [share for _, share in sorted(zip(order, relative, strict=True))]
    of_runs = series_interval(of_builds.value, in_time, sequential=False)
    return max(of_builds, of_runs, key=lambda found: found.margin or 0)


def _components(builds: Sequence[SampledBuild], split: Split) -> Components:
    runs = runs_of(builds)
    spreads = [(run.query_sd_ms / run.mean_ms) ** 2 for run in runs if run.query_sd_ms is not None]
    kinds = [kind for kind in by_kind(builds) if len(kind) > 1]
    times = [[_without_drift(own).builds for own in kind.values()] for kind in kinds]
    return Components(
        build=as_percent_sd(split.build),
        process=as_percent_sd(split.process),
        query=as_percent_sd(components.query_variance(spreads, split)) if spreads else None,
        build_and_process=as_percent_sd(split.overall and split.overall.estimate()),
        machine=as_percent_sd(components.machine_variance(times)),
    )


def _split(builds: Sequence[SampledBuild], device_count: int) -> Split:
    runs, devices = runs_of(builds), list(map(_without_drift, by_device(builds).values()))
    timed = [times for times in map(run_means.timed_times, runs) if times is not None]
    noise = Noise(run_means.query_noise(runs), slow_variance(timed))
    if device_count == 1:
        return components.split_variance(devices[0], noise)
    return components.split_by_device(devices, noise)


def _plan(record: Variance, split: Split, precision: float, run_s: float | None) -> Plan | None:
    """Return the cheapest numbers of builds and runs that give the mean to this precision."""
    costs_s = [build.cost_s for build in record.builds if build.cost_s is not None]
    build_s = median(costs_s) if costs_s else None
    read = (run.read for run in runs_of(record.builds))
    lengths_s = [r.total_host_walltime_s for r in read if r and r.total_host_walltime_s]
    run_s = run_s or (median(lengths_s) + _START_UP_S if lengths_s else None)
    is_one_program = record.variants == 1 and not may_autotune(record.builds)
    design = None
    if split.between_runs and (not split.build or is_one_program):
        runs = units_needed(math.sqrt(split.between_runs.value), precision)
        design = (1, runs) if runs else None
    elif split.build and split.between_runs:
        variances = split.build.value, split.between_runs.value
        costs = build_s or _DEFAULT_BUILD_S, run_s or _DEFAULT_RUN_S
        design = cheapest_design(*variances, precision, *costs)
    elif split.overall:
        builds = units_needed(math.sqrt(split.overall.value), precision)
        design = (builds, 1) if builds else None
    if design is None:
        return None
    builds, runs = design
    time_s = None if build_s is None or run_s is None else builds * (build_s + runs * run_s)
    return Plan(precision=precision, builds=builds, runs=runs, time_s=time_s)


def _keep_slow_periods(builds: Sequence[SampledBuild], metric: Metric) -> None:
    """Count the first queries again where a slow or fast period was mistaken for a warm-up."""
    runs = runs_of(builds)
    series = [(run, times) for run in runs if (times := run_means.all_times(run)) is not None]
    starts = starts_without_slow_periods(
        [times for _, times in series], [run.start_query or 0 for run, _ in series]
    )
    changed = {
        id(run): run_means.recompute_mean(run, metric, start)
        for (run, _), start in zip(series, starts, strict=True)
        if start < (run.start_query or 0)
    }
    for build in builds:
        build.runs = [changed.get(id(run), run) for run in build.runs]
        build.mean_ms = fmean(run.mean_ms for run in build.runs)


def _without_drift(builds: Sequence[SampledBuild]) -> Detrended:
    means = [np.array([run.mean_ms for run in build.runs]) for build in builds]
    order = _run_order(builds)
    return remove_trend(means, order) if order else Detrended(means)


def _run_order(builds: Sequence[SampledBuild]) -> list[float] | None:
    """Return a number for each run that grows with time, if the order of all runs is known."""
    runs = runs_of(builds)
    rounds = [float(run.round) for run in runs if run.round is not None]
    # Each of several records counts its own runs from 0.
    if len(set(rounds)) == len(runs):
        return rounds
    dates = run_means.dates_s(runs)
    return dates if len(dates) == len(runs) else None
