"""Intervals for one mean over another, and what they allow one to say."""

import math

import numpy as np

from steadyrt.records.columns import Column
from steadyrt.records.comparison import Verdict
from steadyrt.records.figures import Estimate
from steadyrt.stats.intervals import sequential_widening, serial_widening, t_factor

# Student's interval errs 5% of the time on normal values, and builds are seldom quite normal.
FIXED_WIDENING = 1.1


def paired_ratio(a: Column, b: Column, confidence: float, *, sequential: bool) -> Estimate:
    """From pairs that were measured together, so that what they shared cancels."""
    ratio, count = float(b.mean() / a.mean()), len(a)
    if count < 2:
        return Estimate(ratio)
    error = float((b / b.mean() - a / a.mean()).std(ddof=1)) / math.sqrt(count)
    widening = sequential_widening(count) if sequential else FIXED_WIDENING
    return _around(ratio, t_factor(count - 1, confidence) * widening * error)


def unpaired_ratio(
    a: Column, b: Column, confidence: float, noise: tuple[float, float] = (0, 0)
) -> Estimate:
    """Banerjee's interval, which unlike Welch's holds for any two variances and counts.

    `noise` is the least that each side's values can scatter, as a share of their mean.
    """
    ratio = float(b.mean() / a.mean())
    if min(len(a), len(b)) < 2:
        return Estimate(ratio)
    margins = (
        t_factor(len(side) - 1, confidence)
        * max(float(np.std(side, ddof=1) / side.mean()) * serial_widening(side), least)
        / math.sqrt(len(side))
        for side, least in zip((a, b), noise, strict=True)
    )
    return _around(ratio, math.hypot(*margins))


def _around(ratio: float, margin: float) -> Estimate:
    factor = math.exp(min(margin, 50))
    return Estimate(ratio, ratio / factor, ratio * factor)


def judge(ratio: Estimate, margin: float) -> Verdict:
    if ratio.low is None or ratio.high is None:
        return "inconclusive"
    if 1 - margin <= ratio.low and ratio.high <= 1 + margin:
        return "equivalent"
    return "slower" if ratio.low > 1 else "faster" if ratio.high < 1 else "inconclusive"
