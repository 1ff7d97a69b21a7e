"""Findings on the machine: how it is set up, its clocks, and what else runs on it."""

from collections.abc import Iterator, Sequence
from statistics import mean, median

from steadyrt.records.build import Build
from steadyrt.records.file_run import FileRun
from steadyrt.records.finding import Finding
from steadyrt.records.machine import CpuFacts, GpuFacts, HostState, is_jetson
from steadyrt.records.run import GpuState, Run

GPU_BUSY_PERCENT = 10
THROTTLED_SHARE = 0.05
CLOCK_SPREAD = 0.02
FIX_CLOCK = "sudo nvidia-smi --lock-gpu-clocks=MHZ"
STEAL_PERCENT = 2.0
OTHERS_PERCENT, IDLE_PERCENT = 15.0, 15.0
_FIXED_CPU_GOVERNORS = ("performance", "userspace", None)


def gpu_setup_findings(gpu: GpuFacts) -> list[Finding | None]:
    """Return the findings on a GPU's state before steadyrt runs anything on it."""
    found = [gpu_shared(gpu.processes or 0)]
    if not gpu.processes and (gpu.busy_percent or 0) >= GPU_BUSY_PERCENT:
        message = f"The GPU is {gpu.busy_percent:.0f}% busy with other work."
        found.append(
            Finding("gpu-shared", "warning", message, "Stop that work, such as a desktop.")
        )
    if gpu.throttled:
        message = f"The driver already throttles the GPU's clock: {', '.join(gpu.throttled)}."
        remedy = "Check its cooling, power and other users."
        found.append(Finding("throttled", "warning", message, remedy))
    if gpu.min_mhz and gpu.max_mhz and gpu.min_mhz < gpu.max_mhz and gpu.governor != "performance":
        message = f"The governor {gpu.governor} sets the GPU's clock by load, between "
        message += f"{gpu.min_mhz:.0f} and {gpu.max_mhz:.0f} MHz. So the first runs and infrequent "
        message += "queries are slower."
        remedy = "Pin the clock with: sudo jetson_clocks"
        found.append(Finding("clock-not-pinned", "warning", message, remedy))
    found.append(clock_capped(gpu))
    limit_w, default_w = gpu.power_limit_w, gpu.default_power_limit_w
    if limit_w and default_w and limit_w < 0.99 * default_w:
        message = f"The power limit is {limit_w:.0f} W, below its default of {default_w:.0f} W."
        remedy = f"If you do not want that: sudo nvidia-smi --power-limit={default_w:.0f}"
        found.append(Finding("power-limited", "info", message, remedy))
    return found


def clock_capped(gpu: GpuFacts) -> Finding | None:
    """Note a Jetson's power mode that keeps its GPU below the highest clock."""
    if not (gpu.max_mhz and gpu.top_mhz and gpu.max_mhz < 0.99 * gpu.top_mhz):
        return None
    fastest = max((name for name in gpu.power_modes if name.startswith("MAXN")), default=None)
    remedy = "See the mode with sudo nvpmodel -q, and the other modes in /etc/nvpmodel.conf."
    if fastest and fastest != gpu.power_mode:
        number = gpu.power_modes[fastest]
        remedy = f"If you deploy in that mode, keep it. For {fastest}: sudo nvpmodel -m {number}"
    mode = f"The power mode {gpu.power_mode}" if gpu.power_mode else "The power mode"
    message = f"{mode} caps the GPU at {gpu.max_mhz:.0f} of its {gpu.top_mhz:.0f} MHz."
    return Finding("power-mode-cap", "info", message, remedy)


def cpu_clock_not_pinned(cpu: CpuFacts) -> Finding | None:
    """Note a CPU governor that changes the clock with the load."""
    if cpu.governor in _FIXED_CPU_GOVERNORS or cpu.min_mhz == cpu.max_mhz:
        return None
    message = f"The CPU's governor is {cpu.governor}, so its clock changes with the load."
    remedy = "For steadier times: sudo cpupower frequency-set --governor performance"
    return Finding("cpu-clock-not-pinned", "info", message, remedy)


def contention_findings(runs: Sequence[Run | FileRun]) -> Iterator[Finding | None]:
    """Warn of other work on the GPU or the CPU during these runs."""
    if hosts := [run.host for run in runs if run.host]:
        yield gpu_shared(max(host.other_gpu_processes or 0 for host in hosts))
        yield cpu_contended(hosts)


def gpu_shared(processes: int) -> Finding | None:
    if not processes:
        return None
    message = f"{processes} other process{'es are' if processes > 1 else ' is'} on the GPU. "
    message += "Any other work on the GPU takes time from these queries."
    remedy = "List them with: nvidia-smi --query-compute-apps=pid,name --format=csv"
    return Finding("gpu-shared", "warning", message, remedy)


def lost_percent(host: HostState) -> float:
    """Return the CPU time lost to the hypervisor and, if no core was free, to other processes."""
    is_full = host.idle_percent is not None and host.idle_percent < IDLE_PERCENT
    return (host.steal_percent or 0) + ((host.others_percent or 0) if is_full else 0)


def cpu_contended(hosts: Sequence[HostState]) -> Finding | None:
    """Warn if the median run lost 2% of the CPU to the hypervisor, or 15% to other processes."""
    steal = median(host.steal_percent or 0 for host in hosts)
    others = median(map(lost_percent, hosts)) - steal
    causes = []
    if steal >= STEAL_PERCENT:
        causes.append(f"the hypervisor gave {steal:.1f}% of it to other machines")
    if others >= OTHERS_PERCENT:
        causes.append(f"other processes took {others:.0f}% of it")
    if not causes:
        return None
    message = f"The CPU was busy: {' and '.join(causes)}."
    remedy = "Stop other work, or measure on a machine with dedicated cores."
    return Finding("cpu-contended", "warning", message, remedy)


def throttled(states: Sequence[GpuState]) -> Finding | None:
    """Warn if the driver lowered the clock in 5% of the readings or more."""
    shares = {
        reason: mean(state.throttled.get(reason, 0.0) for state in states)
        for reason in sorted({reason for state in states for reason in state.throttled})
    }
    often = [f"{why} in {share:.0%}" for why, share in shares.items() if share >= THROTTLED_SHARE]
    if not often:
        return None
    message = f"The driver throttled the GPU's clock: {', '.join(often)} of the readings."
    remedy = "The result depends on this card's power limit and cooling. For repeatable figures, "
    remedy += f"set a fixed, lower clock: {FIX_CLOCK}"
    return Finding("throttled", "warning", message, remedy)


def clock_findings(states: Sequence[GpuState], on_jetson: bool) -> Iterator[Finding | None]:
    """Warn of throttling, and of a clock that changed by over 2% within or between runs."""
    yield throttled(states)
    if not (clocks := [state.gpu_mhz for state in states if state.gpu_mhz]):
        return
    within = max(state.clock_spread or 0 for state in states)
    medians = [clock.median for clock in clocks]
    if within > CLOCK_SPREAD or max(medians) - min(medians) > CLOCK_SPREAD * max(medians):
        low, high = min(clock.min for clock in clocks), max(clock.max for clock in clocks)
        message = f"The GPU's clock varied between {low:.0f} and {high:.0f} MHz under load."
        remedy = f"For repeatable figures, set a fixed clock that the GPU can sustain: {FIX_CLOCK}"
        if on_jetson:
            remedy = "A Jetson's governor sets the clock by load; TensorRT does not. Pin it with "
            remedy += "sudo jetson_clocks, and see the power mode's cap with sudo nvpmodel -q"
        yield Finding("clock-unstable", "warning", message, remedy)


def machine_findings(runs: Sequence[Run], build: Build) -> Iterator[Finding | None]:
    """Yield the findings on the GPU's clock and on other work, during measured runs."""
    on_jetson = is_jetson(build.device.name if build.device else None)
    yield from clock_findings([run.gpu for run in runs if run.gpu], on_jetson)
    yield from contention_findings(runs)
