"""How many threads a runtime on the CPU may use."""

import os
import sys

import psutil


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def usual_threads() -> int:
    """One for each physical core, as the runtimes choose."""
    return min(psutil.cpu_count(logical=False) or usable_cores(), usable_cores())


def thread_counts() -> list[int]:
    usual = usual_threads()
    return sorted({1, max(usual // 4, 1), max(usual // 2, 1), usual})
