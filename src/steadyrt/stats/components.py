"""Splits the variation of a nested experiment: devices, builds, processes and queries.

Everything here is a variance of times divided by their mean. Builds may have any number of runs.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from steadyrt.records.columns import Column
from steadyrt.records.figures import Estimate
from steadyrt.stats.intervals import t_factor
from steadyrt.stats.trend import Detrended, FitCost

# Batch means misjudge how much of a run's mean is noise, by up to this factor either way.
_NOISE_FACTOR = 2.0
# Every run keeps the same end of its warm-up, so comparing the runs does not show that error.
_QUERY_FACTOR = 1.1
# Changes of speed that last for several runs give the runs' means up to this many times the
# variance that they show within one run.
_SLOW_FACTOR = 30.0


class Noise(NamedTuple):
    """The noise of a run's mean, as estimated from the queries within the runs."""

    of_mean: float = 0.0
    """The variance of a run's mean from its queries alone."""
    slow: float = 0.0
    """The variance within a run from slow changes of speed."""

    def estimate(self) -> Estimate:
        most = max(self.of_mean * _NOISE_FACTOR, self.slow * _SLOW_FACTOR)
        return Estimate(self.of_mean, self.of_mean / _NOISE_FACTOR, most)


class MeanSquare(NamedTuple):
    value: float
    dof: float
    """Degrees of freedom. They are reduced if a few values cause most of the variance."""

    def estimate(self) -> Estimate:
        from scipy.special import chdtri

        low, high = (self.value * self.dof / chdtri(self.dof, p) for p in (0.025, 0.975))
        return Estimate(self.value, float(low), float(high))


class Split(NamedTuple):
    """The variance of each level. It is None if the design cannot show that level."""

    build: Estimate | None
    process: Estimate | None
    between_runs: MeanSquare | None
    """Of the means of one build's runs: the process and what is left of the queries' noise."""
    overall: MeanSquare | None
    """Of the mean of one run of a new build."""
    slow: float
    """As in `Noise`."""


def split_variance(means: Detrended, noise: Noise) -> Split:
    """Split the variance of one device. `means` contains each build's run means."""
    return _split(means.builds, _between(means.builds), noise, means.cost)


def split_by_device(devices: Sequence[Detrended], noise: Noise) -> Split:
    """Split the variance of several devices. Builds are compared only within their device."""
    builds = [runs for device in devices for runs in device.builds]
    compared = [runs for device in devices if len(device.builds) > 1 for runs in device.builds]
    costs = [device.cost for device in devices]
    cost = FitCost(sum(one.dof for one in costs), max(one.inflation for one in costs))
    between = _within([_means(device.builds) for device in devices])
    return _split(builds, between, noise, cost, compared)


def machine_variance(kinds: Sequence[Sequence[Sequence[Column]]]) -> Estimate | None:
    """Return the variance between devices of a kind, beyond what builds and runs explain."""
    kinds = [kind for kind in kinds if len(kind) > 1]
    between = _within([np.array([_means(device).mean() for device in kind]) for kind in kinds])
    if between is None:
        return None
    devices = [device for kind in kinds for device in kind]
    # With one build a device, as an engine has, the runs are the next level down.
    has_rebuilds = any(len(device) > 1 for device in devices)
    parts = [_means(device) if has_rebuilds else device[0] for device in devices]
    if (within := _within(parts)) is None:
        return _upper_bound(between)
    return _excess(between, _from_below(within, parts))


def _split(
    builds: Sequence[Column],
    between: MeanSquare | None,
    noise: Noise,
    cost: FitCost,
    compared: Sequence[Column] | None = None,
) -> Split:
    within = _within(builds, cost.dof)
    process = within and _difference(within.estimate(), noise.estimate())
    if between is None:
        return Split(None, process, within, None, noise.slow)
    if within is None:
        return Split(_upper_bound(between), None, None, between, noise.slow)
    below = _from_below(within, compared or builds)
    below = below._replace(value=below.value * cost.inflation)
    rest = within._replace(value=max(within.value - below.value, 0))
    overall = _sum(_floored(between, below), rest)
    return Split(_excess(between, below), process, within, overall, noise.slow)


def _means(builds: Sequence[Column]) -> Column:
    return np.array([runs.mean() for runs in builds])


def _upper_bound(between: MeanSquare) -> Estimate:
    """Return a variance of which the level below may explain all, or none."""
    return Estimate(between.value, 0.0, between.estimate().high)


def _from_below(within: MeanSquare, groups: Sequence[Column]) -> MeanSquare:
    """Return what the level below adds to the variance of the groups' means."""
    return within._replace(value=within.value * float(np.mean([1 / len(g) for g in groups])))


def _floored(between: MeanSquare, below: MeanSquare) -> MeanSquare:
    """Raise the variance of the means to their own noise. They agree better only by luck."""
    return between._replace(value=max(between.value, below.value))


def _excess(between: MeanSquare, below: MeanSquare) -> Estimate:
    return _difference(_floored(between, below).estimate(), below.estimate())


def _within(builds: Sequence[Column], fitted: int = 0) -> MeanSquare | None:
    repeated = [runs / runs.mean() for runs in builds if len(runs) > 1]
    if not repeated:
        return None
    dofs = np.array([len(runs) - 1 for runs in repeated])
    squares = np.array([runs.var(ddof=1) for runs in repeated]) * dofs
    by_run = np.concatenate([(runs - 1) ** 2 for runs in repeated])
    # The runs of one build share their mean, so only the builds' terms are independent.
    left = dofs.sum() - fitted
    dof = min(left, _effective_dof(squares / dofs), _effective_dof(by_run))
    return MeanSquare(float(squares.sum() / left), float(dof))


def _between(builds: Sequence[Column]) -> MeanSquare | None:
    if len(builds) < 2:
        return None
    means = _means(builds)
    means /= means.mean()
    dof = min(len(means) - 1, _effective_dof((means - np.median(means)) ** 2))
    return MeanSquare(float(means.var(ddof=1)), dof)


def _effective_dof(squares: Column) -> float:
    """Return the effective degrees of freedom of these squares' mean. Heavy tails lower them."""
    spread = float(squares.var(ddof=1)) / len(squares) if len(squares) > 1 else 0.0
    return max(2 * float(squares.mean()) ** 2 / spread, 1.0) if spread else math.inf


def _sum(a: MeanSquare, b: MeanSquare) -> MeanSquare:
    """Add two mean squares, with Satterthwaite's degrees of freedom."""
    total, spread = a.value + b.value, a.value**2 / a.dof + b.value**2 / b.dof
    return MeanSquare(total, total**2 / spread if spread else a.dof)


def _difference(a: Estimate, b: Estimate) -> Estimate:
    """Return a - b with Zou and Donner's interval, which keeps the skew of both."""
    assert a.low is not None and a.high is not None  # noqa: PT018
    assert b.low is not None and b.high is not None  # noqa: PT018
    value = a.value - b.value
    low = value - math.hypot(a.value - a.low, b.high - b.value)
    high = max(value, 0) + math.hypot(a.high - a.value, b.value - b.low)
    return Estimate(max(value, 0), max(low, 0), high)


def query_variance(per_run: Sequence[float], split: Split) -> Estimate:
    """Return the mean of the runs' own variances. Its sampling error is skewed upwards."""
    value = float(np.mean(per_run))
    if len(per_run) < 2 or not value:
        return Estimate(value)
    error = float(np.std(per_run, ddof=1)) / math.sqrt(len(per_run)) / value
    factor = max(math.exp(t_factor(len(per_run) - 1) * error), _QUERY_FACTOR)
    # Slow changes may come from the machine, or from the queries; a run then sees only a part.
    unseen = split.between_runs.value if split.slow and split.between_runs else 0.0
    least = max(value - _NOISE_FACTOR * split.slow, 0)
    return Estimate(value, least / factor, (value + unseen) * factor)


def as_percent_sd(variance: Estimate | None) -> Estimate | None:
    if variance is None:
        return None
    low, high = (v if v is None else 100 * math.sqrt(v) for v in (variance.low, variance.high))
    return Estimate(100 * math.sqrt(variance.value), low, high)
