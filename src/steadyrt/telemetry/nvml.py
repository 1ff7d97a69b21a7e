"""Reads clocks, throttle reasons, power and temperature from NVML. It changes no setting."""

from contextlib import suppress
from typing import Any

from steadyrt.records.build import Device
from steadyrt.records.machine import THROTTLE_BITS, GpuFacts


class NvmlSensor:
    def __init__(self, nvml: Any, handle: Any) -> None:
        nvml.nvmlInit()  # NVML counts its users, and `close` takes this one off again.
        self._nvml, self._handle = nvml, handle
        self.driver_version: str | None = nvml.nvmlSystemGetDriverVersion()
        self.name: str = self._get("Name") or "GPU"

    def _get(self, function: str, *arguments: Any) -> Any:
        """Return the result of `nvmlDeviceGet<function>`, or None if it fails or was removed."""
        with suppress(self._nvml.NVMLError, AttributeError):
            return getattr(self._nvml, f"nvmlDeviceGet{function}")(self._handle, *arguments)
        return None

    def _watts(self, function: str) -> Any:
        return (milliwatts := self._get(function)) and milliwatts / 1000

    def read(self) -> dict[str, float]:
        values = {
            "gpu_mhz": self._get("ClockInfo", self._nvml.NVML_CLOCK_SM),
            "memory_mhz": self._get("ClockInfo", self._nvml.NVML_CLOCK_MEM),
            "power_w": self._watts("PowerUsage"),
            "temperature_c": self._get("Temperature", self._nvml.NVML_TEMPERATURE_GPU),
            "throttle_bits": self._get("CurrentClocksEventReasons"),
        }
        if values["temperature_c"] is None:  # CUDA 14 has only the newer name.
            values["temperature_c"] = self._get("TemperatureV", self._nvml.NVML_TEMPERATURE_GPU)
        if values["throttle_bits"] is None:  # Drivers before 535 have only the older name.
            values["throttle_bits"] = self._get("CurrentClocksThrottleReasons")
        return {name: float(value) for name, value in values.items() if value is not None}

    def processes(self) -> int | None:
        running = self._get("ComputeRunningProcesses")
        return None if running is None else len(running)

    def used_bytes(self) -> int | None:
        memory = self._get("MemoryInfo")
        return None if memory is None else int(memory.used)

    def busy_percent(self) -> float | None:
        rates = self._get("UtilizationRates")
        return float(rates.gpu) if rates else None

    def facts(self) -> GpuFacts:
        reading = self.read()
        bits = int(reading.get("throttle_bits", 0))
        return GpuFacts(
            name=self.name,
            gpu_mhz=reading.get("gpu_mhz"),
            max_mhz=self._get("MaxClockInfo", self._nvml.NVML_CLOCK_SM),
            power_limit_w=self._watts("EnforcedPowerLimit"),
            default_power_limit_w=self._watts("PowerManagementDefaultLimit"),
            temperature_c=reading.get("temperature_c"),
            throttled=[reason for bit, reason in THROTTLE_BITS.items() if bits & bit],
            busy_percent=self.busy_percent(),
            processes=self.processes(),
        )

    def close(self) -> None:
        self._nvml.nvmlShutdown()


def open_nvml(device: Device | None = None) -> list[NvmlSensor]:
    """Return this GPU's sensor, or every GPU's. Empty if NVML is missing or cannot identify it."""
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
