"""Turns the readings from any tool's log into a `ClockLog`."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from steadyrt.records.columns import Telemetry
from steadyrt.records.file_run import ClockFormat, ClockLog


class Reading(NamedTuple):
    time: datetime | None
    values: dict[str, float]
    """By the name of their column in `Telemetry`."""


def to_time(fields: Sequence[str], fraction: str | None = None) -> datetime | None:
    """Make a time from its six fields, year first, and the digits of a second's fraction."""
    year, month, day, hour, minute, second = map(int, fields)
    try:
        time = datetime(year, month, day, hour, minute, second)
        return time + timedelta(seconds=float(f"0.{fraction or 0}"))
    except (ValueError, OverflowError):
        return None


def clock_log(source: str, tool: ClockFormat, readings: list[Reading]) -> ClockLog:
    times = [reading.time for reading in readings]
    started = next(filter(None, times), None)
    offsets = [(t - started).total_seconds() * 1e3 if t and started else math.nan for t in times]
    names = {name for reading in readings for name in reading.values}
    columns = {name: np.array([r.values.get(name, math.nan) for r in readings]) for name in names}
    return ClockLog(
        source=source,
        format=tool,
        samples=len(readings),
        started=started,
        time_step_ms=0 if any(time and time.microsecond for time in times) else 1000,
        readings=Telemetry(time_ms=np.array(offsets), **columns),
    )
