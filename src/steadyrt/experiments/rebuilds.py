"""The runs of several builds, in a random order, so that a drifting machine favours none."""

import random
from collections.abc import Callable, Sequence
from time import perf_counter

from steadyrt.experiments.schedule import Goal, next_pace
from steadyrt.experiments.trial import Trial
from steadyrt.records.run import Run


class Rebuilds:
    def __init__(self, trials: Sequence[Trial], rng: random.Random | None = None) -> None:
        """A trial may stand for several builds, if each of its processes is one."""
        self.trials, self._rng = trials, rng or random.Random()
        self.runs: list[tuple[int, Run]] = []
        """In order of time, each with the index of its build."""
        self.costs_s: list[float] = []

    def run(self, runs_each: int, run_time_s: float | None, status: Callable[[str], None]) -> None:
        order = list(range(len(self.trials))) * runs_each
        self._rng.shuffle(order)
        goal = Goal(None, None, len(order), run_time_s)
        for index in order:
            status(f"run {len(self.runs) + 1} of {len(order)}")
            pace = next_pace(goal, [run for _, run in self.runs], sum(self.costs_s))
            number = 1 + sum(build == index for build, _ in self.runs)
            name, start = f"run {number} of build {index + 1}", perf_counter()
            self.runs.append((index, self.trials[index].run(pace, name=name, identify=True)))
            self.costs_s.append(perf_counter() - start)
