"""Formats numbers, with only the digits that their intervals support."""

import math
from collections.abc import Sequence

from steadyrt.records.figures import Estimate

TIME_NAMES = {
    "latency": "latency",
    "median": "median latency",
    "p99": "p99 latency",
    "compute": "compute time",
    "throughput": "time per query",
}


def rounded(value: float, digits: int = 3) -> str:
    if not math.isfinite(value):
        return str(value)
    # Rounding first lets 9.96 become 10, not 10.0.
    value = float(f"{value:.{digits}g}") if abs(value) < 10**digits else value
    return _fixed(value, digits - 1 - math.floor(math.log10(abs(value)))) if value else "0"


def format_estimate(estimate: Estimate) -> tuple[str, str]:
    """Return the value and its interval, to the digit at which the margin is between 3 and 30."""
    value, low, high = estimate.value, estimate.low, estimate.high
    if low is None or high is None:
        return rounded(value), "unknown"
    if _has_no_spread(estimate):
        return rounded(value, 4), "no spread"
    decimals = -math.floor(math.log10(min((high - low) / 2, value) / 3))
    return _fixed(value, decimals), f"{_fixed(low, decimals)} to {_fixed(high, decimals)}"


def _has_no_spread(estimate: Estimate) -> bool:
    """Equal values can differ from their own mean by a rounding error."""
    return math.isclose(estimate.low or 0, estimate.high or 0, rel_tol=1e-12)


def with_interval(estimate: Estimate, unit: str) -> str:
    value, interval = format_estimate(estimate)
    return f"{value} {unit}" if estimate.low is None else f"{value} {unit} ({interval})"


def plus_minus(estimate: Estimate) -> str:
    if estimate.margin is None:
        return ""
    return f" ±{0 if _has_no_spread(estimate) else rounded(estimate.margin * 100, 2)}%"


def time_and_margin(time_ms: Estimate) -> str:
    return f"{format_estimate(time_ms)[0]} ms{plus_minus(time_ms)}"


def signed(value: float, digits: int = 3) -> str:
    return ("+" if value > 0 else "") + rounded(value, digits)


def whole_range(low: float, high: float) -> str:
    return f"{low:.0f}" if round(low) == round(high) else f"{low:.0f} to {high:.0f}"


def percent(share: float) -> str:
    """Format a share with two digits, but none finer than a hundredth of a percent."""
    return f"{rounded(round(share * 100, 2), 2 if share >= 0.001 else 1)}%"


def spread(values: Sequence[float]) -> str:
    """Return by how many percent the largest value exceeds the smallest."""
    return percent(max(values) / min(values) - 1)


def duration(milliseconds: float) -> str:
    if milliseconds >= 600_000:
        return f"{rounded(milliseconds / 60_000, 2)} min"
    if milliseconds >= 1000:
        return f"{rounded(milliseconds / 1000, 2)} s"
    return f"{rounded(milliseconds, 2)} ms"


def _fixed(value: float, decimals: int) -> str:
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"
