"""What some of a GPU's readings say of it."""

import numpy as np

from steadyrt.records.columns import Column, Mask, Telemetry
from steadyrt.records.figures import Summary
from steadyrt.records.machine import THROTTLE_BITS
from steadyrt.records.run import GpuState
from steadyrt.stats.summary import summarise


def gpu_state(telemetry: Telemetry, chosen: Mask) -> GpuState | None:
    if not chosen.any() or telemetry.columns().keys() <= {"time_ms", "cpu_mhz"}:
        return None

    def read(column: Column | None) -> Column:
        return np.empty(0) if column is None else column[chosen & np.isfinite(column)]

    def summary(column: Column | None) -> Summary | None:
        return summarise(values) if len(values := read(column)) else None

    bits = read(telemetry.throttle_bits).astype(np.int64)
    return GpuState(
        gpu_mhz=summary(telemetry.gpu_mhz),
        memory_mhz=summary(telemetry.memory_mhz),
        power_w=summary(telemetry.power_w),
        temperature_c=summary(telemetry.temperature_c),
        throttled={
            reason: float(np.mean(bits & bit > 0))
            for bit, reason in THROTTLE_BITS.items()
            if (bits & bit).any()
        },
        clock_spread=_spread(read(telemetry.gpu_mhz)),
    )


def _spread(clocks: Column) -> float | None:
    if not clocks.any():
        return None
    low, middle, high = np.percentile(clocks[clocks != 0], [5, 50, 95])
    return float((high - low) / middle)
