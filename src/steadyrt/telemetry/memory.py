"""The host's memory, where Linux tells it."""

import re
from contextlib import suppress
from pathlib import Path


def peak_bytes() -> int | None:
    """The most that this process has held. `ru_maxrss` would start at the parent's size."""
    return _figure(Path("/proc/self/status"), r"VmHWM:\s*(\d+) kB", 1024)


def available_bytes(root: Path = Path("/")) -> int | None:
    """What the system has to spare, or the container's limit if that is less."""
    limits = (
        _figure(root / "proc/meminfo", r"MemAvailable:\s*(\d+) kB", 1024),
        _figure(root / "sys/fs/cgroup/memory.max", r"^(\d+)"),
        _figure(root / "sys/fs/cgroup/memory/memory.limit_in_bytes", r"^(\d+)"),
    )
    return min(filter(None, limits), default=None)


def _figure(path: Path, pattern: str, unit: int = 1) -> int | None:
    with suppress(OSError):
        if found := re.search(pattern, path.read_text()):
            return int(found[1]) * unit
    return None
