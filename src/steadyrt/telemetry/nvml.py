"""Clocks, throttle reasons, power and temperature from NVML. It only ever reads."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from steadyrt.records.build import Device
from steadyrt.records.machine import THROTTLE_BITS, GpuFacts


class NvmlSensor:
    def __init__(self, nvml: Any, handle: Any) -> None:
        # Each sensor holds its own count on the library, which `close` gives back.
        nvml.nvmlInit()
        self._nvml, self._handle = nvml, handle
        self.driver_version: str | None = nvml.nvmlSystemGetDriverVersion()
        self._readers: dict[str, Callable[[], float]] = {
            "gpu_mhz": lambda: nvml.nvmlDeviceGetClockInfo(handle, nvml.NVML_CLOCK_SM),
            "memory_mhz": lambda: nvml.nvmlDeviceGetClockInfo(handle, nvml.NVML_CLOCK_MEM),
            "power_w": lambda: nvml.nvmlDeviceGetPowerUsage(handle) / 1000,
            "temperature_c": lambda: nvml.nvmlDeviceGetTemperature(
                handle, nvml.NVML_TEMPERATURE_GPU
            ),
            "throttle_bits": self._throttle_bits,
        }

    def _throttle_bits(self) -> float:
        try:
            return float(self._nvml.nvmlDeviceGetCurrentClocksEventReasons(self._handle))
        except self._nvml.NVMLError:  # Drivers before 535 have only the older name.
            return float(self._nvml.nvmlDeviceGetCurrentClocksThrottleReasons(self._handle))

    def read(self) -> dict[str, float]:
        reading = {}
        for name, reader in self._readers.items():
            with suppress(self._nvml.NVMLError):
                reading[name] = float(reader())
        return reading

    def _ask(self, function: str, *arguments: Any) -> Any:
        with suppress(self._nvml.NVMLError):
            return getattr(self._nvml, f"nvmlDeviceGet{function}")(self._handle, *arguments)
        return None

    def processes(self) -> int | None:
        running = self._ask("ComputeRunningProcesses")
        return None if running is None else len(running)

    def facts(self) -> GpuFacts:
        reading, rates = self.read(), self._ask("UtilizationRates")
        limits = (self._ask(name) for name in ("EnforcedPowerLimit", "PowerManagementDefaultLimit"))
        limit_w, default_w = (milliwatts and milliwatts / 1000 for milliwatts in limits)
        bits = int(reading.get("throttle_bits", 0))
        return GpuFacts(
            name=self._ask("Name") or "GPU",
            gpu_mhz=reading.get("gpu_mhz"),
            max_mhz=self._ask("MaxClockInfo", self._nvml.NVML_CLOCK_SM),
            power_limit_w=limit_w,
            default_power_limit_w=default_w,
            temperature_c=reading.get("temperature_c"),
            throttled=[reason for bit, reason in THROTTLE_BITS.items() if bits & bit],
            busy_percent=rates.gpu if rates else None,
            processes=self.processes(),
        )

    def close(self) -> None:
        self._nvml.nvmlShutdown()


def open_nvml(device: Device | None = None) -> list[NvmlSensor]:
    """This GPU's, or else every GPU's. None where NVML is missing, or cannot tell which it is."""
    import pynvml

    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        try:
            count = pynvml.nvmlDeviceGetCount()
            # NVML and CUDA number the GPUs differently, so an index is safe only when there is one.
            if device is None or count == 1:
                handles = list(map(pynvml.nvmlDeviceGetHandleByIndex, range(count)))
            else:
                handles = [pynvml.nvmlDeviceGetHandleByUUID(device.uuid)] if device.uuid else []
            return [NvmlSensor(pynvml, handle) for handle in handles]
        finally:
            pynvml.nvmlShutdown()
    return []
