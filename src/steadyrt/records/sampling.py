"""Builds and their runs, as input for the statistics. They were measured or read from files."""

from datetime import datetime
from statistics import fmean

from msgspec import Struct, structs

from steadyrt.records.build import Build, Model
from steadyrt.records.file_run import FileRun
from steadyrt.records.layers import Layers
from steadyrt.records.machine import Place
from steadyrt.records.run import Run


class RunMean(Struct, kw_only=True):
    source: str
    mean_ms: float
    query_sd_ms: float | None = None
    error_ms: float | None = None
    """How far the noise of its queries may have moved the mean: one standard error."""
    round: int | None = None
    """Its position in time, from 0. The runs of one round of a comparison were made together."""
    date: datetime | None = None
    """When it was made, by its own file: a log's local time, or a record's UTC."""
    start_query: int | None = None
    """The first of its queries that counts, from 0."""
    measured: Run | None = None
    read: FileRun | None = None


class Tail(Struct, frozen=True):
    """The slowest queries: by compute time if that is the metric, and otherwise by latency."""

    queries: int
    p95_ms: float | None
    p99_ms: float | None
    """Of all queries together. None if there are several runs, and one has only a summary."""
    max_ms: float


class SampledBuild(Struct, kw_only=True):
    name: str
    runs: list[RunMean]
    mean_ms: float = 0.0
    """The mean of its runs' means."""
    place: Place | None = None
    """Its device, if the work was spread over several."""
    variant: int | None = None
    odd: bool = False
    engine_bytes: int | None = None
    memory_bytes: int | None = None
    precisions: dict[str, int] | None = None
    outputs_sha256: str | None = None
    """None where unknown, or not the same in every query and run."""
    repeatable: bool | None = None
    """Whether all its queries and runs gave the same output bits."""
    held: bool | None = None
    """Whether all its runs used the same kernels, where each recorded them."""
    cost_s: float | None = None
    conditions: dict[str, str] = {}
    model: Model | None = None
    build: Build | None = None
    layers: Layers | None = None

    def __post_init__(self) -> None:
        if not self.runs:
            raise ValueError("a build has no runs")
        self.mean_ms = fmean(run.mean_ms for run in self.runs)

    def with_runs(self, runs: list[RunMean]) -> "SampledBuild":
        return structs.replace(self, runs=runs, mean_ms=fmean(run.mean_ms for run in runs))
