"""The race of candidates, and the estimate of the winner's time from fresh runs."""

from collections.abc import Callable, Sequence

import numpy as np

from steadyrt.records.figures import Estimate
from steadyrt.stats.intervals import mean_interval
from steadyrt.stats.racing import Standings, standings
from steadyrt.stats.ratios import paired_ratio

MAX_RUNS_EACH = 8


def race(
    entrants: Callable[[], list[int]],
    rounds: list[dict[int, float]],
    run_round: Callable[[list[int]], None],
    margin: float,
    out_of_time: Callable[[], bool],
    max_runs_each: int = MAX_RUNS_EACH,
) -> Standings:
    """Run rounds until one wins or the budget ends. `run_round` adds to `rounds`."""
    while True:
        current = standings(rounds, remaining := entrants(), margin)
        exhausted = sum(map(len, rounds)) >= max_runs_each * len(remaining) or out_of_time()
        if not current.next_round or (
            exhausted and not np.isnan(list(current.times.values())).any()
        ):
            return current
        run_round(current.next_round)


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
    ratio = (
        paired_ratio(np.mean(others, axis=0), winner, 0.95, sequential=False) if others else None
    )
    return mean_interval(winner), ratio


def as_gain(ratio: Estimate) -> Estimate:
    """Return the time saved, in percent."""
    low, high = (None if end is None else 100 * (1 - end) for end in (ratio.high, ratio.low))
    return Estimate(100 * (1 - ratio.value), low, high)
