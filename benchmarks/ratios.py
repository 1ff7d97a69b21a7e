"""The ratio of two things measured in pairs."""

import numpy as np
from scipy import stats

from steadyrt.records.figures import Estimate


def typical_ratio(numerators, denominators):
    """The geometric mean with its 95% interval. Noise would push the plain mean upwards."""
    logs = np.log(numerators / denominators)
    half_width = stats.t.ppf(0.975, len(logs) - 1) * stats.sem(logs)
    return Estimate(*np.exp(logs.mean() + np.array([0, -half_width, half_width])).tolist())


def ratio_text(numerators, denominators):
    ratio = typical_ratio(numerators, denominators)
    return f"{ratio.value:.3f} ({ratio.low:.3f} to {ratio.high:.3f})"
