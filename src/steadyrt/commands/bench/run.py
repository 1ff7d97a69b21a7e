"""Runs `steadyrt bench`."""

from collections.abc import Callable
from time import perf_counter

from msgspec import structs

from steadyrt.analysis.bench.estimates import estimate
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.commands.bench.api import BenchConfig
from steadyrt.errors import InputError
from steadyrt.interface.context import Context
from steadyrt.records.bench import Bench, StopReason
from steadyrt.records.build import Build
from steadyrt.runner import lifecycle, schedule
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.schedule import DEFAULT_PRECISION, Goal
from steadyrt.runner.targets import check_cache_export


def run(config: BenchConfig, context: Context) -> Bench:
    goal = _goal(config)
    request = lifecycle.to_request(config.model, config, telemetry=config.telemetry)
    if config.rate:
        request.refuse_overlap("--rate")
    else:
        config.refuse_unused(["arrivals"], "no --rate is given")
    if config.save_timing_cache:
        check_cache_export(request)
    with lifecycle.build(request, context) as built:
        if config.save_engine:
            lifecycle.save_engine_file(built, config.save_engine)
        if config.save_timing_cache:
            lifecycle.save_timing_cache_file(built, config.save_timing_cache)
        if config.rate:
            _set_rate(built.build, config)
        record = lifecycle.measure_build(
            built, goal, lambda: _run_until_done(built, goal, context.status), context
        )
    lifecycle.export_trace(record, config.export_trace)
    return record


def _set_rate(build: Build, config: BenchConfig) -> None:
    build.loop = structs.replace(build.loop, rate_qps=config.rate, arrivals=config.arrivals)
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


def _goal(config: BenchConfig) -> Goal:
    if config.runs is None:
        long_runs_s = (config.run_time or 0) * 2 * schedule.MIN_RUNS
        max_time_s = config.max_time or max(schedule.DEFAULT_MAX_TIME_S, long_runs_s)
        return Goal(config.precision or DEFAULT_PRECISION, max_time_s, None, config.run_time)
    if config.precision:
        raise InputError("--runs fixes the number of runs, so --precision cannot. Give only one.")
    return Goal(None, config.max_time, config.runs, config.run_time)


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
