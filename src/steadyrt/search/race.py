"""The race of candidates, and the estimate of the winner's time from fresh runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from steadyrt.records.figures import Estimate
from steadyrt.runner.schedule import StoppingCriterion, time_left
from steadyrt.stats.intervals import mean_interval
from steadyrt.stats.racing import standings
from steadyrt.stats.ratios import paired_ratio

MAX_RUNS_EACH = 8


@dataclass
class RaceCriterion(StoppingCriterion[float]):
    """Stops when one entrant wins, or when the budget ends. A measurement is a round's seconds."""

    entrants: Callable[[], list[int]]
    rounds: list[dict[int, float]]
    """Each entrant's time in each round. The caller adds a round of `standings.next_round`."""
    margin: float
    time_left_s: float
    max_runs_each: int = MAX_RUNS_EACH

    def add(self, measurement: float) -> None:
        """Update the standings. Call it with 0 first, since a race may already be decided."""
        self.time_left_s -= measurement
        self.standings = now = standings(self.rounds, remaining := self.entrants(), self.margin)
        self.progress = f" of the race, with {len(now.next_round)} candidates"
        self.progress += time_left(self.time_left_s, "left at most")
        self.stop_reason = None if now.next_round else "decisive"
        has_all_runs = sum(map(len, self.rounds)) >= self.max_runs_each * len(remaining)
        if (has_all_runs or self.time_left_s < 0) and not np.isnan(list(now.times.values())).any():
            self.stop_reason = "max-time"


def typical(rounds: list[dict[int, float]], builds: Sequence[int]) -> list[int]:
    """Return the one or two entrants of median time. `builds` lists one for each of its builds.

    Only the first round counts: later ones repeat only the fast entrants, which is biased.
    """
    ranked = sorted(builds, key=lambda number: rounds[0][number] if rounds else 0)
    return list(dict.fromkeys(ranked[(len(ranked) - 1) // 2 : len(ranked) // 2 + 1]))


def summarise(rounds: list[list[float]]) -> tuple[Estimate, Estimate | None]:
    """Return the winner's time, and its ratio to a typical build's time.

    Each round has the winner's time, and then those of the typical builds, if there are any.
    """
    winner, *others = np.array(rounds).T
    usual = np.mean(others, axis=0) if others else None
    ratio = None if usual is None else paired_ratio(usual, winner, 0.95, sequential=False)
    return mean_interval(winner), ratio


def as_gain(ratio: Estimate) -> Estimate:
    """Return the time saved, in percent."""
    low, high = (None if end is None else 100 * (1 - end) for end in (ratio.high, ratio.low))
    return Estimate(100 * (1 - ratio.value), low, high)
