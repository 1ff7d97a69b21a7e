"""Findings on how a machine is set up. Each rule's docstring is its condition."""

from steadyrt.analysis import host_rules
from steadyrt.records.finding import Finding
from steadyrt.records.machine import CpuFacts, GpuFacts

BUSY_PERCENT = 10
_FIXED_CPU = ("performance", "userspace", None)


def clock_capped(gpu: GpuFacts) -> Finding | None:
    """A Jetson's power mode holds its GPU below the top of its range."""
    if not (gpu.max_mhz and gpu.top_mhz and gpu.max_mhz < 0.99 * gpu.top_mhz):
        return None
    fastest = max((name for name in gpu.power_modes if name.startswith("MAXN")), default=None)
    remedy = "See the mode with sudo nvpmodel -q, and the others in /etc/nvpmodel.conf."
    if fastest and fastest != gpu.power_mode:
        number = gpu.power_modes[fastest]
        remedy = f"If you deploy in that mode, keep it. For {fastest}: sudo nvpmodel -m {number}"
    mode = f"The power mode {gpu.power_mode}" if gpu.power_mode else "The power mode"
    message = f"{mode} caps the GPU at {gpu.max_mhz:.0f} of its {gpu.top_mhz:.0f} MHz."
    return Finding("power-mode-cap", "info", message, remedy)


def clock_floats(gpu: GpuFacts) -> Finding | None:
    """A Jetson's governor may move the GPU's clock."""
    if not (gpu.min_mhz and gpu.max_mhz and gpu.min_mhz < gpu.max_mhz):
        return None
    if gpu.governor == "performance":
        return None
    message = f"The governor {gpu.governor} moves the GPU's clock between {gpu.min_mhz:.0f} and "
    message += f"{gpu.max_mhz:.0f} MHz by load, so first runs and sparse queries are slower."
    return Finding("clock-not-pinned", "warning", message, "Pin it with: sudo jetson_clocks")


def power_limited(gpu: GpuFacts) -> Finding | None:
    """The power limit is set below the card's default."""
    limit_w, default_w = gpu.power_limit_w, gpu.default_power_limit_w
    if not (limit_w and default_w and limit_w < 0.99 * default_w):
        return None
    message = f"The power limit is {limit_w:.0f} W, under its default of {default_w:.0f} W."
    remedy = f"If that is not meant: sudo nvidia-smi --power-limit={default_w:.0f}"
    return Finding("power-limited", "info", message, remedy)


def throttled_at_rest(gpu: GpuFacts) -> Finding | None:
    """The driver holds the clock down before any work of ours."""
    if not gpu.throttled:
        return None
    message = f"The driver is holding the GPU's clock down already: {', '.join(gpu.throttled)}."
    return Finding("throttled", "warning", message, "Check its cooling, power and other users.")


def in_use(gpu: GpuFacts) -> Finding | None:
    """Other processes have the GPU, or it is busy though none is listed."""
    if gpu.processes or (gpu.busy_percent or 0) < BUSY_PERCENT:
        return host_rules.gpu_shared(gpu.processes or 0)
    message = f"The GPU is {gpu.busy_percent:.0f}% busy with other work."
    return Finding("gpu-shared", "warning", message, "Stop that work, or the desktop, first.")


def cpu_floats(cpu: CpuFacts) -> Finding | None:
    """The CPU's governor follows the load."""
    if cpu.governor in _FIXED_CPU or cpu.min_mhz == cpu.max_mhz:
        return None
    message = f"The CPU's governor is {cpu.governor}, so its clock follows the load."
    remedy = "For steadier times: sudo cpupower frequency-set --governor performance"
    return Finding("cpu-clock-not-pinned", "info", message, remedy)


def of_gpu(gpu: GpuFacts) -> list[Finding | None]:
    rules = (in_use, throttled_at_rest, clock_floats, clock_capped, power_limited)
    return [rule(gpu) for rule in rules]
