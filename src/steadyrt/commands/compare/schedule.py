"""How long a comparison's next round lasts, and when there have been enough."""

import math
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from steadyrt.records.bench import StopReason
from steadyrt.records.figures import Estimate
from steadyrt.runner.schedule import DEFAULT_MAX_TIME_S, MIN_RUNS, RUN_S

DEFAULT_BUILDS = 5
# More runs of a build than this add little, since the builds' own spread remains.
MAX_RUNS_A_BUILD = 4
# A difference this many times its margin is no longer in doubt.
DECISIVE = 5
_SIDE_S, _LONGEST_SIDE_S = 0.4, 1.5


class RoundGoal(NamedTuple):
    precision: float
    max_time_s: float | None = None
    """None is the default, which yields to the five rounds that a verdict needs."""
    builds: int = 1
    """Of each side that is rebuilt."""
    runs: int | None = None
    """Of each build."""
    run_time_s: float | None = None
    stop_if_decisive: bool = True
    interleaved: bool = True
    """Otherwise runs are as long as those of `bench`, whose record may be the other side."""

    @property
    def is_sequential(self) -> bool:
        return self.builds == 1 and self.runs is None

    @property
    def budget_s(self) -> float:
        return self.max_time_s or DEFAULT_MAX_TIME_S


class Round(NamedTuple):
    took_s: float
    side_s: float
    warmup_s: float
    """Of the side that warmed up for longest."""


def next_side_s(goal: RoundGoal, sides: int, rounds: Sequence[Round]) -> float:
    """How long each side is measured: briefly, since processes differ more than seconds do."""
    shortest_s = _SIDE_S if goal.interleaved else RUN_S
    if goal.run_time_s:
        return goal.run_time_s
    fewest = max(goal.builds, MIN_RUNS)
    longest_s = goal.budget_s / (fewest + 1) / sides
    if not rounds:
        # The first round is a scout: a warm-up that outlasts the others shows in it.
        return min(2 * shortest_s, longest_s)
    start_up_s = median(max(done.took_s - done.side_s * sides, 0) for done in rounds)
    usual_s = min(max(start_up_s / sides, shortest_s), _LONGEST_SIDE_S)
    if goal.max_time_s and (missing := fewest - len(rounds)) > 0:
        left_s = goal.max_time_s - sum(done.took_s for done in rounds)
        usual_s = min(usual_s, max((0.9 * left_s / missing - start_up_s) / sides, _SIDE_S / 4))
    return min(max(usual_s, 3 * median(done.warmup_s for done in rounds)), longest_s)


def stop_reason(
    goal: RoundGoal, sides: int, rounds: Sequence[Round], ratios: Sequence[Estimate]
) -> StopReason | None:
    """None while another round is wanted and fits in the time. Every build runs equally often."""
    count = len(rounds)
    if count % goal.builds:
        return None
    most = goal.runs or (MAX_RUNS_A_BUILD if goal.builds > 1 else math.inf)
    if count >= most * goal.builds:
        return "runs"
    if goal.is_sequential and count >= MIN_RUNS:
        # A saved side with one run gives no interval, however many rounds follow.
        margins = [ratio.margin or 0.0 for ratio in ratios]
        if max(margins) <= goal.precision:
            return "runs" if any(ratio.margin is None for ratio in ratios) else "precision"
        enough = (max(abs(math.log(r.value)) / DECISIVE, goal.precision) for r in ratios)
        if goal.stop_if_decisive and all(map(float.__le__, margins, enough)):
            return "decisive"
    if goal.max_time_s is None and (goal.runs or count < MIN_RUNS):
        return None
    last = rounds[-1]
    next_s = last.took_s + (next_side_s(goal, sides, rounds) - last.side_s) * sides
    ends_at_s = sum(done.took_s for done in rounds) + goal.builds * next_s
    return "max-time" if ends_at_s > goal.budget_s else None
