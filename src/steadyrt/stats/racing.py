"""Decides which of several candidates is fastest, and which need more runs.

A run's log time is its candidate's level, plus its round's, plus noise. Rounds may have different
candidates, so one that was left out can return if the noise is larger than it first seemed.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from steadyrt.records.columns import Column
from steadyrt.stats.intervals import t_factor

RISK = 0.05
# Stopping at the first chance biases the estimate of the risk low; benchmarks/racing.py shows it.
_STOP_AT = 0.03
# A candidate skips a round if its chance to beat the leader is under this share of the greatest.
_MIN_CHANCE_SHARE = 1 / 3
# The noise is unknown until some have run twice.
_MIN_IN_SECOND_ROUND = 5


class Standings(NamedTuple):
    times: dict[int, float]
    """Fastest first. The best time is biased low by selection."""
    risk: float
    """An upper bound on the chance that another beats the leader by more than the margin."""
    next_round: list[int]
    """Empty once the race is decided."""
    ties: Sequence[int] = ()
    """The others that were not shown to be slower than the leader by more than the margin."""

    @property
    def leader(self) -> int:
        return next(iter(self.times))


def standings(
    rounds: Sequence[Mapping[int, float]], candidates: Sequence[int], margin: float
) -> Standings:
    from scipy.special import stdtr

    rounds = [kept for done in rounds if (kept := {c: done[c] for c in candidates if c in done})]
    if len(candidates) == 1 or any(all(c not in done for done in rounds) for c in candidates):
        alone = len(candidates) == 1
        times = {c: next((r[c] for r in rounds if c in r), np.nan) for c in candidates}
        return Standings(times, float(not alone), [] if alone else list(candidates))

    levels, covariance, dof = _fit(rounds, candidates)
    order = np.argsort(levels)
    times, first = {candidates[i]: float(np.exp(levels[i])) for i in order}, order[0]
    if dof < 1:
        return Standings(times, 1.0, list(times)[: max(len(candidates) // 3, _MIN_IN_SECOND_ROUND)])
    spread = np.diag(covariance) + covariance[first, first] - 2 * covariance[first]
    gaps = levels - levels[first] + np.log1p(margin)
    chances = stdtr(dof, -gaps / np.sqrt(np.maximum(spread, 1e-18)))
    chances[first] = 0
    errors = np.sqrt(np.maximum(spread, 0)) * t_factor(dof, 0.9)
    ties = [
        candidates[i]
        for i in order[1:]
        if levels[i] - levels[first] - errors[i] <= np.log1p(margin)
    ]
    if (risk := min(float(chances.sum()), 1.0)) <= _STOP_AT:
        return Standings(times, risk, [], ties)
    close = (i for i in order if i == first or chances[i] >= _MIN_CHANCE_SHARE * chances.max())
    return Standings(times, risk, [candidates[i] for i in close], ties)


def _fit(
    rounds: Sequence[Mapping[int, float]], candidates: Sequence[int]
) -> tuple[Column, Column, int]:
    """Return the least-squares levels, their covariance, and the degrees of freedom."""
    count = len(candidates)
    runs = [(r, c, t) for r, done in enumerate(rounds) for c, t in done.items()]
    design = np.zeros((len(runs), count + len(rounds)))
    for row, (number, candidate, _) in enumerate(runs):
        design[row, [candidates.index(candidate), count + number]] = 1
    # The first round sets the scale.
    design, logs = np.delete(design, count, axis=1), np.log([time for *_, time in runs])
    inverse = np.linalg.pinv(design.T @ design)
    fitted = inverse @ design.T @ logs
    dof = len(runs) - design.shape[1]
    noise = float(np.sum((logs - design @ fitted) ** 2)) / max(dof, 1)
    return fitted[:count], noise * inverse[:count, :count], dof
