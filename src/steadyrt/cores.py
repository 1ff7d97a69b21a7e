"""The CPU cores that this process may use."""

from contextlib import suppress

import psutil


def usable_cores() -> list[int]:
    with suppress(AttributeError):  # macOS has no affinity.
        return psutil.Process().cpu_affinity() or [0]
    return list(range(psutil.cpu_count() or 1))


def usual_threads() -> int:
    """Return the runtimes' default thread count: one for each physical core."""
    usable = len(usable_cores())
    return min(psutil.cpu_count(logical=False) or usable, usable)
