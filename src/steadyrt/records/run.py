"""What one process measured."""

from typing import Literal

from msgspec import Struct

from steadyrt.records.columns import Queries, Telemetry
from steadyrt.records.figures import Summary
from steadyrt.records.layers import Layer
from steadyrt.records.machine import HostState

Verdict = Literal["flat", "warmup", "slowdown", "unsteady"]


class SteadyState(Struct, frozen=True):
    """Where the latency reached a steady state. All None if the run has too few queries."""

    verdict: Verdict | None
    start_query: int | None = None
    mean_ms: float | None = None


class ColdStart(Struct, frozen=True):
    """The one-time costs of a new process. Neither time is part of any other figure."""

    load_ms: float | None
    first_query_ms: float


class GpuState(Struct, frozen=True):
    """The device during a run's timed queries."""

    gpu_mhz: Summary | None
    memory_mhz: Summary | None
    power_w: Summary | None
    temperature_c: Summary | None
    throttled: dict[str, float]
    """The share of readings that show each reason for throttling."""
    clock_spread: float | None = None
    """The range of the middle 90% of the clock's readings, as a share of their median."""


class Fingerprint(Struct, kw_only=True):
    """What distinguishes one variant from another. It is taken after the timing."""

    outputs_sha256: str | None = None
    """The digest of the first sample's outputs. None if they were not bit-exact when repeated."""
    repeatable: bool | None = None
    layers: list[Layer] | None = None
    """The kernels that this process ran, where the backend can record them."""


class Run(Struct, kw_only=True):
    """The summaries describe the timed queries: all those after the warm-up."""

    source: str
    queries: int
    warmup_queries: int
    warmup_ms: float
    steady_state: SteadyState
    movement: float | None = None
    """In an unsteady run, how far its slowest quarter lies above its fastest, as a share."""
    cold_start: ColdStart | None = None
    throughput_qps: float | None
    """None for a program that does not say when its queries start."""
    total_host_walltime_s: float
    total_compute_s: float | None = None
    latency_ms: Summary
    compute_ms: Summary | None = None
    h2d_ms: Summary | None = None
    d2h_ms: Summary | None = None
    end_to_end_ms: Summary | None = None
    enqueue_ms: Summary | None = None
    round_trip_ms: Summary | None = None
    wait_ms: Summary | None = None
    gpu: GpuState | None = None
    host: HostState | None = None
    non_finite_outputs: list[str] = []
    input_samples: int = 1
    """How many samples its build has. The run may have timed only a part of them."""
    is_summary: bool = False
    """A program reported only a summary. Its means are the one row of `samples`."""
    column: str | None = None
    unit: str | None = None
    """These two say how a program's table or log was read, as they do for a file."""
    fingerprint: Fingerprint | None = None
    samples: Queries | None = None
    lead_in: Queries | None = None
    """In a run that took turns with others, the untimed queries at the start of each turn."""
    telemetry: Telemetry | None = None
