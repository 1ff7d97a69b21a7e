"""The host: its CPU's settings and load, and its memory."""

from collections import Counter
from contextlib import suppress

import psutil

from steadyrt.cores import usable_cores
from steadyrt.processes import process_tree
from steadyrt.records.machine import CpuFacts, HostState
from steadyrt.telemetry import sysfs

# The kernel counts in hundredths of a second, so a shorter period shows only rounding.
_SHORTEST_S = 0.2
_KHZ = 1e-3
_CPUFREQ = "sys/devices/system/cpu/cpu{}/cpufreq/scaling_"


def core_mhz(pid: int | None = None) -> float | None:
    """Return the clock of the core that last ran the process, but not a VM's nominal clock."""
    with suppress(psutil.Error, AttributeError):  # Only Linux and BSD say which core.
        return sysfs.number(f"{_CPUFREQ.format(psutil.Process(pid).cpu_num())}cur_freq", _KHZ)
    return None


def cpu_facts() -> CpuFacts:
    prefix = _CPUFREQ.format(usable_cores()[0])
    return CpuFacts(
        governor=sysfs.text(f"{prefix}governor"),
        cpu_mhz=core_mhz(),
        min_mhz=sysfs.number(f"{prefix}min_freq", _KHZ),
        max_mhz=sysfs.number(f"{prefix}max_freq", _KHZ),
        load=psutil.getloadavg()[0],
    )


class HostMeter:
    """Reads counters before and after a process's work, so that nothing runs beside it."""

    def __init__(self, pid: int | None = None) -> None:
        self._pid = pid
        self._before = self._cpu_seconds()

    def _cpu_seconds(self) -> Counter[str]:
        seconds, cores = Counter[str](), set(usable_cores())
        with suppress(psutil.Error, OSError):
            for core, times in enumerate(psutil.cpu_times(percpu=True)):
                if core in cores:
                    seconds.update(times._asdict())
            # On Windows, the worker is a child of its environment's launcher.
            for process in [psutil.Process(), *(process_tree(self._pid) if self._pid else ())]:
                # The last two are those of its children that have ended, such as a program.
                seconds.update({"ours": sum(process.cpu_times()[:4])})
        return seconds

    def state(self, other_gpu_processes: int | None = None) -> HostState:
        spent = self._cpu_seconds()
        spent.subtract(self._before)
        idle = spent["idle"] + spent["iowait"]
        busy = sum(spent[kind] for kind in ("user", "nice", "system", "irq", "softirq"))
        total = idle + busy + spent["steal"]

        def share(seconds: float) -> float | None:
            counted = total >= _SHORTEST_S * len(usable_cores())
            return round(100 * max(seconds, 0) / total, 1) if counted else None

        return HostState(
            steal_percent=share(spent["steal"]),
            others_percent=share(busy - spent["ours"]),
            idle_percent=share(idle),
            cpu_mhz=core_mhz(self._pid),
            load=psutil.getloadavg()[0],
            other_gpu_processes=other_gpu_processes,
        )


def peak_bytes() -> float | None:
    """Return this process's peak memory. `ru_maxrss` would start at the parent's size."""
    return sysfs.number("proc/self/status", 1024, r"VmHWM:\s*(\d+) kB")


def available_bytes() -> float:
    """Return the system's available memory, or the container's limit if that is less."""
    limits = ("sys/fs/cgroup/memory.max", "sys/fs/cgroup/memory/memory.limit_in_bytes")
    return min([psutil.virtual_memory().available, *filter(None, map(sysfs.number, limits))])
