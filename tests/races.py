"""Simulated builds under the real race, whose truth is known."""

from typing import NamedTuple

import numpy as np

from steadyrt.runner.schedule import measure_until
from steadyrt.search.race import MAX_RUNS_EACH, RaceCriterion, as_gain, summarise, typical

MARGIN, ROUND_SD, FRESH_RUNS = 0.005, 0.01, 6


class Outcome(NamedTuple):
    is_near_best: bool
    runs: int
    gain_error: float
    """Reported less true, in percent, against the true median build."""
    race_gain_error: float
    """The same, had the gain been taken from the race."""
    covered: bool
    """Against the builds that were taken as typical."""


def simulate(rng, build_sd, run_sd, count=16, equal_shares=False):
    truth, rounds, field = np.exp(rng.normal(0, build_sd, count)), [], list(range(count))

    def times(numbers):
        return truth[numbers] * np.exp(
            rng.normal(0, ROUND_SD) + rng.normal(0, run_sd, len(numbers))
        )

    def run_round(_):
        numbers = field if equal_shares else race.standings.next_round
        rounds.append(dict(zip(numbers, times(numbers), strict=True)))
        return 0

    # Equal shares get as long as they need to meet the same rule.
    most = 60 if equal_shares else MAX_RUNS_EACH
    race = RaceCriterion(lambda: field, rounds, MARGIN, np.inf, most)
    race.add(0)
    measure_until(race, run_round, lambda _: None)
    now = race.standings
    winner, middle = now.leader, typical(rounds, field)
    gain = as_gain(summarise([times([winner, *middle]) for _ in range(FRESH_RUNS)])[1])
    true_gain = 100 * (1 - truth[winner] / np.median(truth))
    race_gain = 100 * (1 - now.times[winner] / np.median(list(now.times.values())))
    return Outcome(
        truth[winner] <= truth.min() * (1 + MARGIN),
        sum(map(len, rounds)),
        gain.value - true_gain,
        race_gain - true_gain,
        gain.low <= 100 * (1 - truth[winner] / truth[middle].mean()) <= gain.high,
    )
