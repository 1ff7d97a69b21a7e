"""From one process's raw samples to its figures."""

import numpy as np

from steadyrt.records.columns import Column, Queries, Telemetry
from steadyrt.records.figures import Summary
from steadyrt.records.run import GpuState, Run, SteadyState
from steadyrt.stats.steady_state import find_steady_state
from steadyrt.stats.summary import summarise

METRICS = (
    *("latency_ms", "compute_ms", "h2d_ms", "d2h_ms"),
    *("end_to_end_ms", "enqueue_ms", "round_trip_ms"),
)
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


def analyse_run(
    source: str,
    queries: Queries,
    telemetry: Telemetry | None = None,
    fixed_warmup_ms: float | None = None,
) -> Run:
    """Times the queries after the warm-up that was found, or after a fixed one as trtexec does."""
    verdict, first = find_steady_state(queries.latency_ms)
    steady = SteadyState(verdict)
    if verdict not in (None, "unsteady"):
        steady = SteadyState(verdict, first, float(queries.latency_ms[first:].mean()))
    if fixed_warmup_ms is not None:
        starts = queries.start_ms if queries.compute_start_ms is None else queries.compute_start_ms
        late = np.flatnonzero(starts >= fixed_warmup_ms)
        first = int(late[0]) if len(late) else len(starts) - 1

    columns = queries.columns()
    start_ms, end_ms = float(queries.start_ms[first]), float(queries.end_ms[-1])
    count = len(queries.start_ms) - first
    run = Run(
        source=source,
        queries=count,
        warmup_queries=first,
        warmup_ms=start_ms - float(queries.start_ms[0]),
        steady_state=steady,
        throughput_qps=count / (end_ms - start_ms) * 1e3,
        total_host_walltime_s=(end_ms - start_ms) / 1e3,
        latency_ms=summarise(queries.latency_ms[first:]),
        gpu=_gpu_state(telemetry, start_ms, end_ms) if telemetry else None,
        samples=queries,
        telemetry=telemetry,
    )
    for name in columns.keys() & METRICS[1:]:
        setattr(run, name, summarise(columns[name][first:]))
    if run.compute_ms:
        run.total_compute_s = run.compute_ms.mean * count / 1e3
    return run


def _gpu_state(telemetry: Telemetry, start_ms: float, end_ms: float) -> GpuState | None:
    during = (telemetry.time_ms >= start_ms) & (telemetry.time_ms <= end_ms)
    if not during.any():
        return None

    def read(column: Column | None) -> Column:
        return np.empty(0) if column is None else column[during & np.isfinite(column)]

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
    )
