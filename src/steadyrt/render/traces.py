"""Gives the raw samples of any record, run by run, to charts and CSV."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from steadyrt.analysis.sampling.run_means import first_steady
from steadyrt.records.build import Build
from steadyrt.records.columns import Queries, Telemetry
from steadyrt.records.file_run import FileRun
from steadyrt.records.run import Run
from steadyrt.records.sampling import SampledBuild


@dataclass(frozen=True)
class Trace:
    """The samples of one run. In a list of traces, None is a run whose samples were not saved."""

    run: str
    samples: Queries
    first_timed: int = 0
    """The first query that the record's figures include."""
    first_steady: int = 0
    """The first query of the steady state. After a fixed warm-up, it can be a later one."""
    has_start_times: bool = True
    telemetry: Telemetry | None = None
    lead_in: Queries | None = None
    device: str = ""
    side: str = ""
    build: str = ""
    round: int | None = None
    phase: str = "timed"
    """What CSV calls the queries after the warm-up."""


def _trace(run: Run | FileRun, first_timed: int, **fields: Any) -> Trace | None:
    if run.samples is None or not len(run.samples.start_ms):
        return None
    steady = run.steady_state.start_query or 0
    return Trace(run.source, run.samples, first_timed, steady, telemetry=run.telemetry, **fields)


def run_traces(runs: Iterable[Run], build: Build | None) -> list[Trace | None]:
    device = build.device.name if build and build.device else "CPU"
    return [_trace(run, run.warmup_queries, lead_in=run.lead_in, device=device) for run in runs]


def read_trace(run: FileRun, *, steady_only: bool = False) -> Trace | None:
    """Return the trace of a run from a file. Unless `steady_only`, the file's warm-up applies."""
    first = first_steady(run) if steady_only else run.warmup_rows or 0
    return _trace(run, first, has_start_times=run.has_start_times, device=run.setup.device or "")


def build_traces(builds: Iterable[SampledBuild], side: str = "") -> list[Trace | None]:
    traces = []
    for build in builds:
        labels: dict[str, Any] = {"device": device_name(build), "side": side, "build": build.name}
        for run in build.runs:
            if run.measured:
                (trace,) = run_traces([run.measured], build.build)
            elif run.read and run.read.rows:
                trace = read_trace(run.read, steady_only=True)
            else:
                continue
            traces.append(trace and replace(trace, round=run.round, **labels))
    return traces


def device_name(build: SampledBuild) -> str:
    """Return the name of a build's device, or an empty string if its files do not give it."""
    if build.place:
        return build.place.name
    if build.build:
        return build.build.device.name if build.build.device else "CPU"
    return next(filter(None, (run.read.setup.device for run in build.runs if run.read)), "")
