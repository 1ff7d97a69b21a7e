"""The result of a measurement."""

from typing import Literal

from msgspec import Struct

from steadyrt.records.build import Build, Model
from steadyrt.records.figures import Estimate
from steadyrt.records.layers import Profile
from steadyrt.records.options import Options
from steadyrt.records.record import Record
from steadyrt.records.run import ColdStart, Run

StopReason = Literal[
    "precision", "decisive", "max-time", "runs", "query-limit", "interrupted", "failed"
]


class Environment(Struct, frozen=True):
    steadyrt: str
    python: str
    platform: str
    cpu: str | None
    cpu_count: int | None
    gpu_driver: str | None = None
    power_mode: str | None = None
    variables: dict[str, str] = {}


class Stop(Struct, frozen=True):
    reason: StopReason
    elapsed_s: float
    precision: float | None = None
    """The half-width of the interval to reach, as a share of the mean."""
    max_time_s: float | None = None

    @property
    def is_unfinished(self) -> bool:
        return self.reason in ("interrupted", "failed")


class Estimates(Struct, kw_only=True):
    """Means, and percentiles of the latency. None means that it was not measured."""

    covers: Literal["build", "run"]
    """What the intervals are valid for: more processes of this build, or only this process."""
    latency_ms: Estimate
    throughput_qps: Estimate | None = None
    compute_ms: Estimate | None = None
    h2d_ms: Estimate | None = None
    d2h_ms: Estimate | None = None
    end_to_end_ms: Estimate | None = None
    enqueue_ms: Estimate | None = None
    round_trip_ms: Estimate | None = None
    wait_ms: Estimate | None = None
    latency_p50_ms: Estimate | None = None
    latency_p90_ms: Estimate | None = None
    latency_p95_ms: Estimate | None = None
    latency_p99_ms: Estimate | None = None
    latency_max_ms: Estimate | None = None
    """The slowest timed query. It never has an interval."""
    untimed_samples: int = 0
    """The number of input samples that no timed query used."""

    @property
    def margin(self) -> float | None:
        """The widest margin among latency, compute time and a throughput that no rate sets."""
        if self.untimed_samples:
            return None
        main = (self.latency_ms, self.compute_ms, None if self.wait_ms else self.throughput_qps)
        margins = [estimate.margin for estimate in main if estimate is not None]
        return None if None in margins else max(m for m in margins if m is not None)


class ShapeLatency(Struct, frozen=True):
    shapes: dict[str, list[int]]
    """The shapes of those inputs whose shape differs between samples."""
    samples: int
    queries: int
    latency_ms: Estimate


class Bench(Record, kw_only=True, tag="bench"):
    model: Model
    estimates: Estimates
    cold_start: ColdStart | None
    """The medians over the runs."""
    stop: Stop
    build: Build
    options: Options
    environment: Environment
    runs: list[Run]
    by_shape: list[ShapeLatency] = []
    """Empty unless the samples differ in shape."""
    profiles: list[Profile] = []
    """Empty unless `steadyrt trtexec` was asked for a profile."""
