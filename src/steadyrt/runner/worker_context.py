"""Runs a job that reads a build's outputs, in a fresh worker process."""

import gc
from collections.abc import Callable, Iterator
from functools import partial
from time import perf_counter
from typing import TypeVar

from steadyrt.backends.probing import Probing
from steadyrt.runner.built_model import FIRST_LOAD_LIMIT_S, BuiltModel
from steadyrt.runner.jobs import BuildResult, open_built
from steadyrt.runner.supervisor import Watch, run_job
from steadyrt.runner.worker import Link

T = TypeVar("T")
# A job may build or compile again, for other shapes or to expose tensors.
_BUILDS_PER_JOB = 5


class WorkerContext:
    """Contains a worker's backend and samples, and sends its heartbeats."""

    def __init__(self, result: BuildResult, link: Link) -> None:
        gc.enable()
        backend, self.samples = open_built(result)
        self.backend, self._link, self._heartbeat_s = Probing.require(backend), link, perf_counter()

    def repeat(self, most: int, limit_s: float | None = None, fewest: int = 0) -> Iterator[int]:
        """Count up to `most` and send heartbeats. After `fewest`, stop at the time limit."""
        start = perf_counter()
        for number in range(most):
            now = perf_counter()
            if limit_s and number >= fewest and now - start > limit_s:
                return
            if now - self._heartbeat_s > 1:
                self._link.note(None)
                self._heartbeat_s = now
            yield number


def in_fresh_process(built: BuiltModel, what: str, job: Callable[[WorkerContext], T]) -> T:
    """Return the result of the job. Error messages call its process `what`."""
    limit_s = built.request.timeout_s or FIRST_LOAD_LIMIT_S + _BUILDS_PER_JOB * built.cost_s
    python = built.request.options.python
    return run_job(partial(_with_context, built.result, job), what, Watch(limit_s), python=python)


def _with_context(result: BuildResult, job: Callable[[WorkerContext], T], link: Link) -> T:
    return job(WorkerContext(result, link))
