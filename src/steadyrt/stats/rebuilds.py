"""What a few builds say about further ones."""

import math
from collections.abc import Sequence

import numpy as np

from steadyrt.records.columns import Column
from steadyrt.records.figures import Estimate
from steadyrt.stats.intervals import t_factor

MIN_BUILDS_FOR_ODD = 4
ODD_GAP, ODD_FACTOR, ODD_SHARE = 0.10, 3, 1 / 3
MIN_PLANNED, MAX_PLANNED = 3, 10_000
_MAX_RUNS = 50


def find_odd(means: Sequence[float]) -> set[int]:
    """The few that a gap parts from the rest: over 10%, and three times the rest's whole range."""
    count = len(means)
    order = np.argsort(means)
    levels = np.log(np.asarray(means)[order])
    most = int(count * ODD_SHARE) if count >= MIN_BUILDS_FOR_ODD else 0
    for size in range(most, 0, -1):
        for fast in range(size + 1):
            end = count - size + fast
            gaps = [levels[cut] - levels[cut - 1] for cut in (fast, end) if 0 < cut < count]
            if min(gaps) > max(math.log1p(ODD_GAP), ODD_FACTOR * (levels[end - 1] - levels[fast])):
                return {int(index) for index in (*order[:fast], *order[end:])}
    return set()


def predict_next(means: Sequence[float], trend: Column | None, machine: float) -> Estimate:
    """Where the mean of one more build, measured like these, falls 95% of the time.

    `trend` holds the levels that a drifting machine went through. It may be at any of them then.
    `machine` is the relative variance that a change of its speed may add to all of the new runs.
    """
    levels = np.log(means)
    variance = levels.var(ddof=1) * (1 + 1 / len(levels)) + machine
    spread = t_factor(len(levels) - 1) * math.sqrt(variance)
    value, low, high = (math.exp(levels.mean() + side * spread) for side in (0, -1, 1))
    if trend is None:
        return Estimate(value, low, high)
    return Estimate(value, low * float(trend.min()), high * float(trend.max()))


def unseen_share(tries: int) -> float:
    """Return the share of a kind that this many tries miss 5% of the time."""
    return float(1 - 0.05 ** (1 / tries))


def rate_interval(seen: int, tries: int) -> Estimate:
    """Clopper and Pearson's; after none, the rate that 95% of such searches would have found."""
    from scipy.special import betaincinv

    if not seen:
        return Estimate(0.0, 0.0, unseen_share(tries))
    high = betaincinv(seen + 1, tries - seen, 0.975) if seen < tries else 1
    return Estimate(seen / tries, float(betaincinv(seen, tries - seen + 1, 0.025)), float(high))


def units_needed(sd: float, margin: float, confidence: float = 0.95) -> int | None:
    """How many independent values give a mean within `margin`. None if over 10,000."""
    count = max(MIN_PLANNED, math.floor(min(1.96 * sd / margin, MAX_PLANNED) ** 2))
    while count <= MAX_PLANNED and t_factor(count - 1, confidence) * sd > margin * math.sqrt(count):
        count += 1
    return count if count <= MAX_PLANNED else None


def cheapest_design(
    build_variance: float, run_variance: float, margin: float, build_s: float, run_s: float
) -> tuple[int, int] | None:
    """The builds, and runs of each, that reach `margin` in the least time."""
    designs = [
        (builds * (build_s + runs * run_s), builds, runs)
        for runs in range(1, _MAX_RUNS + 1)
        if (builds := units_needed(math.sqrt(build_variance + run_variance / runs), margin))
    ]
    return min(designs)[1:] if designs else None
