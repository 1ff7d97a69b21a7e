"""`steadyrt.measure`: times a user's callable, which cannot be moved to another process."""

import inspect
from collections.abc import Callable
from concurrent.futures import Future
from time import perf_counter
from typing import Annotated

import numpy as np
from msgspec import Struct

from steadyrt.analysis.bench.estimates import bench_record, estimate
from steadyrt.analysis.run import analyse_run
from steadyrt.backends.cuda.driver import cuda_sync
from steadyrt.backends.host_loop import time_calls
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.errors import InputError
from steadyrt.interface.declarations import parse
from steadyrt.interface.values import Precision, Seconds
from steadyrt.records.bench import Bench, Stop
from steadyrt.records.build import Build, Model
from steadyrt.records.columns import Queries
from steadyrt.records.flag import Flag
from steadyrt.records.options import Options
from steadyrt.records.run import ColdStart
from steadyrt.runner import schedule
from steadyrt.telemetry.environment import describe_environment

MAX_QUERIES = 2_000_000


class _Limits(Struct):
    precision: Annotated[Precision, Flag("")] = schedule.DEFAULT_PRECISION
    max_time: Annotated[Seconds, Flag("")] = schedule.DEFAULT_MAX_TIME_S


def measure(
    function: Callable[[], object],
    *,
    sync: Callable[[], object] | None = None,
    precision: float | str = "1%",
    max_time: float = schedule.DEFAULT_MAX_TIME_S,
) -> Bench:
    """Measure a callable that takes no arguments, in this process, on the host's clock.

    If this process uses CUDA, each call is timed until the current GPU is done. `sync` replaces
    that wait, for example for another device. The intervals cover this process only. An exception
    from the callable reaches the caller unchanged.
    """
    if not callable(function):
        raise InputError("measure takes a callable, such as lambda: model(x), not its result.")
    limits = parse(_Limits, {"precision": precision, "max_time": max_time})
    criterion = _DoublingCriterion(limits)
    _refuse_deferred_work(function(), has_sync=sync is not None)
    # That call may be what started CUDA.
    if wait := sync or cuda_sync():
        wait()
    call = (lambda: (function(), wait())) if wait else function
    cold_start = ColdStart(None, (perf_counter() - criterion.start) * 1e3)
    reason = schedule.measure_until(
        criterion,
        lambda _: time_calls([call], criterion.next_part, is_compute=False).queries,
        status=lambda _: None,
    )
    criterion.run.cold_start = cold_start
    stop = Stop(reason, perf_counter() - criterion.start, limits.precision, limits.max_time)
    environment = describe_environment()
    build = Build(
        backend="python",
        library="Python",
        library_version=environment.python,
        clocks={"latency_ms": "host", "throughput_qps": "host"},
    )
    model = Model(getattr(function, "__qualname__", type(function).__qualname__), "callable")
    return bench_record(model, build, Options(), environment, [criterion.run], stop)


class _DoublingCriterion(schedule.StoppingCriterion[Queries]):
    """Doubles one run's length until its interval is narrow enough, or the time is up."""

    def __init__(self, limits: _Limits) -> None:
        self._limits, self.start = limits, perf_counter()
        self._queries = Queries(start_ms=np.empty(0), latency_ms=np.empty(0))
        first_s = min(schedule.RUN_S, limits.max_time / 2)
        self.next_part = LoopConfig(first_s, schedule.FEWEST_QUERIES, MAX_QUERIES // 4)

    def add(self, measurement: Queries) -> None:
        earlier, limits = self._queries, self._limits
        # The pause for analysis between two parts is not the callable's time, so it is left out.
        offset = earlier.end_ms[-1] if len(earlier.start_ms) else 0.0
        self._queries = queries = Queries(
            start_ms=np.concatenate([earlier.start_ms, (measurement.start_ms + offset).round(6)]),
            latency_ms=np.concatenate([earlier.latency_ms, measurement.latency_ms]),
        )
        self.run = analyse_run("this process", queries)
        margin = estimate([self.run], sequential=True).margin
        is_steady = self.run.steady_state.start_query is not None
        count, left_s = len(queries.start_ms), limits.max_time - (perf_counter() - self.start)
        if is_steady and margin is not None and margin <= limits.precision:
            self.stop_reason = "precision"
        elif left_s < max(self.run.latency_ms.mean / 1e3, limits.max_time / 20):
            self.stop_reason = "max-time"
        elif count >= MAX_QUERIES:
            self.stop_reason = "query-limit"
        self.next_part = LoopConfig(min(queries.end_ms[-1] / 1e3, left_s), 1, MAX_QUERIES - count)


def _refuse_deferred_work(result: object, *, has_sync: bool) -> None:
    if inspect.iscoroutine(result):
        result.close()  # Or Python warns that it was never awaited.
    if inspect.iscoroutine(result) or inspect.isgenerator(result) or inspect.isasyncgen(result):
        raise InputError(
            "Calling an async function or a generator does none of its work. Wrap it, as in "
            "lambda: loop.run_until_complete(f()) or lambda: list(f())."
        )
    if isinstance(result, Future) and not has_sync:
        raise InputError(
            "The callable returns a Future, so it only starts its work. Wait for that, as in "
            "lambda: f().result(), or pass a function that waits as sync."
        )
