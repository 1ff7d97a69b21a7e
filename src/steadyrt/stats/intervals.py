"""95% intervals for a mean, from independent units or from one correlated series."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from steadyrt.records.columns import Column
from steadyrt.records.figures import Estimate

BATCHES = 10
MIN_BATCHES = 5
# Stopping as soon as an interval looks narrow favours samples whose spread is small by luck, and
# Student's interval then covers 92% at worst. Widening by 1 + this/√n restores 95% at every
# ratio of noise to target; benchmarks/coverage.py shows it.
SEQUENTIAL_WIDENING = 0.6


def t_factor(freedom: float, confidence: float = 0.95) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + confidence) / 2))


def sequential_widening(count: int) -> float:
    return 1 + SEQUENTIAL_WIDENING / math.sqrt(count)


def serial_widening(values: Sequence[float] | Column) -> float:
    """Neighbours that resemble each other carry less information."""
    centred = np.asarray(values) - np.mean(values)
    if not (spread := float(centred @ centred)):
        return 1.0
    lag_one = min(max(float(centred[1:] @ centred[:-1]) / spread + 1 / len(centred), 0), 0.8)
    return math.sqrt((1 + lag_one) / (1 - lag_one))


def standard_error(series: Column, centre: Callable[[Column], Any] = np.mean) -> float | None:
    """Of the mean or median of a correlated series, from its batches."""
    means = [float(centre(series[part])) for part in batches(len(series))]
    if len(means) < 2:
        return None
    return float(np.std(means, ddof=1)) / math.sqrt(len(means)) * serial_widening(means)


def mean_interval(values: Sequence[float] | Column, *, sequential: bool = False) -> Estimate:
    """The mean of independent, positive values.

    `sequential` says that their number was chosen by looking at this interval.
    """
    count, mean = len(values), float(np.mean(values))
    if count < 2 or mean <= 0:
        return Estimate(mean)
    factor = t_factor(count - 1) * (sequential_widening(count) if sequential else 1)
    margin = factor * float(np.std(values, ddof=1)) / math.sqrt(count) / mean
    # Timing noise is skewed upwards, and a time cannot be negative.
    return Estimate(mean, mean / (1 + margin), mean * (1 + margin))


def batches(count: int) -> list[slice]:
    """Consecutive stretches of a series, few and long so that their means are near independent."""
    pieces = min(BATCHES, count) if count >= MIN_BATCHES else 1
    edges = np.linspace(0, count, pieces + 1).round().astype(int).tolist()
    return [slice(edges[i], edges[i + 1]) for i in range(pieces)]


def batch_interval(series: Column, *, sequential: bool) -> Estimate:
    """The mean of one correlated series."""
    means = [float(series[part].mean()) for part in batches(len(series))]
    return series_interval(float(series.mean()), means, sequential=sequential)


def series_interval(value: float, per_part: Sequence[float], *, sequential: bool) -> Estimate:
    """An interval round `value`, from that figure in consecutive parts: batches, or runs."""
    margin = mean_interval(per_part, sequential=sequential).margin
    if margin is None:
        return Estimate(value)
    margin *= serial_widening(per_part)
    return Estimate(value, value / (1 + margin), value * (1 + margin))
