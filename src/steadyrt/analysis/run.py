"""Computes the figures of one run from its queries and its GPU readings."""

import numpy as np

from steadyrt.analysis.mixed_samples import in_whole_passes, normalised_times, streams_of
from steadyrt.records.columns import Column, Mask, Queries, Telemetry
from steadyrt.records.figures import Summary
from steadyrt.records.machine import THROTTLE_BITS
from steadyrt.records.run import GpuState, Run, SteadyState
from steadyrt.stats.percentiles import summarise
from steadyrt.stats.steady_state import find_steady_state, movement

METRICS = (
    *("latency_ms", "compute_ms", "h2d_ms", "d2h_ms"),
    *("end_to_end_ms", "enqueue_ms", "round_trip_ms", "wait_ms"),
)


def analyse_run(
    source: str,
    queries: Queries,
    telemetry: Telemetry | None = None,
    fixed_warmup_queries: int | None = None,
) -> Run:
    """Summarise the queries after the detected warm-up, or after a fixed one as trtexec does."""
    times = normalised_times(queries)
    verdict, first = find_steady_state(times)
    if fixed_warmup_queries is None:
        queries = in_whole_passes(queries, first)
    steady = SteadyState(verdict)
    change = movement(times[first:]) if verdict == "unsteady" else None
    if verdict not in (None, "unsteady"):
        steady = SteadyState(verdict, first, float(queries.latency_ms[first:].mean()))
    if fixed_warmup_queries is not None:
        first = min(fixed_warmup_queries, len(queries.start_ms) - 1)

    columns = queries.columns()
    start_ms, end_ms = float(queries.start_ms[first]), float(queries.end_ms[-1])
    # A file's rounded timestamps can leave no time between the two.
    end_ms = max(end_ms, start_ms + float(queries.latency_ms[-1]), start_ms + 1e-6)
    count = len(queries.start_ms) - first
    run = Run(
        source=source,
        queries=count,
        warmup_queries=first,
        warmup_ms=start_ms - float(queries.start_ms[0]),
        steady_state=steady,
        movement=change,
        throughput_qps=count / (end_ms - start_ms) * 1e3,
        total_host_walltime_s=(end_ms - start_ms) / 1e3,
        latency_ms=summarise(queries.latency_ms[first:]),
        samples=queries,
        telemetry=telemetry,
    )
    if queries.wait_ms is not None:
        # At a set rate, each query also has the pause before it.
        since_ms = float(queries.end_ms[first - 1]) if first else 0.0
        run.total_host_walltime_s = (end_ms - min(since_ms, start_ms)) / 1e3
        run.throughput_qps = count / run.total_host_walltime_s
    if telemetry:
        during = (telemetry.time_ms >= start_ms) & (telemetry.time_ms <= end_ms)
        run.gpu = gpu_state(telemetry, during)
    for name in columns.keys() & METRICS[1:]:
        setattr(run, name, summarise(columns[name][first:]))
    if run.compute_ms:
        run.total_compute_s = run.compute_ms.mean * count / 1e3
    return run


def trtexec_warmup_queries(queries: Queries, warmup_ms: float) -> int:
    """Count the first queries, whose kernels start within the warm-up."""
    late = queries.kernel_start_ms >= warmup_ms
    return int(late.argmax()) if late.any() else len(late)


def lead_in_queries(queries: Queries, until_ms: float) -> int:
    """Count the untimed queries up to a time: at least the first query, and never the last."""
    if queries.sample is not None:
        # The lead-in ran before these queries, except for one query on each stream.
        return streams_of(queries.sample)
    return min(max(trtexec_warmup_queries(queries, until_ms), 1), len(queries.start_ms) - 1)


def gpu_state(telemetry: Telemetry, chosen: Mask) -> GpuState | None:
    """Summarise the chosen readings. Return None if there are none of a GPU."""
    if not chosen.any() or telemetry.columns().keys() <= {"time_ms", "cpu_mhz"}:
        return None

    def read(column: Column | None) -> Column:
        return np.empty(0) if column is None else column[chosen & np.isfinite(column)]

    def summary(column: Column | None) -> Summary | None:
        return summarise(values) if len(values := read(column)) else None

    bits = read(telemetry.throttle_bits).astype(np.int64)
    # The percentiles leave out single readings that are far from the others.
    mhz = read(telemetry.gpu_mhz)
    low, middle, high = np.percentile(mhz[mhz != 0], [5, 50, 95]) if mhz.any() else (0, 0, 0)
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
        clock_spread=float((high - low) / middle) if middle else None,
    )
