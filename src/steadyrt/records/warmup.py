"""How a model's time changes after a start or a pause, and why."""

from typing import Literal

from msgspec import Struct

from steadyrt.records.bench import Environment, Stop
from steadyrt.records.build import Build, Model
from steadyrt.records.columns import Queries
from steadyrt.records.figures import Estimate
from steadyrt.records.file_run import ClockLog, FileRun
from steadyrt.records.machine import GpuFacts
from steadyrt.records.options import Options
from steadyrt.records.record import Record
from steadyrt.records.run import ColdStart

Suspect = Literal[
    "gpu-clock", "memory-clock", "cpu-clock", "throttling", "other-process", "host", "copies"
]
ChangeKind = Literal["within-run", "across-runs", "after-pause", "two-modes", "stalls"]


class Evidence(Struct, frozen=True):
    suspect: Suspect
    verdict: Literal["cause", "possible", "ruled-out", "not-read"]
    share: float | None = None
    """The largest share of the change that it can explain."""
    detail: str = ""


class Change(Struct, kw_only=True):
    kind: ChangeKind
    before_ms: float
    after_ms: float
    """For modes and stalls: the usual time, and then the slower one."""
    query_share: float | None = None
    """For modes and stalls: the share of queries that are slower."""
    evidence: list[Evidence]


class ClockPhase(Struct, kw_only=True):
    """Consecutive readings of a GPU, while it was busy."""

    source: str
    readings: int
    min_mhz: float
    max_mhz: float
    steady_mhz: float | None
    """None if the clock kept changing."""
    peak_busy_percent: float | None = None


class Pause(Struct, kw_only=True):
    pause_ms: float
    time_ms: Estimate
    """From submitting a query to having its result: the median."""
    ratio: Estimate
    """`time_ms` divided by the time with no pause."""
    compute_ms: float | None = None
    gpu_mhz: float | None = None
    samples: list[Queries] | None = None
    """One table for each pass over the pauses."""


class Step(Struct, kw_only=True):
    """One difference between trtexec's loop and an application's."""

    name: Literal["trtexec", "pipelining", "transfers", "enqueue", "blocking", "idle", "loop"]
    time_ms: Estimate
    """A query's time with this and all earlier steps."""
    added_ms: Estimate | None = None


class Warmup(Record, kw_only=True, tag="warmup"):
    source: str
    settles_at_run: int | None
    """The first run in the steady state, from 1. None if there is none, or too few runs."""
    runs: list[FileRun]
    run_means_ms: list[float]
    """The mean of each run, after its own warm-up."""
    cold_start: ColdStart | None = None
    """The medians over the runs."""
    warmup_ms: float | None = None
    """What to leave untimed at the start of a run, with a reserve. None without a steady state."""
    trtexec_flag: str | None = None
    changes: list[Change] = []
    clock_phases: list[ClockPhase] = []
    idle: list[Pause] = []
    slowdown_from_ms: float | None = None
    """The shortest pause from which queries are slower."""
    rate_qps: float | None = None
    gap: list[Step] = []
    trtexec_10: dict[str, float] = {}
    """What trtexec 10 prints with its defaults: `latency_ms` and `throughput_qps`."""
    at_rest: GpuFacts | None = None
    telemetry: list[ClockLog] = []
    model: Model | None = None
    build: Build | None = None
    options: Options | None = None
    environment: Environment | None = None
    stop: Stop | None = None
