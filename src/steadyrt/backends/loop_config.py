"""How long a loop runs, and when each query starts."""

import random
from collections.abc import Iterator
from itertools import islice
from time import perf_counter, sleep
from typing import NamedTuple

import numpy as np

from steadyrt.records.columns import Column


class SampleCycle(NamedTuple):
    """How a loop over several samples starts and ends, so that they count equally."""

    samples: int
    first: int
    """The index of the sample to start with."""
    spare: int
    """Queries at the start that do not count towards a pass."""
    part: int
    """If a whole pass takes too long, the loop ends on a multiple of this number of queries."""
    pass_overtime_s: float
    """How long the loop may continue in order to finish a pass."""
    part_overtime_s: float

    def may_end(self, queries: int, elapsed_s: float, late_s: float) -> bool:
        counted = queries - self.spare
        left = -counted % self.samples if counted > 0 else self.samples - counted
        if left * elapsed_s / max(queries, 1) <= self.pass_overtime_s:
            return left == 0
        return (counted > 0 and counted % self.part == 0) or late_s > self.part_overtime_s


class LoopConfig(NamedTuple):
    duration_s: float
    min_queries: int
    max_queries: int
    warmup_s: float = 0.0
    """Time before `duration_s` and `min_queries` start to count."""
    idle_s: float = 0.0
    """A pause between the queries that follow the warm-up."""
    rate_qps: float | None = None
    """Queries arrive at this rate, whether or not the earlier ones are done."""
    poisson_seed: int | None = None
    """None for evenly spaced arrivals."""
    cycle: SampleCycle | None = None
    """None if there is only one sample."""

    @property
    def first_sample(self) -> int:
        """Return the index of the sample that the first query uses."""
        return self.cycle.first if self.cycle else 0

    def query_numbers(self, origin_s: float, first: int = 0) -> Iterator[int]:
        """Yield query numbers from `first`, until both minimums or the maximum are reached."""
        if self.rate_qps:
            yield from (first + number for number in self._at_fixed_rate(origin_s))
            return
        count, last, end = first, first + self.max_queries, perf_counter() + self.warmup_s
        while count < last - self.min_queries and perf_counter() < end:
            yield count
            count += 1
        fewest, end = count + self.min_queries, perf_counter() + self.duration_s
        idle_s = self.idle_s
        for number in range(count, last):
            if number >= fewest and perf_counter() >= end and self._may_end(number - count, end):
                return
            if idle_s and number > count:
                sleep(idle_s)
            yield number

    def _may_end(self, queries: int, end_s: float) -> bool:
        late_s = perf_counter() - end_s
        return not self.cycle or self.cycle.may_end(queries, self.duration_s + late_s, late_s)

    def _at_fixed_rate(self, origin_s: float) -> Iterator[int]:
        for number, due_s in enumerate(islice(self._arrivals_s(), self.max_queries)):
            now_s = perf_counter() - origin_s
            is_over = number >= self.min_queries and max(now_s, due_s) >= self.duration_s
            if is_over and self._may_end(number, origin_s + self.duration_s):
                return
            if due_s > now_s:
                sleep(due_s - now_s)
            yield number

    def _arrivals_s(self) -> Iterator[float]:
        assert self.rate_qps
        rng, due_s = random.Random(self.poisson_seed), 0.0
        while True:
            even = self.poisson_seed is None
            due_s += 1 / self.rate_qps if even else rng.expovariate(self.rate_qps)
            yield due_s

    def rate_columns(self, submitted_ms: Column, took_ms: Column) -> dict[str, Column]:
        """Return the columns that a fixed rate changes: latency includes the wait in the queue."""
        if not self.rate_qps:
            return {}
        due_ms = np.fromiter(self._arrivals_s(), float, len(submitted_ms)) * 1e3
        wait_ms = np.maximum(submitted_ms - due_ms, 0)
        return {"wait_ms": wait_ms.round(6), "latency_ms": (wait_ms + took_ms).round(6)}
