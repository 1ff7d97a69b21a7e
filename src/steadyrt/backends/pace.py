"""How long a loop runs, and when each query starts."""

import random
from collections.abc import Iterator
from itertools import islice
from time import perf_counter, sleep
from typing import NamedTuple

import numpy as np

from steadyrt.records.columns import Column


class Pace(NamedTuple):
    duration_s: float
    min_queries: int
    max_queries: int
    warmup_s: float = 0.0
    """Time before `duration_s` and `min_queries` start to count."""
    idle_s: float = 0.0
    """A pause between the queries that follow the warm-up."""
    rate_qps: float | None = None
    """Queries fall due at this rate, whether or not the earlier ones are done."""
    poisson_seed: int | None = None
    """None for evenly spaced arrivals."""

    def ticks(self, origin_s: float) -> Iterator[int]:
        """Yields the number of each query until both minimums are met, or the maximum is."""
        if self.rate_qps:
            yield from self._when_due(origin_s)
            return
        count, end = 0, perf_counter() + self.warmup_s
        while count < self.max_queries - self.min_queries and perf_counter() < end:
            yield count
            count += 1
        floor, end = count + self.min_queries, perf_counter() + self.duration_s
        idle_s = self.idle_s
        for number in range(count, self.max_queries):
            if number >= floor and perf_counter() >= end:
                return
            if idle_s and number > count:
                sleep(idle_s)
            yield number

    def _when_due(self, origin_s: float) -> Iterator[int]:
        for number, due_s in enumerate(islice(self._due_s(), self.max_queries)):
            now_s = perf_counter() - origin_s
            if number >= self.min_queries and max(now_s, due_s) >= self.duration_s:
                return
            if due_s > now_s:
                sleep(due_s - now_s)
            yield number

    def _due_s(self) -> Iterator[float]:
        assert self.rate_qps
        draw, due_s = random.Random(self.poisson_seed), 0.0
        while True:
            even = self.poisson_seed is None
            due_s += 1 / self.rate_qps if even else draw.expovariate(self.rate_qps)
            yield due_s

    def counted_from_due(self, submitted_ms: Column, took_ms: Column) -> dict[str, Column]:
        """The columns that a rate changes. A query that starts late has kept its caller waiting."""
        if not self.rate_qps:
            return {}
        due_ms = np.fromiter(self._due_s(), float, len(submitted_ms)) * 1e3
        wait_ms = np.maximum(submitted_ms - due_ms, 0)
        return {"wait_ms": wait_ms.round(6), "latency_ms": (wait_ms + took_ms).round(6)}
