"""A GPU's clock over successive logs or runs: where it wanders, and where it holds."""

from collections.abc import Iterator

import numpy as np

from steadyrt.analysis.files.clock_logs import BUSY_PERCENT
from steadyrt.records.columns import Column, Telemetry
from steadyrt.records.warmup import ClockPhase
from steadyrt.stats.settling import CLOCK_BAND, find_plateau

# Fewer readings off the plateau are the clock's way up from idle.
_FEWEST_WANDERING = 3


def clock_phases(source: str, readings: Telemetry) -> Iterator[ClockPhase]:
    if readings.gpu_mhz is None:
        return
    busy = readings.busy_percent
    chosen = readings.gpu_mhz > 0
    if busy is not None:
        chosen &= busy >= BUSY_PERCENT
    mhz, load = readings.gpu_mhz[chosen], None if busy is None else busy[chosen]
    if not len(mhz):
        return

    def phase(part: slice, steady_mhz: float | None) -> ClockPhase:
        clocks: Column = mhz[part]
        return ClockPhase(
            source=source,
            readings=len(clocks),
            min_mhz=float(clocks.min()),
            max_mhz=float(clocks.max()),
            steady_mhz=steady_mhz,
            peak_busy_percent=None if load is None else float(np.percentile(load[part], 75)),
        )

    if not (plateau := find_plateau(mhz)):
        level = float(np.median(mhz))
        yield phase(slice(None), level if np.ptp(mhz) <= 2 * CLOCK_BAND * level else None)
        return
    if plateau.start >= _FEWEST_WANDERING:
        yield phase(slice(plateau.start), None)
    yield phase(slice(plateau.start, None), plateau.mhz)
