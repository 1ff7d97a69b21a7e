"""Runs and clock logs that were read from files. Whatever they do not say is None."""

from datetime import datetime
from typing import Literal

from msgspec import Struct, field

from steadyrt.records.columns import Queries, Telemetry
from steadyrt.records.figures import Estimate, Summary
from steadyrt.records.machine import HostState
from steadyrt.records.run import ColdStart, GpuState, SteadyState
from steadyrt.records.size import Size


class Stated(Struct):
    """A summary with as much as its source gives."""

    min: float | None = None
    max: float | None = None
    mean: float | None = None
    median: float | None = None
    p90: float | None = None
    p95: float | None = None
    p99: float | None = None
    other_percentiles: dict[str, float] = {}

    @classmethod
    def of(cls, figures: dict[str, float]) -> "Stated":
        """Take figures by names such as "mean", "p95" and "p99.9"."""
        usual = {name: ms for name, ms in figures.items() if name in cls.__struct_fields__}
        others = {name: ms for name, ms in figures.items() if name not in usual}
        return cls(**usual, other_percentiles=others)


class Figures(Struct, kw_only=True):
    """trtexec's summary. With an implicit batch, its counts and throughput are of samples."""

    queries: int | None = None
    warmup_queries: int | None = None
    warmup_ms: float | None = None
    throughput_qps: float | None = None
    total_host_walltime_s: float | None = None
    total_compute_s: float | None = None
    latency_ms: Stated | None = None
    compute_ms: Stated | None = None
    h2d_ms: Stated | None = None
    d2h_ms: Stated | None = None
    end_to_end_ms: Stated | None = None
    enqueue_ms: Stated | None = None
    round_trip_ms: Stated | None = None
    wait_ms: Stated | None = None


class Setup(Struct, kw_only=True):
    """What trtexec was asked to do, and on what."""

    command: str | None = None
    library: str | None = None
    version: str | None = None
    device: str | None = None
    model: str | None = None
    inputs: dict[str, str] = {}
    defaulted_inputs: dict[str, str] = {}
    """The shapes that trtexec chose for dynamic inputs."""
    implicit_batch: int | None = None
    iterations: int | None = None
    duration_s: float | None = None
    idle_ms: float | None = None
    rate: str | None = None
    streams: int | None = None
    expose_dma: bool | None = None
    transfers: bool | None = None
    spin_wait: bool | None = None
    cuda_graph: bool | None = None
    flags: dict[str, str] = {}


class Averages(Struct):
    """A log's lines of averages."""

    size: int
    compute_ms: list[float]
    latency_ms: list[float] | None
    complete: bool
    """False where trtexec left out the middle ones."""


class Modes(Struct, frozen=True):
    fast_ms: float
    slow_ms: float
    slow_share: float
    switches: int


class Outliers(Struct, frozen=True):
    count: int
    worst_ms: float
    worst_query: int
    time_share: float
    """The extra time that they took, as a share of the total time."""


class FileRun(Figures, kw_only=True):
    source: str
    formats: list[Literal["log", "times", "table", "summary", "record"]]
    """`log` and `times` are trtexec's. `summary` is another tool's figures, without its queries."""
    tool: str | None = None
    """The program that wrote the file, where it is known and is not trtexec or steadyrt."""
    configuration: dict[str, str] = {}
    """What its file says was measured, such as the model or the concurrency. Repeats share it."""
    files: list[str] = []
    status: Literal["passed", "failed"] | None = None
    error: str | None = None
    """The first error that names why the run failed."""
    errors: list[str] = []
    """Every different error in the log, whether or not the run failed."""
    last_step: str | None = None
    build_s: float | None = None
    engine_bytes: int | None = None
    memory_bytes: int | None = None
    """What an execution context takes on the GPU."""
    engine_size: Size | None = None
    memory_size: Size | None = None
    """Bounds, since a log rounds sizes. If it gives whole MiB, the `_bytes` fields are None."""
    setup: Setup = field(default_factory=Setup)
    inference_started: datetime | None = None
    inference_ended: datetime | None = None
    """Both are the log's own timestamps: whole seconds, in an unknown time zone."""
    date: datetime | None = None
    """When a run that has no such log was made, by its file's text or name."""
    printed: Figures | None = None
    """The log's summary, where the figures above are recomputed from rows."""
    averages: Averages | None = None

    rows: int | None = None
    warmup_rows: int | None = None
    warmup_assumed: bool = False
    has_start_times: bool = False
    column: str | None = None
    """The column of a table that was read, or the pattern that found the times in a log."""
    unit: str | None = None
    """The unit of the times in the file: s, ms, us or ns."""
    rows_left_out: dict[str, int] = {}
    """The number of rows that were not counted as queries, for each reason."""
    samples_per_s: float | None = None

    steady_state: SteadyState = SteadyState(None)
    movement: float | None = None
    """In an unsteady run, how far its slowest quarter lies above its fastest, as a share."""
    steady_mean_ms: Estimate | None = None
    drift: Estimate | None = None
    """The change from the first steady query to the last, as a share of the mean."""
    modes: Modes | None = None
    stalls: Outliers | None = None
    pauses: Outliers | None = None
    """Unusually long gaps between queries."""
    gpu: GpuState | None = None
    host: HostState | None = None
    cold_start: ColdStart | None = None
    samples: Queries | None = None
    telemetry: Telemetry | None = None
    """This, `host` and `cold_start` come only from steadyrt's own runs."""

    @property
    def is_summary(self) -> bool:
        return self.formats == ["summary"]

    @property
    def has_failed(self) -> bool:
        return self.status == "failed" or bool(self.error)

    @property
    def timed_queries(self) -> int:
        """Unlike `queries`, it never counts the samples of an implicit batch."""
        if self.rows:
            return self.rows - (self.warmup_rows or 0)
        return (self.queries or 0) // (self.setup.implicit_batch or 1)


ClockFormat = Literal["tegrastats", "nvidia-smi", "dmon", "jtop", "table"]


class ClockLog(Struct, kw_only=True):
    source: str
    format: ClockFormat
    device: str | None = None
    gpu: str | None = None
    """Its index or id, in a file of several."""
    columns: list[str] = []
    """The columns that were read, if the file is not from a known tool."""
    samples: int
    samples_with_gpu_mhz: int = 0
    gpu_mhz: Summary | None = None
    """Over all readings, of the first GPC that is on."""
    all_clocks_mhz: tuple[float, float] | None = None
    """The lowest and highest clock of any GPC that is on."""
    busy_samples: int | None = None
    busy: GpuState | None = None
    started: datetime | None = None
    """The time at which `readings.time_ms` is 0. Without timestamps, those times are NaN."""
    time_is_utc: bool = False
    time_step_ms: float = 0.0
    """How much later than its timestamp a reading may be."""
    lined_up_with: list[str] = []
    readings: Telemetry | None = None
