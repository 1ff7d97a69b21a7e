"""Intervals for the ratio of two means, and the verdict that such an interval gives."""

import math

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


def paired_ratio(a: Column, b: Column, confidence: float, *, sequential: bool) -> Estimate:
    """Return B's mean over A's, from pairs that were measured together. Shared noise cancels."""
    ratio, count = float(b.mean() / a.mean()), len(a)
    if count < 2:
        return Estimate(ratio)
    error = float((b / b.mean() - a / a.mean()).std(ddof=1)) / math.sqrt(count)
    widening = sequential_widening(count) if sequential else FIXED_WIDENING
    return _around(ratio, t_factor(count - 1, confidence) * widening * error)


def unpaired_ratio(
    a: Column, b: Column, confidence: float, noise: tuple[float, float] = (0, 0)
) -> Estimate:
    """Return B's mean over A's with Welch's interval, or with Banerjee's for very few values.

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
    freedoms = np.subtract(counts, 1)
    if variances.any() and min(counts) >= MIN_FOR_WELCH - (len(a) == len(b)):
        shares = variances / variances.sum()
        freedoms = np.full(2, 1 / (shares**2 / freedoms).sum())
    factors = np.array([t_factor(freedom, confidence) for freedom in freedoms])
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
