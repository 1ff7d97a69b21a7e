"""Clocks, throttle reasons, power and temperature from NVML. It only ever reads."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from steadyrt.records.build import Device


class NvmlSensor:
    def __init__(self, nvml: Any, handle: Any) -> None:
        self._nvml = nvml
        self.driver_version: str | None = nvml.nvmlSystemGetDriverVersion()
        self._readers: dict[str, Callable[[], float]] = {
            "gpu_mhz": lambda: nvml.nvmlDeviceGetClockInfo(handle, nvml.NVML_CLOCK_SM),
            "memory_mhz": lambda: nvml.nvmlDeviceGetClockInfo(handle, nvml.NVML_CLOCK_MEM),
            "power_w": lambda: nvml.nvmlDeviceGetPowerUsage(handle) / 1000,
            "temperature_c": lambda: nvml.nvmlDeviceGetTemperature(
                handle, nvml.NVML_TEMPERATURE_GPU
            ),
            "throttle_bits": lambda: self._throttle_bits(handle),
        }

    def _throttle_bits(self, handle: Any) -> float:
        try:
            return float(self._nvml.nvmlDeviceGetCurrentClocksEventReasons(handle))
        except self._nvml.NVMLError:  # Drivers before 535 have only the older name.
            return float(self._nvml.nvmlDeviceGetCurrentClocksThrottleReasons(handle))

    def read(self) -> dict[str, float]:
        reading = {}
        for name, reader in self._readers.items():
            with suppress(self._nvml.NVMLError):
                reading[name] = float(reader())
        return reading

    def close(self) -> None:
        self._nvml.nvmlShutdown()


def open_nvml(device: Device) -> NvmlSensor | None:
    """None where NVML is missing, or cannot tell which GPU this is."""
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return None
    with suppress(pynvml.NVMLError):
        # NVML and CUDA number the GPUs differently, so an index is safe only when there is one.
        if pynvml.nvmlDeviceGetCount() == 1:
            return NvmlSensor(pynvml, pynvml.nvmlDeviceGetHandleByIndex(0))
        if device.uuid:
            return NvmlSensor(pynvml, pynvml.nvmlDeviceGetHandleByUUID(device.uuid))
    pynvml.nvmlShutdown()
    return None
