"""The order in which queries take several samples, so that each counts equally."""

import math

import numpy as np
from msgspec import structs

from steadyrt.backends.loop_config import Cycle, LoopConfig
from steadyrt.records.columns import Queries, Tensors
from steadyrt.runner.schedule import MIN_RUNS

_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_RUN_OVERTIME_S, _TURN_OVERTIME_S = 2.0, 0.5
# A comparison's round has at least this many turns.
_TURNS_A_RUN = 4
_FEWEST_SPARE, _MOST_SPARE = 3, 32


class SampleOrder:
    """Any stretch of it has small and large samples, and early and late files, in proportion."""

    def __init__(self, samples: list[Tensors]) -> None:
        keys = [(sum(a.size for a in s.values()), *(a.shape for a in s.values())) for s in samples]
        ranks = {key: rank for rank, key in enumerate(sorted(set(keys)))}
        self._shapes = np.array([ranks[key] for key in keys], float)
        self.by_size = np.argsort(self._shapes, kind="stable")
        # Multiples of the golden ratio, modulo 1, are spread evenly however few are taken.
        order = self.by_size[np.argsort(np.arange(len(keys)) * _GOLDEN_RATIO % 1)]
        # The cold start and the fingerprint are of the first sample.
        self.order = np.roll(order, -int(order.argmin()))

    def labelled(self, queries: Queries, cycle: Cycle) -> Queries:
        """With each query's sample and shape. A loop with several streams gives their places."""
        places = queries.sample
        if places is None:
            places = cycle.first + np.arange(len(queries.start_ms), dtype=float)
        sample = self.order[places.astype(int) % len(self.order)]
        shape = self._shapes[sample] if self._shapes.any() else None
        return structs.replace(queries, sample=sample.astype(float), shape=shape)


class Cursor:
    """Where a build's next measurement goes on in that order.

    Where a whole pass is too long for one run, each run times a fifth of it if it can. The sides
    of a comparison then time the same samples, whatever their speeds.
    """

    def __init__(self, samples: int, streams: int) -> None:
        self._samples, self._streams, self._next = samples, streams, 0

    def for_run(self, pace: LoopConfig, fixed_warmup: bool) -> LoopConfig:
        """The warm-up that is found afterwards is cut from the spare queries."""
        if (samples := self._samples) == 1:
            return pace
        spare = 0 if fixed_warmup else min(max(samples // 20, _FEWEST_SPARE), _MOST_SPARE)
        part = math.ceil(samples / MIN_RUNS)
        cycle = Cycle(samples, self._next, spare, part, _RUN_OVERTIME_S, pace.duration_s / 2)
        return pace._replace(cycle=cycle)

    def for_turn(self, pace: LoopConfig) -> tuple[LoopConfig, LoopConfig | None]:
        """The turn, which has one spare query, and a lead-in that is not recorded.

        A lead-in that took its samples from the order would tend to take the short ones.
        """
        if (samples := self._samples) == 1:
            return pace, None
        part = math.ceil(samples / (MIN_RUNS * _TURNS_A_RUN))
        cycle = Cycle(samples, self._next, 1, part, _TURN_OVERTIME_S, 2 * _TURN_OVERTIME_S)
        timed = pace._replace(warmup_s=0.0, min_queries=pace.min_queries + 1, cycle=cycle)
        return timed, LoopConfig(pace.warmup_s, 1, pace.max_queries)

    def advance(self, cycle: Cycle, queries: Queries) -> None:
        count = len(queries.start_ms) // self._streams
        self._next = (cycle.first + count - min(cycle.spare, count // 2)) % self._samples
