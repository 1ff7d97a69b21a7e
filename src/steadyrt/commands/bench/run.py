"""`steadyrt.bench`."""

import os
from collections.abc import Callable
from time import perf_counter
from typing import Any

from msgspec import structs

from steadyrt.analysis.bench.estimates import estimate
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.commands.arguments import (
    Inputs,
    to_count,
    to_paths,
    to_precision,
    to_rate,
    to_request,
    to_seconds,
)
from steadyrt.commands.public import public
from steadyrt.errors import InputError
from steadyrt.formats.files import PathLike
from steadyrt.records.bench import Bench, StopReason
from steadyrt.records.build import Build, Loop
from steadyrt.render.progress import progress_display
from steadyrt.runner import lifecycle, schedule
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.schedule import Goal
from steadyrt.runner.targets import check_cache_export


@public
def bench(
    model: PathLike,
    *,
    inputs: Inputs | None = None,
    precision: float | str | None = None,
    max_time: float | None = None,
    runs: int | None = None,
    run_time: float | None = None,
    rate: float | None = None,
    arrivals: str | None = None,
    timeout: float | None = None,
    telemetry: bool = True,
    output: PathLike | None = None,
    save_engine: PathLike | None = None,
    save_timing_cache: PathLike | None = None,
    export_trace: PathLike | None = None,
    progress: bool = False,
    **options: Any,
) -> Bench:
    """Measures a model's latency and throughput over several fresh processes.

    `model` is an ONNX file, a TensorRT engine or "demo:NAME". Runs are added until the 95%
    intervals are within `precision` ("1%", the default, or 0.01) or `max_time` seconds (30) have
    passed. Every keyword, and each of `options`, is the flag of `steadyrt bench` with that name:
    `shapes="input:8x3x224x224"`, `threads=2`, `cuda_graph=True`.

    Raises `InputError` for a bad request, `RunError` when a build or run fails, and `Interrupted`
    on Ctrl-C. The last two carry the finished runs in `record`, which `output` gets too.
    """
    if not isinstance(model, str | os.PathLike):
        raise InputError("bench takes the path of a model. To time a callable, use measure.")
    goal = _goal(precision, max_time, runs, run_time)
    request = to_request(model, options, inputs, timeout, telemetry)
    paced = to_rate(rate, arrivals, request.options)
    paths = to_paths(output, save_engine, save_timing_cache, export_trace)
    record_path, engine_path, cache_path, trace_path = paths
    if cache_path:
        check_cache_export(request)

    with progress_display(progress) as status, lifecycle.build(request, paths, status) as built:
        if engine_path:
            lifecycle.save_engine_file(built, engine_path)
        if cache_path:
            lifecycle.save_timing_cache_file(built, cache_path)
        if paced.rate_qps:
            _set_rate(built.build, paced)
        record = lifecycle.conclude(
            built, goal, lambda: _run_until_done(built, goal, status), record_path
        )
    lifecycle.export_trace(record, trace_path)
    return record


def _set_rate(build: Build, paced: Loop) -> None:
    build.loop = structs.replace(build.loop, rate_qps=paced.rate_qps, arrivals=paced.arrivals)
    build.clocks = {
        "end_to_end_ms": "host",
        **build.clocks,
        "latency_ms": "host",
        "wait_ms": "host",
    }


def _at_rate(pace: LoopConfig, built: BuiltModel) -> LoopConfig:
    loop = built.build.loop
    seed = built.request.options.seed + len(built.runs) if loop.arrivals == "poisson" else None
    return pace._replace(rate_qps=loop.rate_qps, poisson_seed=seed)


def _goal(
    precision: float | str | None, max_time: float | None, runs: int | None, run_time: float | None
) -> Goal:
    max_time_s, run_time_s = to_seconds("max_time", max_time), to_seconds("run_time", run_time)
    if runs is None:
        share = schedule.DEFAULT_PRECISION if precision is None else to_precision(precision)
        long_runs_s = (run_time_s or 0) * 2 * schedule.MIN_RUNS
        default_s = max(schedule.DEFAULT_MAX_TIME_S, long_runs_s)
        return Goal(share, max_time_s or default_s, None, run_time_s)
    if precision is not None:
        raise InputError("--runs fixes the number of runs, so --precision cannot. Give only one.")
    return Goal(None, max_time_s, to_count("runs", runs), run_time_s)


def _run_until_done(built: BuiltModel, goal: Goal, status: Callable[[str], None]) -> StopReason:
    start, so_far = perf_counter(), ""
    while True:
        status(f"run {len(built.runs) + 1}{so_far}")
        built.run(_at_rate(schedule.next_pace(goal, built.runs, perf_counter() - start), built))
        estimates = estimate(built.runs, sequential=goal.precision is not None)
        margin = estimates.margin
        if reason := schedule.stop_reason(goal, built.runs, margin, perf_counter() - start):
            return reason
        so_far = f", so far {estimates.latency_ms.value:.4g} ms"
        if margin is not None and len(built.runs) > 2:
            so_far += f" ±{margin:.1%}"
