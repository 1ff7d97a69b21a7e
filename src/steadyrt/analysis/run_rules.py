"""Findings on one run, live or read from files. Each rule's docstring is its condition."""

from steadyrt.records.columns import Queries
from steadyrt.records.finding import Finding
from steadyrt.records.run import SteadyState

WARMUP_BIAS = 0.005


def dimension_filled(shapes: dict[str, str]) -> Finding | None:
    """Nothing gave a size for a dynamic dimension of these inputs."""
    if not shapes:
        return None
    listed = ",".join(f"{name}:{shape}" for name, shape in shapes.items())
    return Finding(
        id="dynamic-dimension-defaulted",
        severity="warning",
        message=f"Dynamic dimensions were left open and set to 1: {listed}.",
        remedy="Pass --shapes with the sizes that your application uses.",
    )


def warmup_too_short(samples: Queries, first_timed: int, steady: SteadyState) -> Finding | None:
    """A fixed warm-up ended before the real one, by enough to move the mean."""
    start, steady_ms = steady.start_query, steady.mean_ms
    if not (start and steady_ms and start > first_timed):
        return None
    bias = samples.latency_ms[first_timed:].mean() / steady_ms - 1
    if abs(bias) <= WARMUP_BIAS:
        return None
    settled_ms = samples.start_ms[start]
    return Finding(
        id="warmup-too-short",
        severity="warning",
        message=f"Latency settled at {steady_ms:.4g} ms only after {settled_ms:.0f} ms, so the "
        f"summary's mean is off by {bias:+.1%}.",
        remedy=f"Pass --warmUp={settled_ms * 1.5:.0f}, or use steadyrt bench.",
    )
