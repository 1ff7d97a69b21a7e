"""The raw samples of any record, run by run, for charts and for CSV."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from steadyrt.analysis.sampling.run_means import first_steady
from steadyrt.records.build import Build
from steadyrt.records.columns import Queries, Telemetry
from steadyrt.records.file_run import FileRun
from steadyrt.records.run import Run
from steadyrt.records.sampling import RunMean, SampledBuild


@dataclass(frozen=True)
class Trace:
    run: str
    samples: Queries
    untimed: int
    """How many of the first queries are left out of the record's figures."""
    unsteady: int = 0
    """How many came before the time settled. A fixed warm-up can leave out fewer."""
    has_start_times: bool = True
    telemetry: Telemetry | None = None
    lead_in: Queries | None = None
    device: str = ""
    side: str = ""
    build: str = ""
    round: int | None = None


def build_traces(builds: Iterable[SampledBuild], side: str = "") -> list[Trace | None]:
    return [
        _sampled(run, build, side)
        for build in builds
        for run in build.runs
        if run.measured or (run.read and run.read.rows)
    ]


def _sampled(run: RunMean, build: SampledBuild, side: str) -> Trace | None:
    if run.measured:
        trace = _measured(run.measured, "")
    else:
        trace = read_trace(run.read, steady_only=True) if run.read else None
    device = device_name(build)
    return trace and replace(trace, device=device, side=side, build=build.name, round=run.round)


def device_name(build: SampledBuild) -> str:
    """Empty where its files do not say."""
    if build.place:
        return build.place.name
    if build.build:
        return _device(build.build)
    return next(filter(None, (run.read.setup.device for run in build.runs if run.read)), "")


def _device(build: Build) -> str:
    return build.device.name if build.device else "CPU"


def _measured(run: Run, device: str) -> Trace | None:
    if run.samples is None or not len(run.samples.start_ms):
        return None
    return Trace(
        run.source,
        run.samples,
        run.warmup_queries,
        run.steady_state.start_query or 0,
        telemetry=run.telemetry,
        lead_in=run.lead_in,
        device=device,
    )


def read_trace(run: FileRun, *, steady_only: bool = False) -> Trace | None:
    """`explain` times what trtexec did. The other commands are `steady_only`."""
    if run.samples is None or not len(run.samples.start_ms):
        return None
    return Trace(
        run.source,
        run.samples,
        first_steady(run) if steady_only else run.warmup_rows or 0,
        run.steady_state.start_query or 0,
        run.has_start_times,
        run.telemetry,
        device=run.setup.device or "",
    )


def run_traces(runs: Iterable[Run], build: Build) -> list[Trace | None]:
    """Return a trace for each run, or None for a run whose samples were not saved."""
    return [_measured(run, _device(build)) for run in runs]
