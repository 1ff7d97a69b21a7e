"""The ratio of two means: which runs form pairs, its interval, and its verdict."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from steadyrt.records.columns import Column
from steadyrt.records.comparison import Verdict
from steadyrt.records.figures import Estimate
from steadyrt.stats.intervals import sequential_widening, serial_widening, t_factor

# Student's interval misses 5% of the time on normal values, and builds are seldom quite normal.
FIXED_WIDENING = 1.1
# Welch's interval misses too often if one side has fewer values than this and the other has more.
MIN_FOR_WELCH = 4
# The correlation of a few values is mostly noise.
_SERIAL_SHRINKAGE = 4
# Sides alternate if they give this share of the pairs that perfect alternation would.
MIN_PAIR_SHARE = 0.7
MIN_PAIRS, MIN_PAIRS_FOR_TREND = 2, 3


def paired_ratio(a: Column, b: Column, confidence: float, *, sequential: bool) -> Estimate:
    """Return B's mean divided by A's, from pairs measured together. Shared noise cancels."""
    ratio, count = float(b.mean() / a.mean()), len(a)
    if count < 2:
        return Estimate(ratio)
    error = float((b / b.mean() - a / a.mean()).std(ddof=1)) / math.sqrt(count)
    widening = sequential_widening(count) if sequential else FIXED_WIDENING
    return _around(ratio, t_factor(count - 1, confidence) * widening * error)


def unpaired_ratio(
    a: Column, b: Column, confidence: float, noise: tuple[float, float] = (0, 0)
) -> Estimate:
    """Return B's mean divided by A's, with Welch's interval, or Banerjee's for very few values.

    `noise` is the least that each side's values can scatter, as a share of their mean.
    """
    ratio, counts = float(b.mean() / a.mean()), (len(a), len(b))
    if min(counts) < 2:
        return Estimate(ratio)
    spreads = (
        float(np.std(side, ddof=1) / side.mean()) * serial_widening(side, _SERIAL_SHRINKAGE)
        for side in (a, b)
    )
    variances = np.maximum(list(spreads), noise) ** 2 / counts
    dofs = np.subtract(counts, 1)
    if variances.any() and min(counts) >= MIN_FOR_WELCH - (len(a) == len(b)):
        shares = variances / variances.sum()
        dofs = np.full(2, 1 / (shares**2 / dofs).sum())
    factors = np.array([t_factor(dof, confidence) for dof in dofs])
    return _around(ratio, math.sqrt(factors**2 @ variances))


def widened(ratio: Estimate, random: float, bias: float) -> Estimate:
    """Add the margin of an independent random error, and then a bias of up to this share."""
    if ratio.high is None or not (random or bias):
        return ratio
    margin = math.hypot(math.log(ratio.high / ratio.value), random)
    return _around(ratio.value, margin + math.log1p(bias))


def _around(ratio: float, margin: float) -> Estimate:
    factor = math.exp(min(margin, 50))
    return Estimate(ratio, ratio / factor, ratio * factor)


def judge(ratio: Estimate, margin: float) -> Verdict:
    if ratio.low is None or ratio.high is None:
        return "inconclusive"
    if 1 - margin <= ratio.low and ratio.high <= 1 + margin:
        return "equivalent"
    return "slower" if ratio.low > 1 else "faster" if ratio.high < 1 else "inconclusive"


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
