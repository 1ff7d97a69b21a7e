"""Which GPU each row of readings is of."""

from collections import Counter

import numpy as np

from steadyrt.errors import InputError
from steadyrt.formats.clocks.layouts import ANY_LOGGER, NVIDIA_SMI, Layout
from steadyrt.formats.clocks.readings import Reading, Row

_MOST_GPUS = 16
_MIXED = "seems to mix several GPUs. Record their numbers too: for nvidia-smi, add index."


def find_gpus(name: str, rows: list[Row], readings: list[Reading], layout: Layout) -> list[str]:
    keys = layout.gpu_names.split()
    gpus = [next((row[key] for key in keys if key in row), "") for row in rows]
    counts = Counter(gpus).values()
    if any(gpus) and (layout is not ANY_LOGGER or min(counts) >= max(2, max(counts) - 1)):
        return gpus
    times = [reading.time for reading in readings if reading.time]
    if layout is NVIDIA_SMI and len(times) == len(rows) > 2 and any(t.microsecond for t in times):
        # It reads the GPUs in order, some ms apart, and then waits.
        gaps_ms = np.abs(np.diff(np.array(times, "datetime64[ms]")).astype(float))
        starts = np.flatnonzero(gaps_ms > min(np.percentile(gaps_ms, 95) / 3, 90)) + 1
        sizes = np.diff([0, *starts, len(times)])
        if len(starts) and 1.5 < np.median(sizes) <= _MOST_GPUS:
            if sizes[:-1].min() < sizes.max():
                raise InputError(f"{name} {_MIXED}")
            return [str(row % sizes[0]) for row in range(len(rows))]
    # One GPU's reading is more like the next than like a later one.
    for column in ("gpu_mhz", "temperature_c"):
        values = np.array([r.values[column] for r in readings if column in r.values])
        lags = range(1, min(len(values) // 4, _MOST_GPUS) + 1)
        steps = [np.abs(values[lag:] - values[:-lag]).mean() for lag in lags]
        if steps and 4 * min(steps) + 1 < steps[0]:
            raise InputError(f"{name} {_MIXED}")
    return [row.get("name", "") if layout is NVIDIA_SMI else "" for row in rows]
