"""Estimates how each site's choice changes a whole model's time, by Gaussian regression.

The model's time is a sum over the sites. Each site has a table of times, by its own choice and by
that of the site before it, which decides what is in the caches. A profile shows these tables with
a bias, so it only gives the prior. The times of the whole model then correct that.
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrt.records.columns import Column
from steadyrt.records.figures import Estimate
from steadyrt.records.tuning import Site, Trial

Table = NDArray[np.float64]
# The prior, in shares of a site's time. The builder found the other choices slower.
_OTHERS_SLOWER, _CHOICE_SD, _NEIGHBOUR_SD, _PROFILE_NOISE = 0.05, 0.2, 0.03, 0.02
_HIDDEN_NEIGHBOUR_SHARE = 0.4
# Every trial may be faster or slower than the start for a reason that is no choice.
_OFFSET_SD = 0.01
# The trials decide among these. The first two give each value's prior probability.
_PROFILE_WEIGHTS = {1.0: 0.8, 0.5: 0.15, 0.0: 0.05}
_HIDDEN_SDS = {0.015: 0.15, 0.04: 0.5, 0.1: 0.2, 0.25: 0.1, 0.6: 0.05}
_EXTRA_NOISE = (0.0003, 0.001, 0.002, 0.004, 0.008, 0.016, 0.04)
_Z95 = 1.96


class _Prior(NamedTuple):
    """One site's table, flattened."""

    mean: Column
    covariance: Table
    hidden: Table
    """The covariance of what a profile does not show, apart from a common factor."""


class SiteEffects:
    def __init__(self, sites: Sequence[Site], trials: Sequence[Trial]):
        from scipy.linalg import cho_factor, cho_solve

        sizes, layers = [len(site.choices) for site in sites], [site.layers for site in sites]
        weights = np.array([site.builder_ms for site in sites]) + 1e-9
        adjacent = np.minimum(np.divide([1, *layers[:-1]], layers), 1)
        self._shapes = list(zip([1, *sizes], sizes, strict=False))
        trials = [trial for trial in trials if trial.ratio]
        cells = self._cells([trial.choices for trial in trials])
        shares = np.array([t.shares or [None] * len(sizes) for t in trials], float)
        shares = shares.reshape(len(trials), len(sizes))
        priors = list(
            map(_prior, self._shapes, weights / weights.sum(), adjacent, cells.T, shares.T)
        )
        # A trial's time is relative to the start, whose cell is the first of each table.
        self._designs = [
            np.eye(len(prior.mean))[own] - np.eye(len(prior.mean))[0]
            for prior, own in zip(priors, cells.T, strict=True)
        ]
        self._design = np.hstack(self._designs)
        changes = np.array([(trial.ratio or 0) - 1 for trial in trials])
        errors = np.array([trial.error for trial in trials])
        weight, hidden_sd, extra = self._most_probable(priors, changes, errors)

        self._prior_means = [weight * prior.mean for prior in priors]
        self._covariances = [weight**2 * p.covariance + hidden_sd**2 * p.hidden for p in priors]
        self._noise = np.hypot(errors, extra)
        total = self._between_trials(self._covariances) + np.diag(self._noise**2) + _OFFSET_SD**2
        self._inverse = cho_solve(cho_factor(total), np.eye(len(trials))) if trials else total
        self._changes = changes
        self._roots = list(map(_square_root, self._covariances))
        self.means = self._corrected(self._prior_means, changes)
        """Each site's expected table."""

    def _cells(self, choices: Sequence[Sequence[int]]) -> NDArray[np.int64]:
        """Return each site's index into its flattened table, for each set of choices."""
        own = np.array(choices, int).reshape(len(choices), len(self._shapes))
        before = np.pad(own[:, :-1], ((0, 0), (1, 0)))
        cells: NDArray[np.int64] = before * [size for _, size in self._shapes] + own
        return cells

    def _predicted(self, tables: Sequence[Column]) -> Column:
        changes: Column = self._design @ np.concatenate(tables)
        return changes

    def _between_trials(self, covariances: Sequence[Table]) -> Table:
        total = np.zeros((len(self._designs[0]),) * 2)
        for design, covariance in zip(self._designs, covariances, strict=True):
            total += design @ covariance @ design.T
        return total

    def _most_probable(
        self, priors: list[_Prior], changes: Column, errors: Column
    ) -> tuple[float, float, float]:
        """Return how far the profile holds, how much it misses, and the noise beyond `errors`."""
        predicted = self._predicted([prior.mean for prior in priors])
        shown = self._between_trials([prior.covariance for prior in priors])
        hidden = self._between_trials([prior.hidden for prior in priors])

        def log_probability(values: tuple[float, float, float]) -> float:
            weight, hidden_sd, extra = values
            total = weight**2 * shown + hidden_sd**2 * hidden + _OFFSET_SD**2
            total += np.diag(errors**2 + extra**2)
            rest = changes - weight * predicted
            misfit = rest @ np.linalg.solve(total, rest) + np.linalg.slogdet(total)[1]
            return math.log(_PROFILE_WEIGHTS[weight] * _HIDDEN_SDS[hidden_sd]) - float(misfit) / 2

        return max(product(_PROFILE_WEIGHTS, _HIDDEN_SDS, _EXTRA_NOISE), key=log_probability)

    def _corrected(self, tables: Sequence[Column], changes: Column) -> list[Table]:
        """Return these tables of the prior, moved towards the trials' times."""
        pull = self._inverse @ (changes - self._predicted(tables))
        parts = zip(tables, self._covariances, self._designs, self._shapes, strict=True)
        return [(table + cov @ (d.T @ pull)).reshape(shape) for table, cov, d, shape in parts]

    def draw(self, rng: np.random.Generator) -> list[Table]:
        """Return tables from the posterior, by Matheron's rule."""
        tables = [
            mean + root @ rng.standard_normal(len(mean))
            for mean, root in zip(self._prior_means, self._roots, strict=True)
        ]
        noise = rng.normal(0, self._noise) + rng.normal(0, _OFFSET_SD)
        return self._corrected(tables, self._changes + noise)

    def saved(self, before: Sequence[int], after: Sequence[int]) -> Estimate:
        """Return the share of the start's time that `after` saves over `before`."""
        variance, with_trials = 0.0, np.zeros(len(self._changes))
        parts = zip(self._covariances, self._designs, *self._cells([before, after]), strict=True)
        for covariance, design, old, new in parts:
            column = covariance[:, old] - covariance[:, new]
            variance += column[old] - column[new]
            with_trials += design @ column
        margin = _Z95 * math.sqrt(
            max(variance - float(with_trials @ self._inverse @ with_trials), 0)
        )
        value = total_time(self.means, before) - total_time(self.means, after)
        return Estimate(value, value - margin, value + margin)


def _prior(
    shape: tuple[int, int], weight: float, adjacent: float, cells: NDArray[np.int64], shares: Column
) -> _Prior:
    """Return what the profiles say of one site. `shares` is NaN in trials that have none.

    `weight` is its share of the time by the builder. `adjacent` is the share of its layers that can
    follow a layer of the site before it.
    """
    choice = np.arange(shape[0] * shape[1]) % shape[1]
    same_choice, same_cell = np.equal.outer(choice, choice), adjacent**2 * np.eye(len(choice))
    cells, shares = cells[~np.isnan(shares)], shares[~np.isnan(shares)]
    size = max(float(np.median(shares)) if len(shares) else weight, 1e-6)
    mean = size * (1 + _OTHERS_SLOWER * (choice > 0))
    covariance = size**2 * (1 + _CHOICE_SD**2 * same_choice + _NEIGHBOUR_SD**2 * same_cell)
    if len(shares):
        noise = _profile_variance(choice[cells], shares, size) * np.eye(len(shares))
        gain = np.linalg.solve(covariance[np.ix_(cells, cells)] + noise, covariance[cells]).T
        mean, covariance = (
            mean + gain @ (shares - mean[cells]),
            covariance - gain @ covariance[cells],
        )
    hidden = size**2 * (same_choice + _HIDDEN_NEIGHBOUR_SHARE**2 * same_cell)
    return _Prior(mean, covariance, hidden)


def _profile_variance(choices: NDArray[np.int64], shares: Column, size: float) -> float:
    """Return the variance between profiles of one choice. The prior counts as two of them."""
    groups = [shares[choices == choice] for choice in np.unique(choices)]
    squares = sum(float(group.var()) * len(group) for group in groups)
    return (squares + 2 * (_PROFILE_NOISE * size) ** 2) / (len(shares) - len(groups) + 2)


def _square_root(covariance: Table) -> Table:
    values, vectors = np.linalg.eigh(covariance)
    root: Table = vectors * np.sqrt(np.maximum(values, 0))
    return root


def total_time(tables: Sequence[Table], choices: Sequence[int]) -> float:
    cells = zip(tables, [0, *choices], choices, strict=False)
    return sum(float(table[before, own]) for table, before, own in cells)


def fastest(tables: Sequence[Table], allowed: Sequence[Sequence[int]]) -> list[int]:
    """Return the allowed choices with the least total time, by the Viterbi algorithm."""
    times, before, steps = np.zeros(1), [0], []
    for table, own in zip(tables, allowed, strict=True):
        totals = times[:, None] + table[np.ix_(before, own)]
        steps.append(totals.argmin(axis=0))
        times, before = totals.min(axis=0), list(own)
    at, choices = int(times.argmin()), []
    for step, own in zip(reversed(steps), reversed(allowed), strict=True):
        choices.append(own[at])
        at = int(step[at])
    return choices[::-1]
