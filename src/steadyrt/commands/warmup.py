"""`steadyrt.warmup`."""

import os
from collections.abc import Callable, Sequence
from statistics import fmean
from time import perf_counter, sleep
from typing import Any, NamedTuple

from steadyrt.analysis.explain.file_run import from_live, setup_of
from steadyrt.analysis.warmup import warmup_rules
from steadyrt.analysis.warmup.assemble import analyse_runs
from steadyrt.analysis.warmup.pauses import (
    Stretch,
    Sweep,
    analyse_ladder,
    analyse_sweep,
    idle_change,
    slowdown_from,
)
from steadyrt.backends.pace import Pace
from steadyrt.commands import conduct
from steadyrt.commands.arguments import (
    Inputs,
    refuse_overlap,
    refuse_unused,
    to_count,
    to_path,
    to_paths,
    to_rate,
    to_request,
    to_seconds,
)
from steadyrt.commands.public import public
from steadyrt.commands.reading import refuse_reading_flags, to_hints, to_max_mib
from steadyrt.commands.warmup_files import warmup_from_files
from steadyrt.errors import InputError
from steadyrt.experiments import pauses as paused
from steadyrt.experiments.schedule import MAX_QUERIES
from steadyrt.experiments.trial import Trial
from steadyrt.formats.files import PathLike
from steadyrt.records.bench import Stop, StopReason
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.machine import GpuFacts
from steadyrt.records.warmup import Warmup
from steadyrt.render.progress import progress_display
from steadyrt.stats.steady_state import MIN_QUERIES

DEFAULT_RUNS, DEFAULT_RUN_TIME_S, DEFAULT_REST_S, DEFAULT_RATE_QPS = 6, 2.0, 5.0, 30.0
_LONGEST_PAUSE_MS = 600_000


class _Plan(NamedTuple):
    runs: int
    run_time_s: float
    rest_s: float
    pauses_ms: list[float]
    rate_qps: float | None
    """None leaves out the comparison of loops."""


@public
def warmup(
    model: PathLike | None = None,
    *,
    from_: PathLike | Sequence[PathLike] | None = None,
    runs: int | None = None,
    run_time: float | None = None,
    rest: float | None = None,
    pauses: str | Sequence[float] | None = None,
    rate: float | None = None,
    idle: bool = True,
    inputs: Inputs | None = None,
    timeout: float | None = None,
    telemetry: bool = True,
    column: str | int | None = None,
    pattern: str | None = None,
    unit: str | None = None,
    decimal: str | None = None,
    max_mib: float | None = None,
    output: PathLike | None = None,
    export_trace: PathLike | None = None,
    progress: bool = False,
    **options: Any,
) -> Warmup:
    """Says how a model's time changes within a run, across runs and after pauses, and why.

    Runs `model` from an idle device, or reads `from_`: timing files in the order of their runs,
    and tegrastats or nvidia-smi logs. Every keyword, and each of `options`, is the flag of
    `steadyrt warmup` with that name. Errors are as in `bench`.
    """
    if (model is None) == (from_ is None):
        raise InputError("Name either a model to run, or files to read with --from.")
    record_path, trace_path = destinations = to_paths(output, export_trace)
    if from_ is not None:
        live = {"runs": runs, "run_time": run_time, "rest": rest, "pauses": pauses, "rate": rate}
        refuse_unused(
            live | {"inputs": inputs, "timeout": timeout} | options, "with --from nothing is run"
        )
        paths = [from_] if isinstance(from_, str | os.PathLike) else from_
        hints, limit = to_hints(column, pattern, unit, decimal), to_max_mib(max_mib)
        record = warmup_from_files(list(map(to_path, paths)), hints, limit, destinations)
    else:
        refuse_reading_flags(
            column, pattern, unit, decimal, max_mib, "no files are read without --from"
        )
        if not isinstance(model, str | os.PathLike):
            raise InputError("warmup takes the path of a model.")
        request = to_request(model, options, inputs, timeout, telemetry)
        request = request._replace(watch_closely=telemetry)
        refuse_overlap(request.options, "warmup")
        if not idle:
            refuse_unused({"pauses": pauses, "rate": rate}, "--no-idle is given")
        plan = _Plan(
            to_count("runs", runs) or DEFAULT_RUNS,
            to_seconds("run_time", run_time) or DEFAULT_RUN_TIME_S,
            0.0 if rest == 0 else to_seconds("rest", rest) or DEFAULT_REST_S,
            _to_pauses(pauses) if idle else [],
            (to_rate(rate, None, request.options).rate_qps or DEFAULT_RATE_QPS) if idle else None,
        )
        with progress_display(progress) as say, conduct.build(request, destinations, say) as trial:
            study = _Study(trial, plan, say)
            record = conduct.finish(study.run, study.record, lambda: len(trial.runs), record_path)
    conduct.export_trace(record, trace_path)
    return record


def _to_pauses(given: str | Sequence[float] | None) -> list[float]:
    if given is None:
        return list(paused.DEFAULT_PAUSES_MS)
    try:
        pauses = {float(ms) for ms in (given.split(",") if isinstance(given, str) else given)} - {0}
    except (TypeError, ValueError):
        pauses = set()
    if not pauses or not all(0 < ms <= _LONGEST_PAUSE_MS for ms in pauses):
        raise InputError(f"--pauses cannot be {given!r}. Give milliseconds, as in 10,100,1000.")
    return sorted(pauses)


class _Study:
    def __init__(self, trial: Trial, plan: _Plan, status: Callable[[str], None]) -> None:
        self._trial, self._plan, self._status = trial, plan, status
        self._start = perf_counter()
        self._at_rest: GpuFacts | None = None
        self._sweep: Sweep = {}
        self._ladder: dict[str, list[Stretch]] = {}
        self._older: list[Stretch] = []

    def run(self) -> StopReason:
        trial, plan, status = self._trial, self._plan, self._status
        status("letting the device come to rest after the build")
        sleep(plan.rest_s)
        self._at_rest = trial.sensor.facts() if trial.sensor else None
        for number in range(plan.runs):
            status(f"run {number + 1} of {plan.runs}")
            trial.run(Pace(plan.run_time_s, MIN_QUERIES, MAX_QUERIES))
        if plan.rate_qps:
            warmup_s = min(max(run.warmup_ms for run in trial.runs) / 1e3, plan.run_time_s / 4)
            self._sweep = paused.sweep(trial, plan.pauses_ms, warmup_s, status)
            self._ladder, self._older = paused.ladder(trial, plan.rate_qps, warmup_s, status)
        return "runs"

    def record(self, reason: StopReason, findings: list[Finding]) -> Warmup:
        trial, built = self._trial, self._trial.built
        setup = setup_of(built.model, built.build)
        runs = [from_live(run.source, run, setup) for run in trial.runs]
        record = analyse_runs(built.model.name, runs, [])
        record.model, record.build, record.options = built.model, built.build, trial.request.options
        record.environment, record.at_rest = conduct.environment(trial), self._at_rest
        record.stop = Stop(reason, perf_counter() - self._start)
        record.idle = analyse_sweep(self._sweep)
        record.slowdown_from_ms = slowdown_from(record.idle)
        if record.slowdown_from_ms:
            on_gpu = built.build.device is not None
            record.changes.append(idle_change(self._sweep, record.idle, on_gpu=on_gpu))
        record.rate_qps, record.gap = self._plan.rate_qps, analyse_ladder(self._ladder)
        if older := self._older:
            record.trtexec_10 = {
                "latency_ms": fmean(one.queries.latency_ms[one.first :].mean() for one in older),
                "throughput_qps": 1e3 / fmean(one.period_ms() for one in older),
            }
        record.findings = by_severity([*findings, *warmup_rules.apply(record)])
        return record
