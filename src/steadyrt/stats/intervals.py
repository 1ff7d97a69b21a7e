"""95% intervals for a mean, from independent units or from one correlated series."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from steadyrt.records.columns import Column
from steadyrt.records.figures import Estimate

BATCHES = 10
MIN_BATCHES = 5
# Stopping as soon as an interval is narrow favours samples whose spread is small by luck, and
# Student's interval then covers 92% at worst. Widening by 1 + this/√n restores 95% at every
# ratio of noise to target; benchmarks/calibration.py shows it.
SEQUENTIAL_WIDENING = 0.6
# Limits of `serial_score`. A hint is enough to widen an interval, but not to tell the user.
SERIAL_HINT, SERIAL_LIKELY, SERIAL_SHOWN = 0.5, 1.0, 1.645
MIN_FOR_SERIAL = 6


def t_factor(dof: float, confidence: float = 0.95) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(dof, (1 + confidence) / 2))


def sequential_widening(count: int) -> float:
    return 1 + SEQUENTIAL_WIDENING / math.sqrt(count)


def short_term_variance(values: Sequence[float] | Column) -> float:
    """Estimate the variance from successive differences, which a slow change hardly affects."""
    return float(np.mean(np.diff(values) ** 2)) / 2


def serial_score(values: Sequence[float] | Column) -> float:
    """Return von Neumann's statistic for serial correlation, in standard errors."""
    count = len(values)
    if count < MIN_FOR_SERIAL or not np.ptp(values):
        return 0.0
    ratio = short_term_variance(values) / float(np.var(values, ddof=1))
    return (1 - ratio) / math.sqrt((count - 2) / (count**2 - 1))


def serial_widening(values: Sequence[float] | Column, shrinkage: int = 0) -> float:
    """Return the factor by which lag-1 correlation widens an interval.

    `shrinkage` pulls the correlation towards 0, as that many independent values would.
    """
    centred = np.asarray(values) - np.mean(values)
    if not (spread := float(centred @ centred)):
        return 1.0
    lag_one = float(centred[1:] @ centred[:-1]) / spread + 1 / len(centred)
    lag_one = min(max(lag_one * len(centred) / (len(centred) + shrinkage), 0), 0.8)
    return math.sqrt((1 + lag_one) / (1 - lag_one))


def standard_error(series: Column, centre: Callable[[Column], Any] = np.mean) -> float | None:
    """Return the standard error of a correlated series' mean or median, from its batches."""
    means = [float(centre(series[part])) for part in batches(len(series))]
    if len(means) < 2:
        return None
    return float(np.std(means, ddof=1)) / math.sqrt(len(means)) * serial_widening(means)


def mean_interval(values: Sequence[float] | Column, *, sequential: bool = False) -> Estimate:
    """Return the mean of independent, positive values.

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
    """Cut a series into batches, so few and long that their means are almost independent."""
    pieces = min(BATCHES, count) if count >= MIN_BATCHES else 1
    edges = np.linspace(0, count, pieces + 1).round().astype(int).tolist()
    return [slice(edges[i], edges[i + 1]) for i in range(pieces)]


def batch_interval(series: Column, *, sequential: bool) -> Estimate:
    """Return the mean of one correlated series, with an interval from its batch means."""
    means = [float(series[part].mean()) for part in batches(len(series))]
    return series_interval(float(series.mean()), means, sequential=sequential)


def series_interval(value: float, per_part: Sequence[float], *, sequential: bool) -> Estimate:
    """Return `value` with an interval, from the same figure in consecutive batches or runs."""
    margin = mean_interval(per_part, sequential=sequential).margin
    if margin is None:
        return Estimate(value)
    margin *= serial_widening(per_part)
    if serial_score(per_part) > SERIAL_HINT:
        # A short series understates its own correlation.
        thirds = [float(part.mean()) for part in np.array_split(np.asarray(per_part), 3)]
        margin = max(margin, mean_interval(thirds).margin or 0)
    return Estimate(value, value / (1 + margin), value * (1 + margin))
