"""Captures the intermediate tensors of a query. Only their digests leave the worker."""

from functools import partial
from typing import NamedTuple

from steadyrt.backends.probing import Probe
from steadyrt.commands.determinism.tally import Counterexample, Query
from steadyrt.commands.determinism.trials import background_lanes, run_first_query
from steadyrt.formats.flow import Flow
from steadyrt.records.columns import Tensors
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.worker_context import WorkerContext, in_fresh_process
from steadyrt.stats.differences import Array, differences, whole_digest
from steadyrt.stats.rows import row_digests

Digests = dict[str, frozenset[str]]
"""Two tensors are equal if they share a digest."""
_LIMIT_S = 10.0


class Capture(NamedTuple):
    outputs: Digests
    tensors: Digests
    flow: Flow | None
    unchanged: bool | None
    """Whether its outputs equal those of the model without exposed tensors."""


class TensorDiff(NamedTuple):
    """Whether each output and tensor differs between two captures."""

    outputs: dict[str, bool]
    tensors: dict[str, bool]
    flow: Flow | None
    unchanged: bool | None

    def any_differs(self, outputs: list[str]) -> bool:
        return any(self.outputs.get(name, True) for name in outputs)


def compare_captures(a: Capture, b: Capture) -> TensorDiff:
    def differing(ours: Digests, theirs: Digests) -> dict[str, bool]:
        return {name: ours[name].isdisjoint(theirs[name]) for name in ours if name in theirs}

    known = [capture.unchanged for capture in (a, b) if capture.unchanged is not None]
    outputs, tensors = differing(a.outputs, b.outputs), differing(a.tensors, b.tensors)
    return TensorDiff(outputs, tensors, a.flow, all(known) if known else None)


def capture_one(built: BuiltModel, query: Query, expose: list[str], *, any_order: bool) -> Capture:
    """Capture a query in a fresh process. `any_order` ignores the layout of the tensors."""
    return in_fresh_process(built, "A capture", partial(_one_job, query, expose, any_order))


def _one_job(query: Query, expose: list[str], any_order: bool, context: WorkerContext) -> Capture:
    run_first_query(query.first_sample, context)
    (expected,) = _repeatable_outputs(context, query)
    return _capture(context.backend.probe(expose), query, expected, any_order)


def capture_pair(
    example: Counterexample, expose: list[str], lanes: int, calls: int, context: WorkerContext
) -> TensorDiff:
    """Capture the first query, and then the second up to `calls` times, until it differs."""
    a, b, outputs = example
    # Outputs that change from call to call cannot show whether the capture changed them.
    expected_a, expected_b = _repeatable_outputs(context, a, b) if calls == 1 else (None, None)
    probe, samples = context.backend.probe(expose), context.samples
    first = _capture(probe, a, expected_a, False)
    with background_lanes(probe, samples, lanes, lambda *_: None):
        for number in context.repeat(calls, _LIMIT_S, 1):
            if calls > 1:
                # A kernel that reads memory too early differs only after another input.
                probe.run(samples[number % len(samples)])
            diff = compare_captures(first, _capture(probe, b, expected_b, False))
            if diff.any_differs(outputs):
                break
    return diff


def _repeatable_outputs(context: WorkerContext, *queries: Query) -> list[Tensors | None]:
    """Return each query's outputs without exposed tensors, or None if two calls differ."""
    probe = context.backend.probe()
    pairs = ([probe.run(query.sample, 0, query.poison) for _ in range(2)] for query in queries)
    return [None if differences(first, again, None) else first for first, again in pairs]


def _capture(probe: Probe, query: Query, expected: Tensors | None, any_order: bool) -> Capture:
    def digests(values: Array, any_order: bool) -> frozenset[str]:
        if query.row:
            return row_digests(values, *query.row)
        return frozenset({whole_digest(values, any_order=any_order)})

    tensors: Digests = {}
    outputs, flow = probe.watch(
        query.sample, lambda name, v: tensors.update({name: digests(v, any_order)}), query.poison
    )
    unchanged = None if expected is None else not differences(expected, outputs, None)
    return Capture({n: digests(v, False) for n, v in outputs.items()}, tensors, flow, unchanged)
