"""The interface of a GPU sensor, and the recorder of its readings."""

from collections.abc import Callable
from time import perf_counter
from typing import Protocol

import numpy as np

from steadyrt.records.columns import Telemetry
from steadyrt.records.machine import GpuFacts


class Sensor(Protocol):
    driver_version: str | None

    def read(self) -> dict[str, float]:
        """Return the values that can be read, by the name of their column in `Telemetry`."""

    def processes(self) -> int | None:
        """Count the GPU's compute processes. This is too slow to call while queries are timed."""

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
