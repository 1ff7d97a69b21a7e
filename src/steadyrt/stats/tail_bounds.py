"""One-sided bounds on a high percentile of all queries, from a few runs.

The uncertainties are added in quadrature. That of the queries assumes no distribution: it counts
how many lie above the bound. Those of the processes' mean and spread assume log-normal levels.
"""

import math
from collections.abc import Sequence

import numpy as np

from steadyrt.records.columns import Column
from steadyrt.records.figures import Estimate
from steadyrt.stats.intervals import t_factor
from steadyrt.stats.percentiles import percentile

# One run shows nothing of how processes differ. This allows for a very noisy machine.
_ASSUMED_PROCESS_SD = 0.2
# Slow queries that are no further apart than this belong to one burst.
_BURST_GAP = 2
_QUANTILES = 1000


def queries_needed(percent: float, confidence: float = 0.95) -> int:
    """Return how many independent queries an upper bound takes: 299 for the 99th percentile."""
    return math.ceil(math.log(1 - confidence) / math.log(percent / 100))


def percentile_bounds(runs: Sequence[Column], percent: float, confidence: float = 0.95) -> Estimate:
    """Return the percentile of all queries, with a lower and an upper bound at this confidence.

    There is no upper bound with one run, or with too few independent queries.
    """
    from scipy.special import bdtr, ndtri

    pooled, share = np.sort(np.concatenate(runs))[::-1], 1 - percent / 100
    medians = np.array([np.median(run) for run in runs])
    levels, relative = np.log(medians), [run / own for run, own in zip(runs, medians, strict=True)]
    value, burst = percentile(pooled, percent), _burst_size(relative, share)
    count = max(int(len(pooled) / burst), 1)
    # The chance that at most 0, 1, 2, ... independent queries exceed the true percentile.
    at_most = bdtr(np.arange(min(count, int(2 * share * count) + 20) + 1), count, share)
    fewest, most = (int(np.searchsorted(at_most, p, "right")) for p in (1 - confidence, confidence))

    if len(runs) == 1:
        of_mean = float(ndtri(confidence)) * _ASSUMED_PROCESS_SD
    else:
        sd = float(np.std(levels, ddof=1))
        of_mean = t_factor(len(runs) - 1, 2 * confidence - 1) * sd / math.sqrt(len(runs))

    low = high = None
    if (rank := math.ceil((most + 1) * burst)) <= len(pooled):
        low = value / math.exp(math.hypot(max(math.log(value / pooled[rank - 1]), 0), of_mean))
    if fewest and len(runs) > 1:
        bound = pooled[int((fewest - 1) * burst)]
        of_queries = max(math.log(bound / value), 0)
        slower = _with_slower_processes(levels, np.concatenate(relative), share, confidence)
        of_spread = max(slower - math.log(value), 0)
        high = value * math.exp(math.hypot(of_queries, of_mean, of_spread))
    return Estimate(value, low, high)


def _with_slower_processes(
    levels: Column, relative: Column, share: float, confidence: float
) -> float:
    """Return the percentile's logarithm if processes differ as much as these few runs allow.

    `levels` has the logarithm of each run's median, and `relative` each query over that median.
    """
    from scipy.special import chdtri, ndtr

    dof = len(levels) - 1
    sd = max(float(np.std(levels, ddof=1)) * math.sqrt(dof / chdtri(dof, confidence)), 1e-9)
    # np.quantile is slow for so many.
    ranks = (np.arange(_QUANTILES) + 0.5) / _QUANTILES * (len(relative) - 1)
    logs = np.log(np.interp(ranks, np.arange(len(relative)), np.sort(relative)))
    low, high = logs[0], logs[-1] + 6 * sd
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (middle, high) if ndtr((logs - middle) / sd).mean() > share else (low, middle)
    return float(levels.mean() + high)


def _burst_size(relative: Sequence[Column], share: float) -> float:
    """Return the size of the burst that a slow query is in, on average. It is 1 if none are."""
    threshold = np.quantile(np.concatenate(relative), 1 - share)
    # The gap after each run keeps a burst within one.
    gap = np.zeros(_BURST_GAP, bool)
    slow = np.flatnonzero(np.concatenate([x for run in relative for x in (run > threshold, gap)]))
    ends = np.flatnonzero(np.diff(slow) > _BURST_GAP) + 1
    sizes = np.diff([0, *ends, len(slow)])
    return float(np.square(sizes).sum() / len(slow)) if len(slow) else 1.0
