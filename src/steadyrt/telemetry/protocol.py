"""What experiments ask of a source of telemetry, and the series made from its readings."""

from time import perf_counter
from typing import Protocol

import numpy as np

from steadyrt.records.columns import Telemetry


class Sensor(Protocol):
    driver_version: str | None

    def read(self) -> dict[str, float]:
        """Values by the name of their column in `Telemetry`. What cannot be read is left out."""

    def close(self) -> None: ...


class Recorder:
    def __init__(self, sensor: Sensor) -> None:
        self._sensor = sensor
        self._times_s: list[float] = []
        self._readings: list[dict[str, float]] = []

    def sample(self) -> None:
        self._times_s.append(perf_counter())
        self._readings.append(self._sensor.read())

    def series(self, origin_s: float) -> Telemetry | None:
        names = {name for reading in self._readings for name in reading}
        if not names:
            return None
        return Telemetry(
            time_ms=((np.array(self._times_s) - origin_s) * 1e3).round(3),
            **{name: np.array([r.get(name, np.nan) for r in self._readings]) for name in names},
        )
