"""What a GPU's sensor gives, and finding the sensor of a GPU."""

import re
from collections.abc import Callable
from time import perf_counter
from typing import Protocol

import numpy as np

from steadyrt.records.build import Device
from steadyrt.records.columns import Telemetry
from steadyrt.records.machine import GpuFacts, is_jetson
from steadyrt.telemetry.jetson import open_jetson
from steadyrt.telemetry.nvml import open_nvml


class Sensor(Protocol):
    driver_version: str | None

    def read(self) -> dict[str, float]:
        """Return the values that can be read, by the name of their column in `Telemetry`."""

    def processes(self) -> int | None:
        """Count the GPU's compute processes. This is too slow to call while queries are timed."""

    def used_bytes(self) -> int | None:
        """Return the GPU memory that all processes use."""

    def facts(self) -> GpuFacts: ...

    def close(self) -> None: ...


class Recorder:
    def __init__(self, read: Callable[[], dict[str, float]]) -> None:
        self._read = read
        self._times_s: list[float] = []
        self._readings: list[dict[str, float]] = []

    def sample(self) -> None:
        self._times_s.append(perf_counter())
        self._readings.append(self._read())

    def series(self, origin_s: float, until_ms: float | None = None) -> Telemetry | None:
        """Return the readings. With `until_ms`, return only those from the origin up to then."""
        times_ms = ((np.array(self._times_s) - origin_s) * 1e3).round(3)
        kept = [i for i, ms in enumerate(times_ms) if until_ms is None or 0 <= ms <= until_ms]
        readings = [self._readings[index] for index in kept]
        if not (names := {name for reading in readings for name in reading}):
            return None
        columns = {name: np.array([r.get(name, np.nan) for r in readings]) for name in names}
        return Telemetry(time_ms=times_ms[kept], **columns)


def open_sensor(device: Device) -> Sensor | None:
    # A Jetson's NVML, if it has one, reads no clocks.
    if is_jetson(device.name) and (jetson := open_jetson()):
        return jetson
    sensor = next(iter(open_nvml(device)), None) or open_jetson()
    # An added backend gives only a name, and its device need not be this machine's NVIDIA GPU.
    by_cuda = device.uuid or device.compute_capability or re.fullmatch(r"GPU \d+", device.name)
    if sensor and not by_cuda and sensor.facts().name != device.name:
        sensor.close()
        return None
    return sensor


def open_all_sensors() -> list[Sensor]:
    jetson = open_jetson()
    sensors: list[Sensor] = [jetson] if jetson else []
    for sensor in open_nvml():
        if jetson and is_jetson(sensor.facts().name):
            sensor.close()
        else:
            sensors.append(sensor)
    return sensors
