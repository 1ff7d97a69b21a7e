"""The jobs that call a model repeatedly and compare its outputs, each within one worker."""

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from steadyrt.backends.probing import Probe, Survey
from steadyrt.commands.determinism.api import DeterminismConfig
from steadyrt.commands.determinism.tally import Query, Tally
from steadyrt.errors import RunError, SteadyrtError
from steadyrt.records.columns import Tensors
from steadyrt.runner.worker_context import WorkerContext
from steadyrt.stats.differences import bits, differences

# Bytes that fill the outputs' memory before a query. As floats, they are a NaN and a huge number,
# and neither is a likely result.
_POISONS = (0xFF, 0x7B)
_REPEATS = 2


class Caller:
    """Repeats every query, so that a rare difference between calls counts for the call level."""

    def __init__(self, context: WorkerContext, config: DeterminismConfig) -> None:
        self._context, self.probe, self.calls = context, context.backend.probe(), Tally()
        self.compare = partial(differences, tolerance=config.accuracy.tolerance)

    def outputs(
        self, samples: list[Tensors], calls: int | None = None, limit_s: float | None = None
    ) -> list[Tensors]:
        """Return each sample's first outputs, and count the repeated calls in `self.calls`."""
        first = [self.probe.run(sample) for sample in samples]
        for number in self._context.repeat(calls or _REPEATS * len(samples), limit_s, len(samples)):
            index = number % len(samples)
            try:
                again = self.probe.run(samples[index])
            except RunError as error:
                raise RunError(
                    f"Call {len(samples) + number + 1} failed on an input that worked before. Look "
                    f"for state that the model keeps between calls. {error}"
                ) from error
            self.calls.add(self.compare(first[index], again), Query(samples[index]))
        return first


class Baseline(NamedTuple):
    """The results of the first process, which all others are compared with."""

    outputs: list[Tensors]
    calls: Tally
    unwritten: dict[str, int]
    survey: Survey
    threads: int | None


def run_baseline(
    samples: list[Tensors], config: DeterminismConfig, context: WorkerContext
) -> Baseline:
    """Repeat the calls, and then look for output elements that a query does not write."""
    caller, unwritten = Caller(context, config), dict[str, int]()
    outputs = caller.outputs(samples, *config.call_limits)
    for sample in samples:
        a, b = (caller.probe.run(sample, 0, poison) for poison in _POISONS)
        found = caller.compare(a, b)
        caller.calls.add(found, *(Query(sample, poison=poison) for poison in _POISONS))
        for name in (one.output for one in found if not one.shapes):
            bits_a, bits_b = bits(a[name]), bits(b[name])
            fill_a, fill_b = (int.from_bytes([p] * bits_a.itemsize, "little") for p in _POISONS)
            if elements := int(np.sum((bits_a == fill_a) & (bits_b == fill_b))):
                unwritten[name] = max(elements, unwritten.get(name, 0))
    survey = context.backend.survey(samples[0])
    return Baseline(outputs, caller.calls, unwritten, survey, context.backend.threads())


class ProcessResult(NamedTuple):
    outputs: list[Tensors]
    calls: Tally
    threads: int | None


def run_samples(
    samples: list[Tensors],
    first_sample: Tensors | None,
    config: DeterminismConfig,
    context: WorkerContext,
) -> ProcessResult:
    run_first_query(first_sample, context)
    caller = Caller(context, config)
    return ProcessResult(caller.outputs(samples), caller.calls, context.backend.threads())


def run_first_query(sample: Tensors | None, context: WorkerContext) -> None:
    """Run the sample, if there is one. A model may cache something of its first query."""
    if sample is not None:
        with suppress(SteadyrtError):  # The model need not accept generated values.
            context.backend.probe().run(sample)


def run_concurrently(
    samples: list[Tensors], config: DeterminismConfig, context: WorkerContext
) -> tuple[Tally, Tally]:
    """Return the trials of concurrent queries, and those of the single calls before them."""
    caller, tally, lock = Caller(context, config), Tally(), threading.Lock()
    lanes, (calls, limit_s) = config.concurrency, config.call_limits
    expected = caller.outputs(samples)

    def check(index: int, outputs: Tensors) -> None:
        found = caller.compare(expected[index], outputs)
        with lock:
            tally.add(found, Query(samples[index]))

    with background_lanes(caller.probe, samples, lanes, check):
        for number in context.repeat(math.ceil(calls / lanes), limit_s, len(samples)):
            check(number % len(samples), caller.probe.run(samples[number % len(samples)]))
    return tally, caller.calls


@contextmanager
def background_lanes(
    probe: Probe, samples: list[Tensors], lanes: int, check: Callable[[int, Tensors], None]
) -> Iterator[None]:
    """Run queries on all lanes (streams or threads) but 0, and `check` each sample's outputs."""
    set_up, ready, stop = threading.Lock(), threading.Barrier(lanes), threading.Event()

    def work(lane: int) -> None:
        try:
            with set_up:  # The first queries may time kernels, so no other lane may run.
                for sample in samples:
                    probe.run(sample, lane)
        finally:
            ready.wait()
        for number in count(lane):
            if stop.is_set():
                return
            check(number % len(samples), probe.run(samples[number % len(samples)], lane))

    with ThreadPoolExecutor(lanes) as pool:
        futures = [pool.submit(work, lane) for lane in range(1, lanes)]
        try:
            ready.wait()
            yield
        finally:
            stop.set()
        for future in futures:
            future.result()
