"""What was seen during some queries: their times, and the machine's state meanwhile."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from steadyrt.analysis.host_rules import lost_percent
from steadyrt.analysis.mixed_samples import levelled
from steadyrt.records.columns import Column, Mask, Queries, Telemetry
from steadyrt.records.file_run import FileRun
from steadyrt.records.machine import THROTTLE_BITS

# One reading may have been taken before the clock moved, or after.
_FEWEST_READINGS = 2
_ANY_THROTTLE = sum(THROTTLE_BITS)


class Window(NamedTuple):
    """Means. None is not known."""

    time_ms: float
    compute_ms: float | None = None
    copies_ms: float | None = None
    enqueue_ms: float | None = None
    gpu_mhz: float | None = None
    memory_mhz: float | None = None
    cpu_mhz: float | None = None
    throttled: float | None = None
    """The share of readings."""
    other_processes: float | None = None
    lost_cpu_percent: float | None = None


def of_queries(
    queries: Queries, part: slice | Mask, telemetry: Telemetry | None, *, as_caller: bool = False
) -> Window:
    """`as_caller` takes the time that the host waits, and medians, for few and noisy queries."""
    centre = np.median if as_caller else np.mean

    def typical(column: Column | None) -> float | None:
        return None if column is None else float(centre(levelled(queries, column)[part]))

    h2d_ms, d2h_ms = typical(queries.h2d_ms), typical(queries.d2h_ms)
    window = Window(
        time_ms=typical(queries.caller_ms if as_caller else queries.latency_ms) or 0.0,
        compute_ms=typical(queries.compute_ms),
        copies_ms=None if h2d_ms is None or d2h_ms is None else h2d_ms + d2h_ms,
        enqueue_ms=typical(queries.enqueue_ms),
    )
    if telemetry is None:
        return window
    starts, ends = queries.start_ms[part], queries.end_ms[part]

    # A reading counts for the next query to end: the pause before one is part of what it meets.
    chosen = np.zeros(len(queries.start_ms) + 1, bool)
    chosen[:-1][part] = True
    during = chosen[np.searchsorted(queries.end_ms, telemetry.time_ms)] & (telemetry.time_ms >= 0)

    def at_each_query(column: Column | None) -> Column | None:
        if column is None:
            return None
        read = np.isfinite(column) & during
        if read.sum() < _FEWEST_READINGS:
            return None
        times_ms, values = telemetry.time_ms[read], column[read]
        nearest = np.searchsorted((times_ms[1:] + times_ms[:-1]) / 2, (starts + ends) / 2)
        return np.asarray(values[nearest])

    def clock(column: Column | None) -> float | None:
        """Harmonic, since a time goes with the inverse of a clock."""
        mhz = at_each_query(column)
        return None if mhz is None or not mhz.all() else float(1 / np.mean(1 / mhz))

    bits = at_each_query(telemetry.throttle_bits)
    return window._replace(
        gpu_mhz=clock(telemetry.gpu_mhz),
        memory_mhz=clock(telemetry.memory_mhz),
        cpu_mhz=clock(telemetry.cpu_mhz),
        throttled=None if bits is None else float(np.mean(bits.astype(int) & _ANY_THROTTLE > 0)),
    )


def of_run(run: FileRun, first: int, mean_ms: float) -> Window:
    """From its `first` query on."""
    if run.samples:
        window = of_queries(run.samples, slice(first, None), run.telemetry)
    else:
        h2d, d2h, compute, enqueue = (
            stated.mean or stated.median if stated else None
            for stated in (run.h2d_ms, run.d2h_ms, run.compute_ms, run.enqueue_ms)
        )
        window = Window(mean_ms, compute, h2d and d2h and h2d + d2h, enqueue)
    if run.gpu and not run.telemetry:
        gpu, memory = (
            clock.mean if clock else None for clock in (run.gpu.gpu_mhz, run.gpu.memory_mhz)
        )
        # A log that lacks the reasons looks like one in which there are none.
        throttled = max(run.gpu.throttled.values(), default=None)
        window = window._replace(gpu_mhz=gpu, memory_mhz=memory, throttled=throttled)
    if run.host:
        lost = None if run.host.steal_percent is None else lost_percent(run.host)
        window = window._replace(
            other_processes=run.host.other_gpu_processes, lost_cpu_percent=lost
        )
    return window._replace(time_ms=mean_ms)


def pooled(windows: Sequence[Window]) -> Window:
    """A figure is known if half of them know it, and then comes from those alone."""

    def mean(values: Sequence[float | None]) -> float | None:
        known = [value for value in values if value is not None]
        return fmean(known) if 2 * len(known) >= len(values) else None

    time_ms, *others = map(mean, zip(*windows, strict=True))
    return Window(time_ms or 0.0, *others)
