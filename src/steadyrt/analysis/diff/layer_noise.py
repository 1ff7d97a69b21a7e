"""A layer's time in two profiles."""

from steadyrt.records.diff import Change


def profiled_pair(change: Change) -> tuple[float, float]:
    """Its time in A and in B; 0 where a side has no such layer."""
    a_ms, b_ms = (choice.average_ms or 0 if choice else 0 for choice in (change.a, change.b))
    return a_ms, b_ms
