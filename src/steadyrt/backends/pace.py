"""How long a loop runs."""

from collections.abc import Iterator
from time import perf_counter, sleep
from typing import NamedTuple


class Pace(NamedTuple):
    duration_s: float
    min_queries: int
    max_queries: int
    warmup_s: float = 0.0
    """Time before `duration_s` and `min_queries` start to count."""
    idle_s: float = 0.0
    """A pause after each query that follows the warm-up."""

    def ticks(self) -> Iterator[int]:
        """Yields the number of each query until both minimums are met, or the maximum is."""
        count, end = 0, perf_counter() + self.warmup_s
        while count < self.max_queries - self.min_queries and perf_counter() < end:
            yield count
            count += 1
        floor, end = count + self.min_queries, perf_counter() + self.duration_s
        idle_s = self.idle_s
        for number in range(count, self.max_queries):
            if number >= floor and perf_counter() >= end:
                return
            yield number
            if idle_s:
                sleep(idle_s)
