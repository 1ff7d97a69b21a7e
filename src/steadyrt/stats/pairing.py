"""Pairs the runs of two sides that were measured alternately."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from steadyrt.records.columns import Column

# Sides alternate if they give this share of the pairs that perfect alternation would.
MIN_PAIR_SHARE = 0.7
MIN_PAIRS, MIN_PAIRS_FOR_TREND = 2, 3


class Pairs(NamedTuple):
    of_a: Column
    of_b: Column
    """For each run, the number of its pair. A pair can contain several runs of a side."""
    a_s: Column
    b_s: Column

    @property
    def size(self) -> int:
        return int(self.of_a.max()) + 1

    def values(self, a: Column, b: Column) -> tuple[Column, Column]:
        """Return each pair's two means, as if B's had on average been measured at A's times."""
        a, a_s = _means(self.of_a, a), _means(self.of_a, self.a_s)
        b, b_s = _means(self.of_b, b), _means(self.of_b, self.b_s)
        if self.size < MIN_PAIRS_FOR_TREND:
            return a, b
        # In the order A, B, A, B, a steady drift is the same in every pair, and biases B.
        middles = (a_s + b_s) / 2 - (a_s + b_s).mean() / 2
        slope = middles @ np.log(a * b) / 2 / (middles @ middles)
        # Correcting each pair by its own gap would also take away some of their true scatter.
        return a, b * np.exp(-slope * (b_s - a_s).mean())


def pair_by_time(a_s: Sequence[float], b_s: Sequence[float]) -> Pairs | None:
    """Return pairs that end as soon as both sides have run. None if the sides do not alternate.

    The runs of a side that share one time count as one, as do those of a record.
    """
    times = set(a_s), set(b_s)
    ends, seen = [], set[int]()
    for time in sorted(times[0] | times[1]):
        seen |= {side for side in (0, 1) if time in times[side]}
        if len(seen) == len(times):
            ends.append(time)
            seen = set()
    if len(ends) < max(MIN_PAIRS, MIN_PAIR_SHARE * min(map(len, times))):
        return None
    of_a, of_b = (np.searchsorted(ends[:-1], one).astype(float) for one in (a_s, b_s))
    return Pairs(of_a, of_b, np.array(a_s), np.array(b_s))


def _means(groups: Column, values: Column) -> Column:
    numbers = groups.astype(int)
    means: Column = np.bincount(numbers, values) / np.bincount(numbers)
    return means
