"""Findings on who else used the machine. Each rule's docstring is its condition."""

from collections.abc import Sequence
from statistics import median

from steadyrt.records.file_run import FileRun
from steadyrt.records.finding import Finding
from steadyrt.records.machine import HostState
from steadyrt.records.run import Run

STEAL_PERCENT = 2.0
OTHERS_PERCENT, IDLE_PERCENT = 15.0, 15.0


def lost_percent(host: HostState) -> float:
    """The CPU time that went elsewhere, counting other processes only if no core was left over."""
    crowded = host.idle_percent is not None and host.idle_percent < IDLE_PERCENT
    return (host.steal_percent or 0) + (host.others_percent or 0) * crowded


def cpu_contended(hosts: Sequence[HostState]) -> Finding | None:
    """In the typical run the hypervisor stole 2% of the CPU, or others took 15% of a full one."""
    steal = median(host.steal_percent or 0 for host in hosts)
    others = median(map(lost_percent, hosts)) - steal
    causes = []
    if steal >= STEAL_PERCENT:
        causes.append(f"the hypervisor gave {steal:.1f}% of it to other machines")
    if others >= OTHERS_PERCENT:
        causes.append(f"other processes took {others:.0f}% of it")
    if not causes:
        return None
    return Finding(
        id="cpu-contended",
        severity="warning",
        message=f"The CPU was busy: {' and '.join(causes)}.",
        remedy="Stop other work, or measure on a machine with cores of its own.",
    )


def gpu_shared(count: int) -> Finding | None:
    """Other processes have a context on the GPU."""
    if not count:
        return None
    return Finding(
        id="gpu-shared",
        severity="warning",
        message=f"{count} other process{'es are' if count > 1 else ' is'} on the GPU. Whatever "
        "they run takes turns with these queries.",
        remedy="See which with: nvidia-smi --query-compute-apps=pid,name --format=csv",
    )


def apply(runs: Sequence[Run | FileRun]) -> list[Finding]:
    if not (hosts := [run.host for run in runs if run.host]):
        return []
    others = max(host.other_gpu_processes or 0 for host in hosts)
    return list(filter(None, (gpu_shared(others), cpu_contended(hosts))))
