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
    value, burst = percentile(pooled, percent), _burst_size(runs, share)
    count = max(int(len(pooled) / burst), 1)
    # The chance that at most 0, 1, 2, ... independent queries exceed the true percentile.
    at_most = bdtr(np.arange(min(count, int(2 * share * count) + 20) + 1), count, share)
    fewest, most = (int(np.searchsorted(at_most, p, "right")) for p in (1 - confidence, confidence))

    if len(runs) == 1:
        of_mean = float(ndtri(confidence)) * _ASSUMED_PROCESS_SD
    else:
        sd = float(np.std(_log_levels(runs), ddof=1))
        of_mean = t_factor(len(runs) - 1, 2 * confidence - 1) * sd / math.sqrt(len(runs))

    low = high = None
    if (rank := math.ceil((most + 1) * burst)) <= len(pooled):
        low = value / math.exp(math.hypot(max(math.log(value / pooled[rank - 1]), 0), of_mean))
    if fewest and len(runs) > 1:
        bound = pooled[int((fewest - 1) * burst)]
        of_queries = max(math.log(bound / value), 0)
        of_spread = max(_with_slower_processes(runs, share, confidence) - math.log(value), 0)
        high = value * math.exp(math.hypot(of_queries, of_mean, of_spread))
    return Estimate(value, low, high)


def _log_levels(runs: Sequence[Column]) -> Column:
    return np.log([np.median(run) for run in runs])


def _with_slower_processes(runs: Sequence[Column], share: float, confidence: float) -> float:
    """Return the percentile's logarithm if processes differ as much as these few runs allow."""
    from scipy.special import chdtri, ndtr

    levels, dof = _log_levels(runs), len(runs) - 1
    sd = max(float(np.std(levels, ddof=1)) * math.sqrt(dof / chdtri(dof, confidence)), 1e-9)
    relative = np.concatenate([run / np.median(run) for run in runs])
    logs = np.log(np.quantile(relative, (np.arange(_QUANTILES) + 0.5) / _QUANTILES))
    low, high = logs[0], logs[-1] + 6 * sd
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (middle, high) if ndtr((logs - middle) / sd).mean() > share else (low, middle)
    return float(levels.mean() + high)


def _burst_size(runs: Sequence[Column], share: float) -> float:
    """Return the size of the burst that a slow query is in, on average. It is 1 if none are."""
    relative = [run / np.median(run) for run in runs]
    threshold = np.quantile(np.concatenate(relative), 1 - share)
    sizes: list[int] = []
    for run in relative:
        slow = np.flatnonzero(run > threshold)
        sizes += map(len, np.split(slow, np.flatnonzero(np.diff(slow) > _BURST_GAP) + 1))
    return float(np.square(sizes).sum() / sum(sizes)) if any(sizes) else 1.0
