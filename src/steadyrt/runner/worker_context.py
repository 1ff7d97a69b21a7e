"""What all of these experiments' workers share."""

import gc
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import count
from time import perf_counter
from typing import TypeVar, cast

from steadyrt.backends.probing import Probe, Probing
from steadyrt.errors import InputError
from steadyrt.records.columns import Tensors
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.jobs import BuildResult, open_built
from steadyrt.runner.process import FIRST_LOAD_LIMIT_S
from steadyrt.runner.supervisor import HeartbeatTimeout, run_job
from steadyrt.runner.worker import Link

T = TypeVar("T")
# A job may build or compile again, for other shapes or to show tensors.
_BUILDS_A_JOB = 5


class WorkerContext:
    """A worker's backend, and its way to say that it has not hung."""

    def __init__(self, result: BuildResult, link: Link) -> None:
        gc.enable()
        backend, self.samples = open_built(result)
        if not hasattr(backend, "probe"):
            raise InputError(f"The {result.backend} backend cannot have its outputs compared.")
        self.backend, self._link, self._said = cast(Probing, backend), link, perf_counter()

    def rounds(self, most: int, limit_s: float | None = None, fewest: int = 0) -> Iterator[int]:
        start = perf_counter()
        for number in range(most):
            now = perf_counter()
            if limit_s and number >= fewest and now - start > limit_s:
                return
            if now - self._said > 1:
                self._link.note(None)
                self._said = now
            yield number


def _at_desk(result: BuildResult, job: Callable[[WorkerContext], T], link: Link) -> T:
    return job(WorkerContext(result, link))


def in_fresh_process(built: BuiltModel, what: str, job: Callable[[WorkerContext], T]) -> T:
    limit_s = built.request.timeout_s or FIRST_LOAD_LIMIT_S + _BUILDS_A_JOB * built.cost_s
    return run_job(partial(_at_desk, built.result, job), what, HeartbeatTimeout(limit_s))


@contextmanager
def other_lanes(
    probe: Probe, samples: list[Tensors], lanes: int, tell: Callable[[int, Tensors], None]
) -> Iterator[None]:
    """Lanes from 1 on run without a break. `tell` gets each sample's number and outputs."""
    alone, ready, stop = threading.Lock(), threading.Barrier(lanes), threading.Event()

    def work(lane: int) -> None:
        try:
            # Set-up that times kernels must not meet the other lanes' work.
            with alone:
                for sample in samples:
                    probe.run(sample, lane)
        finally:
            ready.wait()
        for number in count(lane):
            if stop.is_set():
                return
            tell(number % len(samples), probe.run(samples[number % len(samples)], lane))

    with ThreadPoolExecutor(lanes) as pool:
        running = [pool.submit(work, lane) for lane in range(1, lanes)]
        try:
            ready.wait()
            yield
        finally:
            stop.set()
        for lane in running:
            lane.result()
