"""Where rare long queries leave the means undecided: the medians, and how often those come."""

import math
from collections.abc import Callable
from statistics import fmean

import numpy as np
from msgspec import structs

from steadyrt.analysis.sampling.levels import runs_of
from steadyrt.analysis.sampling.run_means import measured_again, timed_times
from steadyrt.commands.compare.allowances import with_allowance
from steadyrt.commands.compare.measured_ratio import measured_ratio
from steadyrt.errors import InputError
from steadyrt.records.comparison import Allowance, Contrast, HeavyTail, Side, Spikes
from steadyrt.records.sampling import RunMean
from steadyrt.stats.ratios import judge

SPIKE_FACTOR = 2
# A tail is heavy if its spikes cost this share of the time, or the median is this much surer.
SPIKE_COST, MEDIAN_GAIN = 0.01, 3


def heavy_tail(
    a: Side, b: Side, contrast: Contrast, margin: float, confidence: float
) -> HeavyTail | None:
    if not (contrast.measured and (of_means := contrast.measured.margin) is not None):
        return None
    try:
        medians = [_with_values(side, _median) for side in (a, b)]
    except InputError:
        return None
    # The comparison did not stop on this interval, but on one that moves with it.
    ratio = measured_ratio(medians[0], medians[1], confidence, sequential=True).ratio
    costs = [list(map(_spike_cost, runs_of(side.builds))) for side in (a, b)]
    has_spikes = max(map(fmean, costs)) >= SPIKE_COST
    if not has_spikes and MEDIAN_GAIN * (ratio.margin or 0) >= of_means:
        return None
    ratio = with_allowance(ratio, contrast.allowance or Allowance(), confidence)
    return HeavyTail(ratio, judge(ratio, margin), _spikes(a, b, confidence))


def _spikes(a: Side, b: Side, confidence: float) -> Spikes | None:
    """Spikes come in bursts, so their rates are compared run by run, as the times are."""
    if any(timed_times(run) is None for side in (a, b) for run in runs_of(side.builds)):
        return None
    sides = [_with_values(side, _one_plus_rate) for side in (a, b)]
    rates = [fmean(build.mean_ms for build in side.builds) - 1 for side in sides]
    ratio = measured_ratio(sides[0], sides[1], confidence, sequential=True).ratio
    differ = judge(ratio, 0) in ("slower", "faster")
    return Spikes((rates[0], rates[1]), differ) if max(rates) > 0 else None


def _with_values(side: Side, value: Callable[[RunMean], RunMean]) -> Side:
    builds = [build.with_runs(list(map(value, build.runs))) for build in side.builds]
    return structs.replace(side, builds=builds)


def _median(run: RunMean) -> RunMean:
    return measured_again(run, "median", run.start_query or 0)


def _one_plus_rate(run: RunMean) -> RunMean:
    """The ratio of two such values is above 1 where the second rate is the higher."""
    times = timed_times(run)
    assert times is not None
    rate = float(np.mean(times > SPIKE_FACTOR * np.median(times)))
    return structs.replace(run, mean_ms=1 + rate, error_ms=math.sqrt(rate / len(times)))


def _spike_cost(run: RunMean) -> float:
    if (times := timed_times(run)) is None:
        return 0.0
    usual = np.median(times)
    return float((times[times > SPIKE_FACTOR * usual] - usual).sum() / max(times.sum(), 1e-9))
