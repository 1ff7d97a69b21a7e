"""Which GPU each row is of, where no column says so."""

import numpy as np

from steadyrt.errors import InputError
from steadyrt.formats.clocks.readings import Reading

MOST_GPUS = 16
_ADD_INDEX = "Record each GPU's number too. For nvidia-smi, add index to --query-gpu."


def positions_in_bursts(name: str, readings: list[Reading]) -> list[int] | None:
    """nvidia-smi reads the GPUs in order, some ms apart, and then waits."""
    times = [reading.time for reading in readings if reading.time]
    if len(times) < max(len(readings), 3) or not any(time.microsecond for time in times):
        return None
    gaps_ms = np.abs(np.diff(np.array(times, "datetime64[ms]")).astype(float))
    starts = np.flatnonzero(gaps_ms > min(np.percentile(gaps_ms, 95) / 3, 90)) + 1
    sizes = np.diff([0, *starts, len(times)])
    if not 1.5 < np.median(sizes) <= MOST_GPUS or not len(starts):
        return None
    if (sizes[:-1] != sizes[0]).any() or sizes[-1] > sizes[0]:
        raise InputError(f"{name} seems to mix several GPUs, in uneven groups. {_ADD_INDEX}")
    return [row % sizes[0] for row in range(len(times))]


def refuse_mixed(name: str, readings: list[Reading]) -> None:
    """One GPU's reading is more like the next than like a later one."""
    for column in ("gpu_mhz", "temperature_c"):
        values = np.array([r.values[column] for r in readings if column in r.values])
        lags = range(1, min(len(values) // 4, MOST_GPUS) + 1)
        steps = [np.abs(values[lag:] - values[:-lag]).mean() for lag in lags]
        if steps and 4 * min(steps) + 1 < steps[0]:
            count = next(lag for lag in lags if 4 * steps[lag - 1] < steps[0])
            raise InputError(f"{name} seems to take turns between {count} GPUs. {_ADD_INDEX}")
