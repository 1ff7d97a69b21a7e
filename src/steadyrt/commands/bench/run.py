"""Runs `steadyrt bench`."""

from time import perf_counter

from msgspec import structs

from steadyrt.analysis.bench.estimates import estimate
from steadyrt.commands.bench.api import BenchConfig
from steadyrt.errors import InputError
from steadyrt.interface.context import Context
from steadyrt.records.bench import Bench
from steadyrt.records.run import Run
from steadyrt.runner import lifecycle, schedule
from steadyrt.runner.schedule import DEFAULT_PRECISION, RunLimits, StoppingCriterion, measure_until
from steadyrt.runner.targets import check_cache_export


def run(config: BenchConfig, context: Context) -> Bench:
    limits = _limits(config)
    request = lifecycle.to_request(config.model, config, telemetry=config.telemetry)
    limits = limits._replace(has_own_length=request.is_program)
    request = request._replace(counts_first_start=not config.save_timing_cache)
    if config.rate:
        request.refuse_overlap("--rate")
    else:
        config.refuse_unused(["arrivals"], "no --rate is given")
    if config.save_timing_cache:
        check_cache_export(request)
    with lifecycle.build(request, context) as built:
        if built.starts_program:
            config.refuse_unused(["rate"], "another program runs the queries")
        if config.save_engine:
            lifecycle.save_engine_file(built, config.save_engine)
        if config.save_timing_cache:
            lifecycle.save_timing_cache_file(built, config.save_timing_cache)
        if config.rate:
            build = built.build
            build.loop = structs.replace(build.loop, rate_qps=config.rate, arrivals=config.arrivals)
            build.clocks = {"end_to_end_ms": "host", **build.clocks}
            build.clocks.update(latency_ms="host", wait_ms="host")
        criterion = _PrecisionCriterion(limits)

        def run_once(index: int) -> Run:
            planned = schedule.plan_next_run(limits, built.runs, perf_counter() - criterion.start)
            seed = request.options.seed + index if config.arrivals == "poisson" else None
            return built.run(planned._replace(rate_qps=config.rate, poisson_seed=seed))

        record = lifecycle.measure_build(
            built, limits, lambda: measure_until(criterion, run_once, context.status), context
        )
    lifecycle.export_trace(record, config.export_trace)
    return record


def _limits(config: BenchConfig) -> RunLimits:
    if config.runs is None:
        long_runs_s = (config.run_time or 0) * 2 * schedule.MIN_RUNS
        max_time_s = config.max_time or max(schedule.DEFAULT_MAX_TIME_S, long_runs_s)
        return RunLimits(config.precision or DEFAULT_PRECISION, max_time_s, None, config.run_time)
    if config.precision:
        raise InputError("--runs and --precision both decide the number of runs. Give only one.")
    return RunLimits(None, config.max_time, config.runs, config.run_time)


class _PrecisionCriterion(StoppingCriterion[Run]):
    def __init__(self, limits: RunLimits) -> None:
        self._limits, self._runs, self.start = limits, list[Run](), perf_counter()

    def add(self, measurement: Run) -> None:
        self._runs.append(measurement)
        estimates = estimate(self._runs, sequential=self._limits.precision is not None)
        margin, elapsed_s = estimates.margin, perf_counter() - self.start
        self.stop_reason = schedule.stop_reason(self._limits, self._runs, margin, elapsed_s)
        self.progress = f", so far {estimates.latency_ms.value:.4g} ms"
        if margin is not None and len(self._runs) > 2:
            self.progress += f" ±{margin:.1%}"
