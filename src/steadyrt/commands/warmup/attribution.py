"""Compares two windows of queries, and finds the causes of their difference in time.

No cause is named without evidence.
"""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from steadyrt.analysis.machine_findings import lost_percent
from steadyrt.analysis.mixed_samples import normalised_times
from steadyrt.analysis.run_findings import ENQUEUE_BOUND_SHARE
from steadyrt.records.columns import Column, Mask, Queries, Telemetry
from steadyrt.records.file_run import FileRun
from steadyrt.records.machine import THROTTLE_BITS
from steadyrt.records.warmup import Change, ChangeKind, Evidence, Suspect

MIN_CLOCK_CHANGE = 0.005
# What can explain a smaller share of the change is not its cause.
MIN_SHARE = 0.1
THROTTLE_RISE, LOST_CPU_RISE_PERCENT = 0.2, 3.0
# A single reading may have been taken before the clock changed, or after.
_MIN_READINGS = 2
_ANY_THROTTLE = sum(THROTTLE_BITS)


class Window(NamedTuple):
    """The mean times of some queries, and the machine's state during them. None is unknown."""

    time_ms: float
    compute_ms: float | None = None
    copies_ms: float | None = None
    enqueue_ms: float | None = None
    gpu_mhz: float | None = None
    memory_mhz: float | None = None
    cpu_mhz: float | None = None
    throttled: float | None = None
    """The share of readings that show throttling."""
    other_processes: float | None = None
    lost_cpu_percent: float | None = None


def query_window(
    queries: Queries, part: slice | Mask, telemetry: Telemetry | None, *, as_caller: bool = False
) -> Window:
    """Summarise some queries. `as_caller` uses the caller's times, and medians for their noise."""
    centre = np.median if as_caller else np.mean

    def typical(column: Column | None) -> float | None:
        return None if column is None else float(centre(normalised_times(queries, column)[part]))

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

    # A reading belongs to the next query that ends, since the pause before a query affects it.
    chosen = np.zeros(len(queries.start_ms) + 1, bool)
    chosen[:-1][part] = True
    during = chosen[np.searchsorted(queries.end_ms, telemetry.time_ms)] & (telemetry.time_ms >= 0)

    def at_each_query(column: Column | None) -> Column | None:
        if column is None:
            return None
        read = np.isfinite(column) & during
        if read.sum() < _MIN_READINGS:
            return None
        times_ms, values = telemetry.time_ms[read], column[read]
        nearest = np.searchsorted((times_ms[1:] + times_ms[:-1]) / 2, (starts + ends) / 2)
        return np.asarray(values[nearest])

    def clock(column: Column | None) -> float | None:
        """Return the harmonic mean, since a time is inversely proportional to a clock."""
        mhz = at_each_query(column)
        return None if mhz is None or not mhz.all() else float(1 / np.mean(1 / mhz))

    bits = at_each_query(telemetry.throttle_bits)
    return window._replace(
        gpu_mhz=clock(telemetry.gpu_mhz),
        memory_mhz=clock(telemetry.memory_mhz),
        cpu_mhz=clock(telemetry.cpu_mhz),
        throttled=None if bits is None else float(np.mean(bits.astype(int) & _ANY_THROTTLE > 0)),
    )


def run_window(run: FileRun, first: int, mean_ms: float) -> Window:
    """Summarise a run from its query `first` on."""
    if run.samples:
        window = query_window(run.samples, slice(first, None), run.telemetry)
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


def mean_window(windows: Sequence[Window]) -> Window:
    """Average the windows. A figure is known only if at least half of them have it."""

    def mean(values: Sequence[float | None]) -> float | None:
        known = [value for value in values if value is not None]
        return fmean(known) if 2 * len(known) >= len(values) else None

    time_ms, *others = map(mean, zip(*windows, strict=True))
    return Window(time_ms or 0.0, *others)


def explain_change(
    kind: ChangeKind, early: Sequence[Window], late: Sequence[Window], on_gpu: bool
) -> Change:
    """Return the change from the mean of some windows to that of others, with its causes."""
    before, after = mean_window(early), mean_window(late)
    evidence = []
    if before.time_ms != after.time_ms:
        evidence = attribute(before, after, on_gpu=on_gpu, by_run=kind == "across-runs")
    return Change(kind=kind, before_ms=before.time_ms, after_ms=after.time_ms, evidence=evidence)


def attribute(one: Window, other: Window, *, on_gpu: bool, by_run: bool) -> list[Evidence]:
    """Judge each possible cause. `by_run` windows are whole runs, of which more is known."""
    slow, fast = sorted((one, other), key=lambda window: -window.time_ms)
    if on_gpu:
        found = list(_on_gpu(slow, fast, by_run))
    else:
        change_ms = slow.time_ms - fast.time_ms
        found = [_clock("cpu-clock", slow.cpu_mhz, fast.cpu_mhz, fast.time_ms, change_ms)]
        if by_run:
            found.append(_contention(slow, fast))
    return sorted(found, key=lambda evidence: -(evidence.share or 0))


def _on_gpu(slow: Window, fast: Window, by_run: bool) -> Iterator[Evidence]:
    change_ms, compute_ms = slow.time_ms - fast.time_ms, fast.compute_ms or fast.time_ms
    # A clock cannot explain more than the change in the kernels' time.
    kernels_ms = (slow.compute_ms or slow.time_ms) - compute_ms
    gpu = _clock("gpu-clock", slow.gpu_mhz, fast.gpu_mhz, compute_ms, change_ms, kernels_ms)
    memory = _clock(
        "memory-clock", slow.memory_mhz, fast.memory_mhz, compute_ms, change_ms, kernels_ms
    )
    if memory.verdict == "cause" and gpu.verdict == "cause":
        # Kernels are bound by one or the other, and nothing here shows which.
        memory = Evidence("memory-clock", "possible", memory.share, memory.detail)
    yield from (gpu, memory, _throttling(slow, fast, gpu), _host(slow, fast, change_ms))
    if slow.enqueue_ms and fast.enqueue_ms and _waits_for_host(slow):
        yield _clock("cpu-clock", slow.cpu_mhz, fast.cpu_mhz, fast.enqueue_ms, change_ms)
    if slow.copies_ms is not None and fast.copies_ms is not None:
        detail = f"{slow.copies_ms:.3g} instead of {fast.copies_ms:.3g} ms, with their launch"
        yield _by_share("copies", (slow.copies_ms - fast.copies_ms) / change_ms, detail)
    if by_run:
        yield _other_processes(slow, fast)


def _by_share(suspect: Suspect, share: float, detail: str) -> Evidence:
    share = min(max(share, 0.0), 1.0)
    return Evidence(suspect, "cause" if share >= MIN_SHARE else "ruled-out", share, detail)


def _clock(
    suspect: Suspect,
    slow_mhz: float | None,
    fast_mhz: float | None,
    bound_ms: float,
    change_ms: float,
    most_ms: float = math.inf,
) -> Evidence:
    """Judge a clock, assuming that work of `bound_ms` takes a fixed number of its cycles."""
    if not (slow_mhz and fast_mhz):
        return Evidence(suspect, "not-read")
    if abs(fast_mhz / slow_mhz - 1) < MIN_CLOCK_CHANGE:
        return Evidence(suspect, "ruled-out", 0.0, f"did not move from {fast_mhz:.0f} MHz")
    explained_ms = min(bound_ms * (fast_mhz / slow_mhz - 1), most_ms)
    detail = f"{slow_mhz:.0f} instead of {fast_mhz:.0f} MHz"
    return _by_share(suspect, explained_ms / change_ms, detail)


def _throttling(slow: Window, fast: Window, clock: Evidence) -> Evidence:
    if slow.throttled is None:
        return Evidence("throttling", "not-read")
    if slow.throttled - (fast.throttled or 0) < THROTTLE_RISE or clock.verdict == "ruled-out":
        return Evidence("throttling", "ruled-out")
    detail = f"in {slow.throttled:.0%} of the slower queries"
    return Evidence("throttling", "cause" if clock.share else "possible", clock.share, detail)


def _waits_for_host(window: Window) -> bool:
    return (window.enqueue_ms or 0) > ENQUEUE_BOUND_SHARE * (window.compute_ms or math.inf)


def _host(slow: Window, fast: Window, change_ms: float) -> Evidence:
    """Judge the host, by the time outside the GPU's events and launches that the GPU waits for."""
    if slow.enqueue_ms is None or fast.enqueue_ms is None:
        return Evidence("host", "not-read")

    def outside_ms(window: Window) -> float:
        return window.time_ms - (window.compute_ms or window.time_ms) - (window.copies_ms or 0)

    launch_ms, outer_ms = slow.enqueue_ms - fast.enqueue_ms, outside_ms(slow) - outside_ms(fast)
    kernels_ms = max((slow.compute_ms or 0) - (fast.compute_ms or 0), 0)
    detail = f"a launch takes {slow.enqueue_ms:.2g} instead of {fast.enqueue_ms:.2g} ms"
    most = _by_share("host", (outer_ms + min(max(launch_ms, 0), kernels_ms)) / change_ms, detail)
    certain = _waits_for_host(slow) or outer_ms >= MIN_SHARE * change_ms
    if most.verdict == "cause" and not certain:
        return Evidence("host", "possible", most.share, detail)
    return most


def _other_processes(slow: Window, fast: Window) -> Evidence:
    """Judge other GPU processes. One that exists in both windows may have worked in only one."""
    if slow.other_processes is None:
        return Evidence("other-process", "not-read")
    if not slow.other_processes:
        return Evidence("other-process", "ruled-out")
    only = fast.other_processes == 0
    detail = f"on the GPU during {'only the slower' if only else 'these'} runs"
    return Evidence("other-process", "cause" if only else "possible", None, detail)


def _contention(slow: Window, fast: Window) -> Evidence:
    if slow.lost_cpu_percent is None or fast.lost_cpu_percent is None:
        return Evidence("host", "not-read")
    detail = f"other work took {slow.lost_cpu_percent:.0f}% of the CPU instead of "
    detail += f"{fast.lost_cpu_percent:.0f}%"
    rose = slow.lost_cpu_percent - fast.lost_cpu_percent >= LOST_CPU_RISE_PERCENT
    # Other work can also slow the CPU through its caches, without taking any of its time.
    return Evidence("host", "cause" if rose else "possible", None, detail)
