"""Descriptive statistics that equal trtexec's on the same rows."""

import numpy as np

from steadyrt.records.columns import Column
from steadyrt.records.figures import Summary


def trtexec_percentile(ordered: Column, percent: float) -> float:
    # trtexec indexes in float32, which can pick another row than float64 would.
    above = (np.float32(1) - np.float32(percent) / np.float32(100)) * np.float32(len(ordered))
    return float(ordered[max(len(ordered) - 1 - int(above), 0)])


def summarise(values: Column) -> Summary:
    ordered = np.sort(values)
    count = len(ordered)
    return Summary(
        min=float(ordered[0]),
        max=float(ordered[-1]),
        mean=float(ordered.mean()),
        median=float(ordered[(count - 1) // 2] + ordered[count // 2]) / 2,
        p90=trtexec_percentile(ordered, 90),
        p95=trtexec_percentile(ordered, 95),
        p99=trtexec_percentile(ordered, 99),
    )
