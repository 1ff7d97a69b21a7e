"""The order in which queries take several samples, so that each counts equally."""

import math

import numpy as np
from msgspec import structs

from steadyrt.backends.loop_config import LoopConfig, SampleCycle
from steadyrt.records.columns import Queries, Tensors
from steadyrt.runner.schedule import MIN_RUNS

_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_RUN_OVERTIME_S, _TURN_OVERTIME_S = 2.0, 0.5
# A comparison's round has at least this many turns.
MIN_TURNS = 4
_FEWEST_SPARE, _MOST_SPARE = 3, 32


class SampleOrder:
    """An order in which every part has the same mix of sizes, and of early and late files."""

    def __init__(self, samples: list[Tensors]) -> None:
        keys = [(sum(a.size for a in s.values()), *(a.shape for a in s.values())) for s in samples]
        ranks = {key: rank for rank, key in enumerate(sorted(set(keys)))}
        self._shapes = np.array([ranks[key] for key in keys], float)
        self.by_size = np.argsort(self._shapes, kind="stable")
        # Multiples of the golden ratio, modulo 1, are spread evenly however few are taken.
        order = self.by_size[np.argsort(np.arange(len(keys)) * _GOLDEN_RATIO % 1)]
        # The cold start and the fingerprint are of the first sample.
        self.order = np.roll(order, -int(order.argmin()))

    def labelled(self, queries: Queries, cycle: SampleCycle) -> Queries:
        """Add each query's sample and shape. A loop with several streams gives the positions."""
        positions = queries.sample
        if positions is None:
            positions = cycle.first + np.arange(len(queries.start_ms), dtype=float)
        sample = self.order[positions.astype(int) % len(self.order)]
        shape = self._shapes[sample] if self._shapes.any() else None
        return structs.replace(queries, sample=sample.astype(float), shape=shape)


class Cursor:
    """The position in that order at which a build's next measurement continues.

    If a whole pass is too long for one run, each run times a fifth of it if it can. The sides of a
    comparison then time the same samples, whatever their speeds.
    """

    def __init__(self, samples: int, streams: int) -> None:
        self.samples, self._streams, self._next = samples, streams, 0

    def for_run(self, config: LoopConfig, fixed_warmup: bool) -> LoopConfig:
        """Return a run's config. It has spare queries, to replace those of the warm-up."""
        if (samples := self.samples) == 1:
            return config
        spare = 0 if fixed_warmup else min(max(samples // 20, _FEWEST_SPARE), _MOST_SPARE)
        part = math.ceil(samples / MIN_RUNS)
        cycle = SampleCycle(
            samples, self._next, spare, part, _RUN_OVERTIME_S, config.duration_s / 2
        )
        return config._replace(cycle=cycle)

    def for_turn(self, config: LoopConfig) -> tuple[LoopConfig, LoopConfig | None]:
        """Return the configs of a turn, which has one spare query, and of its untimed lead-in.

        A lead-in that took its samples from the order would tend to take the short ones.
        """
        if (samples := self.samples) == 1:
            return config, None
        part = math.ceil(samples / (MIN_RUNS * MIN_TURNS))
        cycle = SampleCycle(samples, self._next, 1, part, _TURN_OVERTIME_S, 2 * _TURN_OVERTIME_S)
        timed = config._replace(warmup_s=0.0, min_queries=config.min_queries + 1, cycle=cycle)
        return timed, LoopConfig(config.warmup_s, 1, config.max_queries)

    def advance(self, cycle: SampleCycle | None, queries: Queries) -> None:
        if cycle:
            count = len(queries.start_ms) // self._streams
            self._next = (cycle.first + count - min(cycle.spare, count // 2)) % self.samples
