"""Decides how long a comparison's next round lasts, and when there have been enough rounds."""

import math
from dataclasses import dataclass

from steadyrt.commands.compare.api import CompareConfig
from steadyrt.commands.compare.ratios import MeasuredRatio
from steadyrt.records.bench import Stop, StopReason
from steadyrt.runner.schedule import (
    DEFAULT_MAX_TIME_S,
    MIN_RUNS,
    RUN_S,
    SIDE_S,
    RoundTimes,
    StoppingCriterion,
    plan_next_round,
)

# More runs of a build than this add little, since the builds' own spread remains.
MAX_RUNS_PER_BUILD = 4
# A difference this many times its margin is no longer in doubt.
DECISIVE = 5


@dataclass
class Round(RoundTimes):
    ratios: list[MeasuredRatio]
    """Those that the answer rests on, over all rounds so far. The first is of B to A."""


class RoundCriterion(StoppingCriterion[Round]):
    def __init__(self, config: CompareConfig, sides: int, builds: int, runs: int | None) -> None:
        """`sides` counts those that run, `builds` is per rebuilt side, and `runs` per build."""
        self._config, self._sides, self._builds, self._runs = config, sides, builds, runs
        self._precision = config.precision or config.chosen_margin / 2
        self._budget_s = config.max_time or DEFAULT_MAX_TIME_S
        self._rounds, self._elapsed_s = list[Round](), 0.0
        self.is_sequential = builds == 1 and runs is None
        self.interleaved = config.interleave and sides > 1
        self.has_own_length = False
        """The sides are programs, which decide how long their runs are."""

    def add(self, measurement: Round) -> None:
        self._rounds.append(measurement)
        self._elapsed_s += measurement.took_s
        # Every build runs equally often.
        self.stop_reason = None if len(self._rounds) % self._builds else self._reason_to_stop()
        first = measurement.ratios[0]
        self.progress = f", so far B takes {first.ratio.value:.3f} of A's time"
        if first.ratio.margin is not None and min(first.units) > 2:
            self.progress += f" ±{first.ratio.margin:.1%}"

    def stop_record(self, reason: StopReason) -> Stop:
        precision = self._precision if self.is_sequential else None
        return Stop(reason, self._elapsed_s, precision, self._budget_s)

    def next_side_s(self) -> float:
        """Return how long to measure each side: briefly, since more processes tell more."""
        if self.has_own_length:
            return RUN_S
        # Whole runs are as long as those of `bench`, whose record may be the other side.
        shortest_s, fewest = SIDE_S if self.interleaved else RUN_S, max(self._builds, MIN_RUNS)
        return self._config.run_time or plan_next_round(
            self._rounds, self._sides, self._config.max_time, fewest, shortest_s
        )

    def _reason_to_stop(self) -> StopReason | None:
        count, last = len(self._rounds), self._rounds[-1]
        most = self._runs or (MAX_RUNS_PER_BUILD if self._builds > 1 else math.inf)
        if count >= most * self._builds:
            return "runs"
        if self.is_sequential and count >= MIN_RUNS:
            ratios = [measured.ratio for measured in last.ratios]
            # A saved side with one run gives no interval, however many rounds follow.
            margins = [ratio.margin or 0.0 for ratio in ratios]
            if max(margins) <= self._precision:
                return "runs" if any(ratio.margin is None for ratio in ratios) else "precision"
            enough = (max(abs(math.log(r.value)) / DECISIVE, self._precision) for r in ratios)
            if not self._config.precision and all(map(float.__le__, margins, enough)):
                return "decisive"
        # The default time limit does not cut the rounds that were asked for or a verdict needs.
        if self._config.max_time is None and (self._runs or count < MIN_RUNS):
            return None
        next_s = last.predict_s(self.next_side_s(), self._sides)
        return "max-time" if self._elapsed_s + self._builds * next_s > self._budget_s else None
