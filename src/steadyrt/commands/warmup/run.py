"""Runs `steadyrt warmup`."""

from collections.abc import Callable
from statistics import fmean
from time import perf_counter, sleep

from steadyrt.analysis.files.file_run import from_live, setup_of
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.commands.warmup import findings as warmup_rules
from steadyrt.commands.warmup import pause_runs as paused
from steadyrt.commands.warmup.analysis import analyse_runs
from steadyrt.commands.warmup.api import WarmupConfig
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
from steadyrt.interface.config import MODEL_OPTIONS, READING_OPTIONS
from steadyrt.interface.context import Context
from steadyrt.records.bench import Stop, StopReason
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.machine import GpuFacts
from steadyrt.records.warmup import Warmup
from steadyrt.runner import lifecycle
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.schedule import MAX_QUERIES
from steadyrt.stats.steady_state import MIN_QUERIES


def run(config: WarmupConfig, context: Context) -> Warmup:
    if config.from_ is not None and not config.model:
        live = "runs", "run_time", "rest", "pauses", "rate", *MODEL_OPTIONS
        config.refuse_unused(live, "with --from nothing is run")
        record = warmup_from_files(config.from_, config.reading, context)
    elif config.model and config.from_ is None:
        config.refuse_unused(READING_OPTIONS, "no files are read without --from")
        request = lifecycle.to_request(config.model, config, telemetry=config.telemetry)
        request.refuse_overlap("warmup")
        if not config.idle:
            config.refuse_unused(["pauses", "rate"], "--no-idle is given")
        with lifecycle.build(request._replace(watch_closely=config.telemetry), context) as built:
            study = _Study(built, config, context.status)
            record = context.measure(study.run, study.record, lambda: len(built.runs))
    else:
        raise InputError("Name either a model to run, or files to read with --from.")
    lifecycle.export_trace(record, config.export_trace)
    return record


class _Study:
    def __init__(
        self, built: BuiltModel, config: WarmupConfig, status: Callable[[str], None]
    ) -> None:
        self._built, self._config, self._status = built, config, status
        self._start = perf_counter()
        self._at_rest: GpuFacts | None = None
        self._sweep: Sweep = {}
        self._ladder: dict[str, list[Stretch]] = {}
        self._older: list[Stretch] = []

    def run(self) -> StopReason:
        built, config, status = self._built, self._config, self._status
        status("letting the device come to rest after the build")
        sleep(config.rest)
        self._at_rest = built.sensor.facts() if built.sensor else None
        for number in range(config.runs):
            status(f"run {number + 1} of {config.runs}")
            built.run(LoopConfig(config.run_time, MIN_QUERIES, MAX_QUERIES))
        if config.idle:
            warmup_s = min(max(run.warmup_ms for run in built.runs) / 1e3, config.run_time / 4)
            self._sweep = paused.sweep(built, config.pauses, warmup_s, status)
            self._ladder, self._older = paused.ladder(built, config.rate, warmup_s, status)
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
        record.rate_qps = self._config.rate if self._config.idle else None
        record.gap = analyse_ladder(self._ladder)
        if older := self._older:
            record.trtexec_10 = {
                "latency_ms": fmean(one.queries.latency_ms[one.first :].mean() for one in older),
                "throughput_qps": 1e3 / fmean(one.period_ms() for one in older),
            }
        record.findings = by_severity([*findings, *warmup_rules.apply(record)])
        return record
