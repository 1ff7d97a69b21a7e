"""What some of a GPU's readings say of it."""

import numpy as np

from steadyrt.records.columns import Column, Mask, Telemetry
from steadyrt.records.figures import Summary
from steadyrt.records.run import GpuState
from steadyrt.stats.summary import summarise

# NVML's reasons for holding the clock down. Idle, application clocks and display are settings.
_THROTTLE_BITS = {
    0x4: "power cap",
    0x8: "hardware slowdown",
    0x10: "sync boost",
    0x20: "temperature",
    0x40: "hardware thermal slowdown",
    0x80: "power brake",
    0x200: "board limit",
    0x400: "reliability",
}


def gpu_state(telemetry: Telemetry, chosen: Mask) -> GpuState | None:
    if not chosen.any():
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
            for bit, reason in _THROTTLE_BITS.items()
            if (bits & bit).any()
        },
        clock_spread=_spread(read(telemetry.gpu_mhz)),
    )


def _spread(clocks: Column) -> float | None:
    if not clocks.any():
        return None
    low, middle, high = np.percentile(clocks[clocks != 0], [5, 50, 95])
    return float((high - low) / middle)
