"""Timing a user's own callable, which cannot be moved to another process."""

import inspect
from collections.abc import Callable
from concurrent.futures import Future
from time import perf_counter

import numpy as np

from steadyrt.analysis.bench.estimates import estimate
from steadyrt.analysis.run import analyse_run
from steadyrt.backends.cuda.sync import cuda_sync
from steadyrt.backends.host_loop import time_calls
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.errors import InputError
from steadyrt.records.bench import StopReason
from steadyrt.records.columns import Queries
from steadyrt.records.run import ColdStart, Run

MAX_QUERIES = 2_000_000
_FIRST_STRETCH_S = 1.0
_FEWEST_QUERIES = 3


def time_callable(
    function: Callable[[], object],
    sync: Callable[[], object] | None,
    precision: float,
    max_time_s: float,
) -> tuple[Run, StopReason]:
    """Doubles one run's length until its interval is narrow enough, or the time is up."""
    start = perf_counter()
    _refuse_work_not_done(function(), has_sync=sync is not None)
    # That call may be what started CUDA.
    if wait := sync or cuda_sync():
        wait()
    call = (lambda: (function(), wait())) if wait else function
    cold_start = ColdStart(None, (perf_counter() - start) * 1e3)
    queries = Queries(start_ms=np.empty(0), latency_ms=np.empty(0))
    pace = LoopConfig(min(_FIRST_STRETCH_S, max_time_s / 2), _FEWEST_QUERIES, MAX_QUERIES // 4)
    while True:
        queries = _joined(queries, time_calls([call], pace, is_compute=False).queries)
        run = analyse_run("this process", queries)
        run.cold_start = cold_start
        margin = estimate([run], sequential=True).margin
        settled = run.steady_state.start_query is not None
        count, left_s = len(queries.start_ms), max_time_s - (perf_counter() - start)
        if settled and margin is not None and margin <= precision:
            return run, "precision"
        if left_s < max(run.latency_ms.mean / 1e3, max_time_s / 20):
            return run, "max-time"
        if count >= MAX_QUERIES:
            return run, "query-limit"
        pace = LoopConfig(min(queries.end_ms[-1] / 1e3, left_s), 1, MAX_QUERIES - count)


def _refuse_work_not_done(result: object, *, has_sync: bool) -> None:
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


def _joined(earlier: Queries, later: Queries) -> Queries:
    """The pause for analysis between two stretches is not the callable's, so it is left out."""
    offset = earlier.end_ms[-1] if len(earlier.start_ms) else 0.0
    return Queries(
        start_ms=np.concatenate([earlier.start_ms, (later.start_ms + offset).round(6)]),
        latency_ms=np.concatenate([earlier.latency_ms, later.latency_ms]),
    )
