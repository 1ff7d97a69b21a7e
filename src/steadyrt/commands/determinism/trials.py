"""The jobs that run a model and compare its outputs, each within one worker."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from steadyrt.backends.probing import CountsThreads, Probe, Survey
from steadyrt.commands.determinism.batches import Batching, Pair
from steadyrt.commands.determinism.requests import (
    Compared,
    compare_requests,
    entry,
    lists_of_length,
)
from steadyrt.commands.determinism.tally import Query, Tally
from steadyrt.errors import RunError, SteadyrtError
from steadyrt.records.columns import Tensors
from steadyrt.records.determinism import Difference, LevelName, Tolerance
from steadyrt.runner.worker_context import WorkerContext, other_lanes
from steadyrt.stats.differences import Array, bits, differences, digests
from steadyrt.stats.rows import Rows

T = TypeVar("T")
# As floats, a NaN and a huge number: neither is a likely result.
POISONS = (0xFF, 0x7B)
_REPEATS = 2


class Effort(NamedTuple):
    calls: int
    limit_s: float | None
    tolerance: Tolerance | None


class Caller:
    """Every query is repeated, so that a rare difference between calls is not blamed on another
    level."""

    def __init__(self, desk: WorkerContext, tolerance: Tolerance | None) -> None:
        self.desk, self.probe, self.calls = desk, desk.backend.probe(), Tally()
        self.compare = partial(differences, tolerance=tolerance)

    def outputs(
        self, samples: list[Tensors], calls: int | None = None, limit_s: float | None = None
    ) -> list[Tensors]:
        first = [self.probe.run(sample) for sample in samples]
        for number in self.desk.rounds(calls or _REPEATS * len(samples), limit_s, len(samples)):
            at = number % len(samples)
            try:
                again = self.probe.run(samples[at])
            except RunError as error:
                raise RunError(
                    f"Call {len(samples) + number + 1} failed on an input that ran before, so look "
                    f"for state that the model keeps between calls. {error}"
                ) from error
            self.calls.add(self.compare(first[at], again), Query(samples[at]))
        return first


class Baseline(NamedTuple):
    outputs: list[Tensors]
    calls: Tally
    unwritten: dict[str, int]
    survey: Survey
    threads: int | None


def call_again(samples: list[Tensors], effort: Effort, desk: WorkerContext) -> Baseline:
    caller, unwritten = Caller(desk, effort.tolerance), dict[str, int]()
    outputs = caller.outputs(samples, effort.calls, effort.limit_s)
    for sample in samples:
        sides = [caller.probe.run(sample, 0, poison) for poison in POISONS]
        found = caller.compare(*sides)
        caller.calls.add(found, *(Query(sample, poison=poison) for poison in POISONS))
        for name in (one.output for one in found if not one.shapes):
            left = np.logical_and(*map(_still_holds, (side[name] for side in sides), POISONS))
            if count := int(left.sum()):
                unwritten[name] = max(count, unwritten.get(name, 0))
    survey = desk.backend.survey(samples[0])
    return Baseline(outputs, caller.calls, unwritten, survey, _threads(desk))


def _still_holds(values: Array, poison: int) -> Array:
    flat = bits(values)
    return np.asarray(flat == int.from_bytes(bytes([poison]) * flat.itemsize, "little"))


class Computed(NamedTuple):
    outputs: list[Tensors]
    calls: Tally
    threads: int | None


def compute(samples: list[Tensors], tolerance: Tolerance | None, desk: WorkerContext) -> Computed:
    caller = Caller(desk, tolerance)
    return Computed(caller.outputs(samples), caller.calls, _threads(desk))


def _threads(desk: WorkerContext) -> int | None:
    return desk.backend.threads() if isinstance(desk.backend, CountsThreads) else None


def after_query(
    sample: Tensors | None, job: Callable[[WorkerContext], T], desk: WorkerContext
) -> T:
    """A model may keep something of its first query, as in a cache that is never renewed."""
    if sample is not None:
        with suppress(SteadyrtError):  # The model need not take made-up values.
            desk.backend.probe().run(sample)
    return job(desk)


def call_together(
    samples: list[Tensors], lanes: int, effort: Effort, desk: WorkerContext
) -> tuple[Tally, Tally]:
    """The tries among other lanes, and those made alone before them."""
    caller, tally, lock = Caller(desk, effort.tolerance), Tally(), threading.Lock()
    alone = caller.outputs(samples)

    def tell(at: int, outputs: Tensors) -> None:
        found = caller.compare(alone[at], outputs)
        with lock:
            tally.add(found, Query(samples[at]))

    with other_lanes(caller.probe, samples, lanes, tell):
        for number in desk.rounds(-(-effort.calls // lanes), effort.limit_s, len(samples)):
            tell(number % len(samples), caller.probe.run(samples[number % len(samples)]))
    return tally, caller.calls


class BatchTry(NamedTuple):
    level: LevelName
    found: list[Difference]
    queries: tuple[Query, Query]
    changed: set[str]
    """The outputs that are not the same as a whole."""


class BatchTries(NamedTuple):
    tries: list[BatchTry]
    without_rows: set[str]
    """The outputs that have no row for each request."""
    calls: Tally


def rearrange(
    bases: list[Tensors],
    batching: Batching,
    sizes: Sequence[int] | None,
    tolerance: Tolerance | None,
    desk: WorkerContext,
) -> BatchTries:
    """Moves rows, or with `sizes`, which may be empty, changes their number."""
    caller = Caller(desk, tolerance)
    result = BatchTries([], set(), caller.calls)
    for number, base in enumerate(bases):
        (expected,) = caller.outputs([base])
        before = digests(expected)
        lists = _lists_by_request(caller.probe, batching, base, expected)
        for pair in (
            batching.moves(base, number) if sizes is None else batching.resizes(base, sizes)
        ):
            if pair.level == "batch_neighbours" and not differences(base, pair.other, None):
                continue
            (outputs,) = caller.outputs([pair.other])
            compare = partial(
                compare_requests,
                (expected, outputs),
                lists=lists,
                usual_axis=batching.axis,
                tolerance=tolerance,
            )
            found, without_rows = compare((pair.rows, pair.other_rows))
            result.without_rows.update(without_rows)
            place, other = _first_differing(pair, compare) if found else (0, 0)
            a = Query(base, (place, pair.rows.size))
            b = Query(pair.other, (other, pair.other_rows.size))
            changed = {name for name, _ in before.items() ^ digests(outputs).items()}
            result.tries.append(BatchTry(pair.level, found, (a, b) if found else (a, a), changed))
    return result


def _lists_by_request(
    probe: Probe, batching: Batching, base: Tensors, outputs: Tensors
) -> list[str]:
    """A tuple of four outputs is no list for a batch of four, so one more query has to show it."""
    size = batching.size(base)
    if not (names := lists_of_length(outputs, size)):
        return []
    if other := batching.next_size(size):
        with suppress(SteadyrtError):
            return sorted(names & lists_of_length(probe.run(batching.resized(base, other)), other))
    # Where the batch is fixed, equal requests have to give equal entries.
    alike = probe.run(batching.taken(base, [0] * size))
    entries = {name: [digests(entry(alike, name, at)) for at in range(size)] for name in names}
    return sorted(name for name, found in entries.items() if found.count(found[0]) == size)


def _first_differing(pair: Pair, compare: "partial[Compared]") -> tuple[int, int]:
    places = list(zip(pair.rows.places, pair.other_rows.places, strict=True))
    for a, b in places:
        if compare((Rows([a], pair.rows.size), Rows([b], pair.other_rows.size))).found:
            return a, b
    return places[0]
