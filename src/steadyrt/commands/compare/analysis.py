"""Compares each side with A, and makes the record."""

import math
from collections.abc import Callable
from statistics import fmean

import numpy as np
from msgspec import structs

from steadyrt.analysis.sampling import run_means
from steadyrt.analysis.sampling.findings import mark_outliers
from steadyrt.analysis.sampling.run_means import runs_of, timed_times
from steadyrt.commands.compare import ratios
from steadyrt.commands.compare.api import CompareConfig
from steadyrt.commands.compare.differences import find_differences
from steadyrt.commands.compare.findings import all_findings
from steadyrt.commands.compare.gate import judge_gate
from steadyrt.commands.compare.items import decides_by_items, per_item
from steadyrt.commands.compare.output_text import output_findings
from steadyrt.commands.compare.ranking import candidates, rank
from steadyrt.commands.compare.ratios import measured_ratio, with_allowance
from steadyrt.errors import InputError
from steadyrt.records.bench import Stop
from steadyrt.records.comparison import Comparison, Contrast, Design, HeavyTail, Side, Spikes
from steadyrt.records.figures import Estimate
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.options import Metric
from steadyrt.records.sampling import RunMean
from steadyrt.stats.intervals import series_interval
from steadyrt.stats.ratios import judge

SPIKE_FACTOR = 2
# A tail is heavy if its spikes take this share of the time, or if the median's interval is this
# many times narrower than the mean's.
SPIKE_COST, MEDIAN_GAIN = 0.01, 3


def analyse_comparison(
    sides: list[Side],
    config: CompareConfig,
    metric: Metric,
    design: Design,
    stop: Stop | None,
    findings: list[Finding],
) -> Comparison:
    sequential = stop is not None and stop.precision is not None
    for side in sides:
        mark_outliers(side.builds)
        side.time_ms = _mean_ms(side)
        side.tail = run_means.tail_of(side.builds, metric)
    differences, contrasts = find_differences(sides), []
    for side in sides[1:]:
        contrasts.append(contrast := _contrast(sides[0], side, config, metric, sequential))
        if any(one.label == side.label and one.name not in config.allow for one in differences):
            contrast.comparable, contrast.heavy_tail = False, None
            contrast.verdict = contrast.model_verdict = "inconclusive"
    record = Comparison(
        ratio=contrasts[0].ratio,
        verdict=contrasts[0].verdict,
        scope=contrasts[0].scope,
        model_verdict=contrasts[0].model_verdict,
        contrasts=contrasts,
        confidence=ratios.each_confidence(len(sides)),
        margin=config.chosen_margin,
        metric=metric,
        design=design,
        differences=differences,
        allowed=list(config.allow),
        sides=sides,
        stop=stop,
    )

    def against(a: Side, b: Side) -> Contrast:
        return _contrast(a, b, config, metric, sequential, with_tail=False)

    if items := per_item(sides):
        _add_items(record, items, against)
    by_items = bool(items) and decides_by_items(metric)
    unlike = {contrast.label for contrast in contrasts if not contrast.comparable}
    ordered = candidates(items if items and by_items else sides, unlike, config.has_accuracy_gate)
    if len(sides) > 2 and ordered and len(unlike) < len(contrasts):
        record.ranking = rank(ordered, by_items, against)
    record.gate, of_gate = judge_gate(record, config.fail_if_slower, config.accuracy_limits)
    found = [*of_gate, *output_findings(record), *findings, *all_findings(record)]
    record.findings = by_severity(found)
    return record


def _mean_ms(side: Side) -> Estimate:
    means = run_means.independent_means(side.builds)
    return series_interval(float(means.mean()), means.tolist(), sequential=False)


def _add_items(
    record: Comparison, items: list[Side], against: Callable[[Side, Side], Contrast]
) -> None:
    """Add the items per second. `items` are the sides with their times per item."""
    for side, own in zip(record.sides, items, strict=True):
        side.items_per_s = _mean_ms(own).inverse(1e3)
    for contrast, own in zip(record.contrasts, items[1:], strict=True):
        found = against(items[0], own)
        contrast.items_ratio = found.ratio.inverse()
        contrast.items_verdict = found.verdict if contrast.comparable else "inconclusive"


def _contrast(
    a: Side,
    b: Side,
    config: CompareConfig,
    metric: Metric,
    sequential: bool,
    *,
    with_tail: bool = True,
) -> Contrast:
    confidence, margin = ratios.each_confidence(len(config.sides)), config.chosen_margin
    measured = measured_ratio(a, b, confidence, sequential=sequential)
    added, scope = ratios.allowance(a, b, measured.order, config, for_models=False)
    widest, _ = ratios.allowance(a, b, measured.order, config, for_models=True)
    ratio = with_allowance(measured.ratio, added, confidence)
    contrast = Contrast(
        label=b.label,
        ratio=ratio,
        verdict=judge(ratio, margin),
        paired=measured.paired,
        unit="build" if max(len(a.builds), len(b.builds)) > 1 else "run",
        units=measured.units,
        order=measured.order,
        scope=scope,
        model_verdict=judge(with_allowance(measured.ratio, widest, confidence), margin),
        measured=measured.ratio,
        allowance=added if added.drift or added.single_builds else None,
    )
    is_noisy = with_tail and contrast.verdict == "inconclusive" and metric not in ("median", "p99")
    if is_noisy and (medians := _median_ratio_if_heavy_tail(a, b, measured.ratio, confidence)):
        medians = with_allowance(medians, added, confidence)
        contrast.heavy_tail = HeavyTail(medians, judge(medians, margin), _spikes(a, b, confidence))
    return contrast


def _median_ratio_if_heavy_tail(
    a: Side, b: Side, means: Estimate, confidence: float
) -> Estimate | None:
    """Return the ratio of the medians, if rare long queries make the ratio of the means noisy."""
    if means.margin is None:
        return None
    has_spikes = any(fmean(map(_spike_cost, runs_of(s.builds))) >= SPIKE_COST for s in (a, b))
    try:
        a, b = (_map_runs(side, _median) for side in (a, b))
    except InputError:
        return None
    # The comparison did not stop on this interval, but on one that is correlated with it.
    ratio = measured_ratio(a, b, confidence, sequential=True).ratio
    return ratio if has_spikes or MEDIAN_GAIN * (ratio.margin or 0) < means.margin else None


def _spikes(a: Side, b: Side, confidence: float) -> Spikes | None:
    """Compare the rates of spikes. They come in bursts, so this is done run by run."""
    if any(timed_times(run) is None for side in (a, b) for run in runs_of(side.builds)):
        return None
    a, b = (_map_runs(side, _one_plus_rate) for side in (a, b))
    rate_a, rate_b = (fmean(build.mean_ms for build in side.builds) - 1 for side in (a, b))
    differ = judge(measured_ratio(a, b, confidence, sequential=True).ratio, 0)
    return Spikes((rate_a, rate_b), differ in ("slower", "faster")) if rate_a or rate_b else None


def _map_runs(side: Side, function: Callable[[RunMean], RunMean]) -> Side:
    builds = [build.with_runs(list(map(function, build.runs))) for build in side.builds]
    return structs.replace(side, builds=builds)


def _median(run: RunMean) -> RunMean:
    return run_means.recompute_mean(run, "median", run.start_query or 0)


def _one_plus_rate(run: RunMean) -> RunMean:
    """Return 1 plus the run's rate of spikes. Adding 1 allows a ratio where a rate is 0."""
    times = timed_times(run)
    assert times is not None
    rate = float(np.mean(times > SPIKE_FACTOR * np.median(times)))
    return structs.replace(run, mean_ms=1 + rate, error_ms=math.sqrt(rate / len(times)))


def _spike_cost(run: RunMean) -> float:
    """Return the share of the run's time that its spikes add."""
    if (times := timed_times(run)) is None:
        return 0.0
    usual = np.median(times)
    return float((times[times > SPIKE_FACTOR * usual] - usual).sum() / max(times.sum(), 1e-9))
