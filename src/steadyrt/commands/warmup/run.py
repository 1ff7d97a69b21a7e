"""Runs `steadyrt warmup`: runs from an idle device, a sweep of pauses, and different loops.

The sweep and the loops each use one process, and repeat all their steps in several passes. A pass
has too few queries for a mix of samples. So it runs one sample, and the passes take theirs evenly
from the smallest to the largest.
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from functools import partial
from statistics import fmean
from time import perf_counter

from msgspec import structs

from steadyrt.analysis.files.file_run import from_measured, setup_of
from steadyrt.analysis.run import lead_in_queries
from steadyrt.backends.cuda.graphs import CaptureFailed
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.commands.warmup import analysis
from steadyrt.commands.warmup.analysis import Segment, Sweep
from steadyrt.commands.warmup.api import WarmupConfig
from steadyrt.commands.warmup.findings import warmup_findings
from steadyrt.commands.warmup.from_files import warmup_from_files
from steadyrt.errors import InputError
from steadyrt.interface.config import MODEL_OPTIONS
from steadyrt.interface.context import Context
from steadyrt.records.bench import Stop, StopReason
from steadyrt.records.build import Loop
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.machine import GpuFacts
from steadyrt.records.warmup import Warmup
from steadyrt.runner import lifecycle
from steadyrt.runner.built_model import BuiltModel, Process
from steadyrt.runner.jobs import MeasureRequest
from steadyrt.runner.schedule import MAX_QUERIES, measure_repeatedly
from steadyrt.stats.steady_state import MIN_QUERIES

PASSES = 5
TRTEXEC_10 = Loop("pipelined", cuda_graph=False, spin_wait=False, transfers=True)
_SEGMENT_S, _LEAD_IN_S = 0.2, 0.05


def run(config: WarmupConfig, context: Context) -> Warmup:
    if config.from_ is not None and not config.model:
        live = "runs", "run_time", "rest", "pauses", "rate", *MODEL_OPTIONS
        config.refuse_unused(live, "with --from nothing is run")
        record = warmup_from_files(config.from_, config.reading, context)
    elif config.model and config.from_ is None:
        request = lifecycle.to_request(config.model, config, telemetry=config.telemetry)
        request.refuse_overlap("warmup")
        if not config.idle:
            config.refuse_unused(["pauses", "rate"], "--no-idle is given")
        request = request._replace(frequent_telemetry=config.telemetry, counts_first_start=True)
        with lifecycle.build(request, context) as built:
            if built.starts_program:
                config.refuse_unused(["pauses", "rate"], "another program runs the queries")
                config = structs.replace(config, idle=False)
            measurement = _WarmupMeasurement(built, config, context.status)
            record = context.measure(measurement.run, measurement.record, lambda: len(built.runs))
    else:
        raise InputError("Name either a model to run, or files to read with --from.")
    lifecycle.export_trace(record, config.export_trace)
    return record


class _WarmupMeasurement:
    """Keeps each finished part, so that an interrupted measurement still has a record."""

    def __init__(
        self, built: BuiltModel, config: WarmupConfig, status: Callable[[str], None]
    ) -> None:
        self._built, self._config, self._status = built, config, status
        self._start = perf_counter()
        self._at_rest: GpuFacts | None = None
        self._sweep: Sweep = {}
        self._loops: dict[str, list[Segment]] = {}
        self._trtexec_10: list[Segment] = []

    def run(self) -> StopReason:
        built, config, status = self._built, self._config, self._status
        status("letting the device idle after the build")
        built.rest(config.rest)
        self._at_rest = built.sensor.facts() if built.sensor else None
        loop = LoopConfig(config.run_time, MIN_QUERIES, MAX_QUERIES)
        measure_repeatedly(config.runs, lambda _: built.run(loop), status)
        if config.idle:
            warmup_s = min(max(run.warmup_ms for run in built.runs) / 1e3, config.run_time / 4)
            self._sweep = self._sweep_pauses(warmup_s)
            try:
                self._compare_loops(warmup_s, with_graph=True)
            except CaptureFailed:
                # A failed capture can leave its process unusable, so start again with a new one.
                self._compare_loops(warmup_s, with_graph=False)
        return "runs"

    def record(self, reason: StopReason, findings: list[Finding]) -> Warmup:
        built, result = self._built, self._built.result
        setup = setup_of(result.model, result.build)
        runs = [from_measured(run.source, run, setup) for run in built.runs]
        record = analysis.analyse_runs(result.model.name, runs, [])
        if result.build.is_program:
            record.trtexec_flag = None
        record.model, record.build = result.model, result.build
        record.options = built.request.options
        record.environment, record.at_rest = built.environment, self._at_rest
        record.stop = Stop(reason, perf_counter() - self._start)
        record.idle = analysis.analyse_sweep(self._sweep)
        record.slowdown_from_ms = analysis.slowdown_from(record.idle)
        if record.slowdown_from_ms:
            on_gpu = result.build.device is not None
            record.changes.append(analysis.idle_change(self._sweep, record.idle, on_gpu=on_gpu))
        record.rate_qps = self._config.rate if self._config.idle else None
        record.gap = analysis.analyse_loops(self._loops)
        if passes := self._trtexec_10:
            record.trtexec_10 = {
                "latency_ms": fmean(one.queries.latency_ms[one.first :].mean() for one in passes),
                "throughput_qps": 1e3 / fmean(one.period_ms() for one in passes),
            }
        record.findings = by_severity([*findings, *warmup_findings(record)])
        return record

    def _sweep_pauses(self, warmup_s: float) -> Sweep:
        """Time queries after rising pauses, which give a governor time to lower the clock."""
        sweep: dict[float, list[Segment]] = defaultdict(list)

        def run_pass(process: Process, number: int) -> None:
            sweep[0].append(_back_to_back(process, number, warmup_s))
            for pause_ms in self._config.pauses:
                sweep[pause_ms].append(_paused(process, number, pause_ms / 1e3))

        self._run_passes("idle sweep", run_pass)
        return sweep

    def _compare_loops(self, warmup_s: float, *, with_graph: bool) -> None:
        """Time each loop from trtexec's best to the application's, and trtexec 10's default."""
        own, trtexec_10 = self._built.build.loop, []
        segments: dict[str, list[Segment]] = defaultdict(list)

        def run_pass(process: Process, number: int) -> None:
            for index, (name, loop) in enumerate(_loop_steps(own, with_graph).items()):
                last = _back_to_back(process, number, 0 if index else warmup_s, loop)
                segments[name].append(last)
            if own.transfers:
                trtexec_10.append(_back_to_back(process, number, 0, TRTEXEC_10))
            pause_s = max(1 / self._config.rate - last.caller_ms() / 1e3, 0)
            segments["idle"].append(_paused(process, number, pause_s, loop, 2 * _SEGMENT_S))

        self._run_passes("comparison of loops", run_pass)
        self._loops, self._trtexec_10 = segments, trtexec_10

    def _run_passes(self, name: str, run_pass: Callable[[Process, int], None]) -> None:
        with closing(self._built.start(f"the {name}")) as process:
            process.wait_until_loaded()
            measure_repeatedly(PASSES, partial(run_pass, process), self._status, f"{name}, pass")


def _loop_steps(own: Loop, with_graph: bool) -> dict[str, Loop | None]:
    """Return the loops from trtexec's best to `own`, each with one more setting changed."""
    if own.cuda_graph is None:
        return {"loop": None}
    loop = Loop("pipelined", cuda_graph=with_graph, spin_wait=True, transfers=False)
    steps: dict[str, Loop | None] = {"trtexec": loop}
    fields = {"pipelining": "regime", "transfers": "transfers", "enqueue": "cuda_graph"}
    for name, field in (fields | {"blocking": "spin_wait"}).items():
        if getattr(loop, field) != getattr(own, field):
            loop = steps[name] = structs.replace(loop, **{field: getattr(own, field)})
    return steps


def _back_to_back(
    process: Process, number: int, warmup_s: float, loop: Loop | None = None
) -> Segment:
    lead_in_s = max(warmup_s, _LEAD_IN_S)
    segment = _measure(process, number, LoopConfig(_SEGMENT_S, 3, MAX_QUERIES, lead_in_s), loop)
    return segment._replace(first=lead_in_queries(segment.queries, lead_in_s * 1e3))


def _paused(
    process: Process,
    number: int,
    pause_s: float,
    loop: Loop | None = None,
    min_s: float = _SEGMENT_S,
) -> Segment:
    config = LoopConfig(min_s, 3 if pause_s < 0.5 else 2, MAX_QUERIES, idle_s=pause_s)
    return _measure(process, number, config, loop)


def _measure(process: Process, number: int, config: LoopConfig, loop: Loop | None) -> Segment:
    asked = MeasureRequest(config, loop, size_quantile=(number + 0.5) / PASSES)
    queries, origin_s = process.run_loop(asked)
    return Segment(queries, 1, process.telemetry(origin_s, forget=True))
