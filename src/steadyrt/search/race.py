"""The race, and the fresh runs after it that say how fast its winner really is."""

from collections.abc import Callable, Sequence

import numpy as np

from steadyrt.records.figures import Estimate
from steadyrt.stats.intervals import mean_interval
from steadyrt.stats.racing import Standings, standings
from steadyrt.stats.ratios import paired_ratio

MOST_RUNS_EACH = 8


def race(
    entrants: Callable[[], list[int]],
    rounds: list[dict[int, float]],
    play_round: Callable[[list[int]], None],
    margin: float,
    out_of_time: Callable[[], bool],
    most_runs_each: int = MOST_RUNS_EACH,
) -> Standings:
    """`play_round` adds to `rounds`, unless an entrant has to leave."""
    while True:
        now = standings(rounds, field := entrants(), margin)
        spent = sum(map(len, rounds)) >= most_runs_each * len(field) or out_of_time()
        if not now.next_round or (spent and not np.isnan(list(now.times.values())).any()):
            return now
        play_round(now.next_round)


def typical(rounds: list[dict[int, float]], usual: Sequence[int]) -> list[int]:
    """The one or two in the middle. `usual` names an entrant once for each build like it.

    It goes by the first round alone. Later ones correct the lucky and never the unlucky.
    """
    ranked = sorted(usual, key=lambda number: rounds[0][number] if rounds else 0)
    return list(dict.fromkeys(ranked[(len(ranked) - 1) // 2 : len(ranked) // 2 + 1]))


def summarise(rounds: list[list[float]]) -> tuple[Estimate, Estimate | None]:
    """The winner's time, and that over a typical build's.

    Each round has the winner's time, and then those of the typical builds, if there are any.
    """
    ours, *theirs = np.array(rounds).T
    ratio = paired_ratio(np.mean(theirs, axis=0), ours, 0.95, sequential=False) if theirs else None
    return mean_interval(ours), ratio


def as_gain(ratio: Estimate) -> Estimate:
    low, high = (None if end is None else 100 * (1 - end) for end in (ratio.high, ratio.low))
    return Estimate(100 * (1 - ratio.value), low, high)
