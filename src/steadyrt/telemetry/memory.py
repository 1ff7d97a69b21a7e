"""Reads the host's memory use."""

import psutil

from steadyrt.telemetry import sysfs


def peak_bytes() -> float | None:
    """Return this process's peak memory. `ru_maxrss` would start at the parent's size."""
    return sysfs.number("proc/self/status", 1024, r"VmHWM:\s*(\d+) kB")


def available_bytes() -> float:
    """Return the system's available memory, or the container's limit if that is less."""
    limits = ("sys/fs/cgroup/memory.max", "sys/fs/cgroup/memory/memory.limit_in_bytes")
    return min([psutil.virtual_memory().available, *filter(None, map(sysfs.number, limits))])
