"""The host's memory."""

import psutil

from steadyrt.telemetry import sysfs


def peak_bytes() -> float | None:
    """The most that this process has held. `ru_maxrss` would start at the parent's size."""
    return sysfs.number("proc/self/status", 1024, r"VmHWM:\s*(\d+) kB")


def available_bytes() -> float:
    """What the system has to spare, or the container's limit if that is less."""
    limits = ("sys/fs/cgroup/memory.max", "sys/fs/cgroup/memory/memory.limit_in_bytes")
    return min([psutil.virtual_memory().available, *filter(None, map(sysfs.number, limits))])
