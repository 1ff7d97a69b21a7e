"""Looking at the tensors within two queries that differ. Only digests leave the worker."""

from contextlib import ExitStack
from typing import NamedTuple

from steadyrt.backends.probing import Probe
from steadyrt.commands.determinism.tally import Counterexample, Query
from steadyrt.records.columns import Tensors
from steadyrt.records.flow import Flow
from steadyrt.runner.worker_context import WorkerContext, other_lanes
from steadyrt.stats.differences import Array, differences, whole_digest
from steadyrt.stats.rows import row_digests

Digests = dict[str, frozenset[str]]
"""Two tensors agree if they share a digest."""
_LIMIT_S = 10.0


class View(NamedTuple):
    outputs: Digests
    tensors: Digests
    flow: Flow | None
    unchanged: bool | None
    """Whether its outputs are those of the model as it was built."""


class TensorDiff(NamedTuple):
    """Whether each output and tensor differs between two views."""

    outputs: dict[str, bool]
    tensors: dict[str, bool]
    flow: Flow | None
    unchanged: bool | None

    def shows(self, outputs: list[str]) -> bool:
        return any(self.outputs.get(name, True) for name in outputs)


def compare_views(a: View, b: View) -> TensorDiff:
    def differing(ours: Digests, theirs: Digests) -> dict[str, bool]:
        return {name: ours[name].isdisjoint(theirs[name]) for name in ours if name in theirs}

    known = [view.unchanged for view in (a, b) if view.unchanged is not None]
    unchanged = all(known) if known else None
    outputs, tensors = differing(a.outputs, b.outputs), differing(a.tensors, b.tensors)
    return TensorDiff(outputs, tensors, a.flow, unchanged)


def _steady_outputs(desk: WorkerContext, queries: list[Query]) -> dict[int, Tensors]:
    found, plain = {}, desk.backend.probe() if queries else None
    for query in queries:
        assert plain
        first, again = (plain.run(query.sample, 0, query.poison) for _ in range(2))
        if not differences(first, again, None):
            found[id(query)] = first
    return found


class _Viewer:
    def __init__(
        self, desk: WorkerContext, queries: list[Query], expose: list[str], any_order: bool
    ) -> None:
        """Views of `queries` say whether looking changed their outputs."""
        self._any_order, self._expected = any_order, _steady_outputs(desk, queries)
        self.probe: Probe = desk.backend.probe(expose)

    def view(self, query: Query) -> View:
        def digests(values: Array, any_order: bool) -> frozenset[str]:
            if query.row:
                return row_digests(values, *query.row)
            return frozenset({whole_digest(values, any_order=any_order)})

        tensors: Digests = {}
        outputs, flow = self.probe.watch(
            query.sample,
            lambda name, values: tensors.update({name: digests(values, self._any_order)}),
            query.poison,
        )
        expected = self._expected.get(id(query))
        unchanged = None if expected is None else not differences(expected, outputs, None)
        return View({n: digests(v, False) for n, v in outputs.items()}, tensors, flow, unchanged)


def look_at_one(query: Query, expose: list[str], any_order: bool, desk: WorkerContext) -> View:
    return _Viewer(desk, [query], expose, any_order).view(query)


def look_at_both(
    witness: Counterexample, expose: list[str], lanes: int, calls: int, desk: WorkerContext
) -> TensorDiff:
    """Repeats the second query, among other lanes if there are any, until it differs."""
    # Outputs that change from call to call cannot show whether looking changed them.
    viewer = _Viewer(desk, [witness.a, witness.b] if calls == 1 else [], expose, False)
    first = viewer.view(witness.a)
    with ExitStack() as stack:
        if lanes > 1:
            stack.enter_context(other_lanes(viewer.probe, desk.samples, lanes, lambda *_: None))
        for number in desk.rounds(calls, _LIMIT_S, 1):
            if calls > 1:
                # A kernel that reads memory too early shows only after another input.
                viewer.probe.run(desk.samples[number % len(desk.samples)])
            glimpse = compare_views(first, viewer.view(witness.b))
            if glimpse.shows(witness.outputs):
                break
    return glimpse
