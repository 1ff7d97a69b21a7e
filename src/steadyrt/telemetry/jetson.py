"""Reads the clocks and power mode of a Jetson, from Nano to Thor, without root."""

import re
from pathlib import Path

import psutil

from steadyrt.records.machine import GpuFacts, is_jetson
from steadyrt.telemetry import sysfs
from steadyrt.telemetry.nvml import open_nvml

# Other boards' GPUs are called *.gpu too, so the address decides.
_GPU_NODE = re.compile(r"(57000000|17000000)\.(gpu|g[a-z]\d\db)|gpu-gpc-0")
# Any user can read Thor's. The others are in debugfs, which only root can read.
_MEMORY_CLOCKS = (
    "sys/class/devfreq/bwmgr/cur_freq",
    "sys/kernel/debug/bpmp/debug/clk/emc/rate",
    "sys/kernel/debug/clk/override.emc/clk_rate",
)
_MODE = re.compile(r"^\s*<\s*POWER_MODEL\s+ID=(\d{1,4})\s+NAME=(\S+?)\s*>", re.MULTILINE)
_HZ = 1e-6


class JetsonSensor:
    driver_version: str | None = None

    def __init__(self, node: Path) -> None:
        zones = sysfs.entries("sys/class/thermal", "thermal_zone*")
        of_gpu = (z / "temp" for z in zones if (sysfs.text(z / "type") or "").lower()[:4] == "gpu-")
        files: dict[str, tuple[str | Path | None, float]] = {
            "gpu_mhz": (node / "cur_freq", _HZ),
            "busy_percent": (node / "device" / "load", 0.1),
            "memory_mhz": (next(filter(sysfs.number, _MEMORY_CLOCKS), None), _HZ),
            "temperature_c": (next(of_gpu, None), 1e-3),
        }
        self._node = node
        self._files = {name: (path, unit) for name, (path, unit) in files.items() if path}
        # Thor has no file for its load, but its NVML reports it.
        has_load = sysfs.number(node / "device" / "load") is not None
        self._nvml = [] if has_load else open_nvml()

    def read(self) -> dict[str, float]:
        values = {name: sysfs.number(path, unit) for name, (path, unit) in self._files.items()}
        if self._nvml and is_jetson(self._nvml[0].name):
            values["busy_percent"] = self._nvml[0].busy_percent()
        return {name: round(value, 3) for name, value in values.items() if value is not None}

    def processes(self) -> int | None:
        return None  # Only root can list them.

    def used_bytes(self) -> int | None:
        memory = psutil.virtual_memory()  # The GPU has no memory of its own.
        return memory.total - memory.available

    def facts(self) -> GpuFacts:
        node, reading = self._node, self.read()
        steps = re.findall(r"\d{1,12}", sysfs.text(node / "available_frequencies") or "")
        modes = {name: int(n) for n, name in _MODE.findall(sysfs.text("etc/nvpmodel.conf") or "")}
        active = sysfs.number("var/lib/nvpmodel/status", pattern=r"pmode:(\d{1,6})")
        unnamed = None if active is None else f"mode {active:g}"
        return GpuFacts(
            name=sysfs.text("proc/device-tree/model") or "Jetson",
            jetson=True,
            gpu_mhz=reading.get("gpu_mhz"),
            min_mhz=sysfs.number(node / "min_freq", _HZ),
            max_mhz=sysfs.number(node / "max_freq", _HZ),
            top_mhz=max((int(step) * _HZ for step in steps), default=None),
            governor=sysfs.text(node / "governor"),
            power_mode=next((name for name, n in modes.items() if n == active), unnamed),
            power_modes=modes,
            temperature_c=reading.get("temperature_c"),
            busy_percent=reading.get("busy_percent"),
        )

    def close(self) -> None:
        for sensor in self._nvml:
            sensor.close()


def open_jetson() -> JetsonSensor | None:
    nodes = (node for node in sysfs.entries("sys/class/devfreq") if _GPU_NODE.fullmatch(node.name))
    return next(map(JetsonSensor, nodes), None)
