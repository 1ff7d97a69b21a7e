"""A machine, and the settings that affect its speed. What cannot be read is None."""

import re

from msgspec import Struct

# NVML's reasons for lowering the clock. Idle, application clocks and display are settings.
THROTTLE_BITS = {
    0x4: "power cap",
    0x8: "hardware slowdown",
    0x10: "sync boost",
    0x20: "temperature",
    0x40: "hardware thermal slowdown",
    0x80: "power brake",
    0x200: "board limit",
    0x400: "reliability",
}


def is_jetson(gpu_name: str | None) -> bool:
    """Return whether this is CUDA's name for the GPU of a Jetson."""
    return bool(re.search("Tegra|Xavier|Orin|Thor", gpu_name or ""))


class GpuFacts(Struct, kw_only=True):
    name: str
    jetson: bool = False
    gpu_mhz: float | None = None
    min_mhz: float | None = None
    max_mhz: float | None = None
    """The range of the clock with the current settings."""
    top_mhz: float | None = None
    """The hardware's highest clock. A setting can keep `max_mhz` below it."""
    governor: str | None = None
    power_mode: str | None = None
    power_modes: dict[str, int] = {}
    """The number that nvpmodel has for each mode."""
    power_limit_w: float | None = None
    default_power_limit_w: float | None = None
    temperature_c: float | None = None
    throttled: list[str] = []
    busy_percent: float | None = None
    processes: int | None = None
    """The number of processes that compute on it."""


class CpuFacts(Struct, kw_only=True):
    governor: str | None = None
    cpu_mhz: float | None = None
    min_mhz: float | None = None
    max_mhz: float | None = None
    load: float | None = None
    """The system's average over the last minute."""


class HostState(Struct, frozen=True, kw_only=True):
    """The machine during one measurement. The shares are of the cores that it may use."""

    steal_percent: float | None = None
    """Time that the hypervisor gave to other machines."""
    others_percent: float | None = None
    """Time that other processes took."""
    idle_percent: float | None = None
    cpu_mhz: float | None = None
    """The clock of the measuring core, at the end."""
    load: float | None = None
    other_gpu_processes: int | None = None


class Place(Struct, frozen=True):
    """One GPU, or the cores of one machine."""

    name: str
    host: str
    """Such as host1: the machines are numbered in the order of their names."""
    kind: str
    """The library, its version and the device's model. Only devices of one kind are alike."""
