"""Which of several entrants is fastest, and which are still worth measuring.

A run's log time is its entrant's level, plus its round's, plus noise. The rounds need not hold the
same entrants, so one that was left out comes back if the noise turns out larger than it seemed.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from steadyrt.records.columns import Column

RISK = 0.05
# Stopping at the first chance flatters the estimate of the risk; benchmarks/racing.py shows it.
_STOP_AT = 0.03
# An entrant sits a round out if its threat is under this share of the greatest.
_WORTH_A_RUN = 1 / 3
# The noise is unknown until some have run twice.
_FEWEST_IN_SECOND_ROUND = 5


class Standings(NamedTuple):
    times: dict[int, float]
    """Fastest first. The leader's flatters it."""
    risk: float
    """At most this likely, another beats the leader by more than the margin."""
    next_round: list[int]
    """Empty once the race is decided."""

    @property
    def leader(self) -> int:
        return next(iter(self.times))


def standings(
    rounds: Sequence[Mapping[int, float]], entrants: Sequence[int], margin: float
) -> Standings:
    from scipy.special import stdtr

    rounds = [kept for done in rounds if (kept := {e: done[e] for e in entrants if e in done})]
    if len(entrants) == 1 or any(all(e not in done for done in rounds) for e in entrants):
        alone = len(entrants) == 1
        times = {e: next((r[e] for r in rounds if e in r), np.nan) for e in entrants}
        return Standings(times, float(not alone), [] if alone else list(entrants))

    levels, covariance, freedom = _fit(rounds, entrants)
    order = np.argsort(levels)
    times, first = {entrants[at]: float(np.exp(levels[at])) for at in order}, order[0]
    if freedom < 1:
        return Standings(
            times, 1.0, list(times)[: max(len(entrants) // 3, _FEWEST_IN_SECOND_ROUND)]
        )
    spread = np.diag(covariance) + covariance[first, first] - 2 * covariance[first]
    gaps = levels - levels[first] + np.log1p(margin)
    threats = stdtr(freedom, -gaps / np.sqrt(np.maximum(spread, 1e-18)))
    threats[first] = 0
    if (risk := min(float(threats.sum()), 1.0)) <= _STOP_AT:
        return Standings(times, risk, [])
    worth = (at for at in order if at == first or threats[at] >= _WORTH_A_RUN * threats.max())
    return Standings(times, risk, [entrants[at] for at in worth])


def _fit(
    rounds: Sequence[Mapping[int, float]], entrants: Sequence[int]
) -> tuple[Column, Column, int]:
    """The entrants' levels by least squares, their covariance, and the noise's freedom."""
    count, runs = (
        len(entrants),
        [(r, e, t) for r, done in enumerate(rounds) for e, t in done.items()],
    )
    design = np.zeros((len(runs), count + len(rounds)))
    for row, (number, entrant, _) in enumerate(runs):
        design[row, [entrants.index(entrant), count + number]] = 1
    # The first round sets the scale.
    design, logs = np.delete(design, count, axis=1), np.log([time for *_, time in runs])
    inverse = np.linalg.pinv(design.T @ design)
    fitted = inverse @ design.T @ logs
    freedom = len(runs) - design.shape[1]
    noise = float(np.sum((logs - design @ fitted) ** 2)) / max(freedom, 1)
    return fitted[:count], noise * inverse[:count, :count], freedom
