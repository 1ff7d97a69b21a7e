"""Fits a machine's smooth drift to the run means of several builds, and removes it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrt.records.columns import Column

# A line fits a heating curve badly. Higher degrees are used only if they are significant.
USUAL_DEGREE, MAX_DEGREE = 2, 4
MIN_DOF = 4
# If each build's runs lie together in time, a drift cannot be distinguished from the builds.
MAX_INFLATION = 1.5
SIGNIFICANCE = 0.01


class FitCost(NamedTuple):
    """The degrees of freedom and the precision that the fit costs."""

    dof: int = 0
    inflation: float = 1.0
    """The factor by which it raised the noise of the builds' means."""


class Detrended(NamedTuple):
    builds: list[Column]
    cost: FitCost = FitCost()
    trend: Column | None = None
    """The machine's time divided by its average, run by run. None unless it is significant."""


class _Fit(NamedTuple):
    curve: Column
    squares: float
    dof: int
    cost: FitCost


def remove_trend(builds: Sequence[Column], times: Sequence[float]) -> Detrended:
    """Remove the drift. `times` has each run's time, build by build; only their order counts."""
    ranks = np.unique(times, return_inverse=True)[1].astype(float)
    sizes = np.array([len(runs) for runs in builds])
    levels = np.log(np.concatenate(builds))
    fits: list[_Fit] = []
    while len(fits) <= MAX_DEGREE and (fit := _fit(levels, sizes, ranks, len(fits))):
        fits.append(fit)
    if len(fits) < 2:
        return Detrended(list(builds))
    best = fits[: USUAL_DEGREE + 1][-1]
    for fit in fits[USUAL_DEGREE + 1 :]:
        if _p_value(best, fit) < SIGNIFICANCE:
            best = fit
    adjusted = np.split(np.exp(levels - best.curve), np.cumsum(sizes)[:-1])
    trend = np.exp(best.curve[np.argsort(ranks)])
    return Detrended(adjusted, best.cost, trend if _p_value(fits[0], best) < SIGNIFICANCE else None)


def _fit(levels: Column, sizes: NDArray[np.int64], ranks: Column, degree: int) -> _Fit | None:
    """Fit each build's level and one polynomial. Return None if the design does not allow it."""
    dof = len(levels) - len(sizes) - degree
    if dof < MIN_DOF or ranks.max() <= degree:
        return None
    basis = np.polynomial.legendre.legvander(2 * ranks / ranks.max() - 1, degree)[:, 1:]
    table = np.column_stack([basis - basis.mean(axis=0), levels])
    means = np.add.reduceat(table, np.cumsum(sizes) - sizes) / sizes[:, None]
    within = table - np.repeat(means, sizes, axis=0)
    terms, rest = within[:, :-1], within[:, -1]
    if degree and np.linalg.matrix_rank(terms, tol=1e-9) < degree:
        return None
    covariance = np.linalg.inv(terms.T @ terms)
    between = means[:, :-1] - means[:, :-1].mean(axis=0)
    added = np.sum(between @ covariance * between) / max(len(sizes) - 1, 1)
    inflation = float(1 + added / np.mean(1 / sizes))
    if inflation > MAX_INFLATION:
        return None
    weights = covariance @ terms.T @ rest
    rest = rest - terms @ weights
    return _Fit(table[:, :-1] @ weights, float(rest @ rest), dof, FitCost(degree, inflation))


def _p_value(simple: _Fit, full: _Fit) -> float:
    """Return the p-value of the F test for the terms that `full` adds."""
    from scipy.special import fdtrc

    added = simple.dof - full.dof
    gain = max(simple.squares - full.squares, 0) / added
    return float(fdtrc(added, full.dof, gain / max(full.squares / full.dof, 1e-24)))
