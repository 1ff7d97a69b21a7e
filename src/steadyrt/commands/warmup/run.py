"""`steadyrt.warmup`."""

import os
from collections.abc import Callable, Sequence
from statistics import fmean
from time import perf_counter, sleep
from typing import Any, NamedTuple

from steadyrt.analysis.files.file_run import from_live, setup_of
from steadyrt.analysis.files.reading import refuse_reading_flags, to_hints, to_max_mib
from steadyrt.backends.loop_config import LoopConfig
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
from steadyrt.commands.warmup import findings as warmup_rules
from steadyrt.commands.warmup import pause_runs as paused
from steadyrt.commands.warmup.analysis import analyse_runs
from steadyrt.commands.warmup.from_files import warmup_from_files
from steadyrt.commands.warmup.pauses import (
    Stretch,
    Sweep,
    analyse_ladder,
    analyse_sweep,
    idle_change,
    slowdown_from,
)
from steadyrt.errors import InputError
from steadyrt.formats.files import PathLike
from steadyrt.records.bench import Stop, StopReason
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.machine import GpuFacts
from steadyrt.records.warmup import Warmup
from steadyrt.render.progress import progress_display
from steadyrt.runner import lifecycle
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.schedule import MAX_QUERIES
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
        with (
            progress_display(progress) as say,
            lifecycle.build(request, destinations, say) as built,
        ):
            study = _Study(built, plan, say)
            record = lifecycle.finish(study.run, study.record, lambda: len(built.runs), record_path)
    lifecycle.export_trace(record, trace_path)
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
    def __init__(self, built: BuiltModel, plan: _Plan, status: Callable[[str], None]) -> None:
        self._built, self._plan, self._status = built, plan, status
        self._start = perf_counter()
        self._at_rest: GpuFacts | None = None
        self._sweep: Sweep = {}
        self._ladder: dict[str, list[Stretch]] = {}
        self._older: list[Stretch] = []

    def run(self) -> StopReason:
        built, plan, status = self._built, self._plan, self._status
        status("letting the device come to rest after the build")
        sleep(plan.rest_s)
        self._at_rest = built.sensor.facts() if built.sensor else None
        for number in range(plan.runs):
            status(f"run {number + 1} of {plan.runs}")
            built.run(LoopConfig(plan.run_time_s, MIN_QUERIES, MAX_QUERIES))
        if plan.rate_qps:
            warmup_s = min(max(run.warmup_ms for run in built.runs) / 1e3, plan.run_time_s / 4)
            self._sweep = paused.sweep(built, plan.pauses_ms, warmup_s, status)
            self._ladder, self._older = paused.ladder(built, plan.rate_qps, warmup_s, status)
        return "runs"

    def record(self, reason: StopReason, findings: list[Finding]) -> Warmup:
        built, result = self._built, self._built.result
        setup = setup_of(result.model, result.build)
        runs = [from_live(run.source, run, setup) for run in built.runs]
        record = analyse_runs(result.model.name, runs, [])
        record.model, record.build, record.options = (
            result.model,
            result.build,
            built.request.options,
        )
        record.environment, record.at_rest = lifecycle.environment(built), self._at_rest
        record.stop = Stop(reason, perf_counter() - self._start)
        record.idle = analyse_sweep(self._sweep)
        record.slowdown_from_ms = slowdown_from(record.idle)
        if record.slowdown_from_ms:
            on_gpu = result.build.device is not None
            record.changes.append(idle_change(self._sweep, record.idle, on_gpu=on_gpu))
        record.rate_qps, record.gap = self._plan.rate_qps, analyse_ladder(self._ladder)
        if older := self._older:
            record.trtexec_10 = {
                "latency_ms": fmean(one.queries.latency_ms[one.first :].mean() for one in older),
                "throughput_qps": 1e3 / fmean(one.period_ms() for one in older),
            }
        record.findings = by_severity([*findings, *warmup_rules.apply(record)])
        return record
