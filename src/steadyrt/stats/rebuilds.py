"""Predicts further builds from a few: outliers, their rate, and how many builds are needed."""

import math
from collections.abc import Sequence

import numpy as np

from steadyrt.records.columns import Column
from steadyrt.records.figures import Estimate
from steadyrt.stats.intervals import t_factor

MIN_BUILDS_FOR_OUTLIER = 4
OUTLIER_GAP, OUTLIER_FACTOR, OUTLIER_SHARE = 0.10, 3, 1 / 3
MIN_PLANNED, MAX_PLANNED = 3, 10_000
_MAX_RUNS = 50


def find_outlier_builds(means: Sequence[float]) -> set[int]:
    """Return the few that lie beyond a gap of over 10% and three times the range of the rest."""
    count = len(means)
    order = np.argsort(means)
    levels = np.log(np.asarray(means)[order])
    most = int(count * OUTLIER_SHARE) if count >= MIN_BUILDS_FOR_OUTLIER else 0
    for size in range(most, 0, -1):
        for fast in range(size + 1):
            end = count - size + fast
            gaps = [levels[cut] - levels[cut - 1] for cut in (fast, end) if 0 < cut < count]
            rest_range = levels[end - 1] - levels[fast]
            if min(gaps) > max(math.log1p(OUTLIER_GAP), OUTLIER_FACTOR * rest_range):
                return {int(index) for index in (*order[:fast], *order[end:])}
    return set()


def predict_next(means: Sequence[float], trend: Column | None, machine: float) -> Estimate:
    """Return the 95% prediction interval for the mean of one more build, measured like these.

    `trend` has the levels that a drifting machine went through. The new build may meet any of them.
    `machine` is the relative variance that a change of its speed may add to all of the new runs.
    """
    levels = np.log(means)
    variance = levels.var(ddof=1) * (1 + 1 / len(levels)) + machine
    spread = t_factor(len(levels) - 1) * math.sqrt(variance)
    value, low, high = (math.exp(levels.mean() + side * spread) for side in (0, -1, 1))
    if trend is None:
        return Estimate(value, low, high)
    return Estimate(value, low * float(trend.min()), high * float(trend.max()))


def unseen_share(trials: int) -> float:
    """Return the 95% upper bound on the rate of an event that none of these trials showed."""
    return float(1 - 0.05 ** (1 / trials))


def rate_interval(seen: int, trials: int) -> Estimate:
    """Return the rate with Clopper and Pearson's interval, which is one-sided if none was seen."""
    from scipy.special import betaincinv

    if not seen:
        return Estimate(0.0, 0.0, unseen_share(trials))
    high = betaincinv(seen + 1, trials - seen, 0.975) if seen < trials else 1
    return Estimate(seen / trials, float(betaincinv(seen, trials - seen + 1, 0.025)), float(high))


def units_needed(sd: float, margin: float, confidence: float = 0.95) -> int | None:
    """Return how many independent values give a mean within `margin`. None if over 10,000."""
    count = max(MIN_PLANNED, math.floor(min(1.96 * sd / margin, MAX_PLANNED) ** 2))
    while count <= MAX_PLANNED and t_factor(count - 1, confidence) * sd > margin * math.sqrt(count):
        count += 1
    return count if count <= MAX_PLANNED else None


def cheapest_design(
    build_variance: float, run_variance: float, margin: float, build_s: float, run_s: float
) -> tuple[int, int] | None:
    """Return the builds, and the runs of each, that reach `margin` in the least time."""
    designs = [
        (builds * (build_s + runs * run_s), builds, runs)
        for runs in range(1, _MAX_RUNS + 1)
        if (builds := units_needed(math.sqrt(build_variance + run_variance / runs), margin))
    ]
    return min(designs)[1:] if designs else None
