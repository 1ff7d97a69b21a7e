"""Finds the first layer that differs, by choosing which tensors to capture."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import numpy as np

from steadyrt.backends.probing import Survey
from steadyrt.commands.determinism.capture import TensorDiff
from steadyrt.errors import SteadyrtError
from steadyrt.formats.flow import Flow, Step
from steadyrt.records.determinism import Location, Origin

# Each exposed tensor stays in memory to the end of its query, and may keep nodes from fusing.
TENSORS_PER_CAPTURE = 12
_MAX_CAPTURES, _MAX_CONSECUTIVE_FAILURES = 40, 8
_VANISHED = "the difference vanished when tensors were captured"
# These operators do not round, so another node of a fused group is the likelier origin.
_EXACT_OPERATORS = {
    *("Cast", "Concat", "Expand", "Flatten", "Gather", "Identity", "MaxPool", "Pad", "Relu"),
    *("Reshape", "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze", "Where"),
}

CaptureFunction = Callable[[list[str]], TensorDiff]
"""Exposes the named tensors, and compares them between two queries."""


def locate(
    survey: Survey, outputs: list[str], capture: CaptureFunction, *, once: bool = False
) -> Location:
    """Find where the difference of `outputs` begins. With `once`, there is only one capture."""
    if not survey.method:
        return Location(outcome="unavailable", reason="an engine hides its tensors; pass its ONNX")
    location = _Locator(survey, outputs, capture).run(bisect=not (survey.captures_all or once))
    if location.outcome != "found" and survey.captures_all and survey.flow and not once:
        # Reading every tensor makes each kernel wait for the one before, which hides a race.
        return _Locator(survey._replace(method="bisection"), outputs, capture).run(bisect=True)
    return location


def evenly_spaced(names: Sequence[str], most: int) -> list[str]:
    indices = np.linspace(0, len(names) - 1, min(most, len(names))).round().astype(int)
    return [names[index] for index in indices]


class _Locator:
    def __init__(self, survey: Survey, outputs: list[str], capture: CaptureFunction) -> None:
        self._survey, self._outputs, self._capture = survey, outputs, capture
        self._location = Location(outcome="vanished", method=survey.method)
        self._error: str | None = None

    def run(self, *, bisect: bool) -> Location:
        location, graph = self._location, self._bisect() if bisect else self._capture_all()
        if graph is None:
            location.reason = self._error or _VANISHED
            location.outcome = "unavailable" if self._error else "vanished"
            return location
        suspects = {node for hazard in self._survey.hazards or [] for node in hazard.nodes}
        location.origins, location.inherit = graph.origins(suspects), graph.affected_nodes()
        location.outcome = "found" if location.origins else "unavailable"
        if not location.origins:
            location.reason = "no layer that could be captured leads to that output"
        return location

    def _reproduce(self, tensors: list[str]) -> TensorDiff | None:
        """Capture the tensors. Return None if that fails, or if the outputs no longer differ."""
        location, self._error = self._location, None
        location.looks += 1
        try:
            diff = self._capture(tensors)
        except SteadyrtError as error:
            self._error = f"the capture failed: {error}"
            return None
        if not diff.any_differs(self._outputs):
            return None
        if diff.unchanged is not None and location.outputs_unchanged is not False:
            location.outputs_unchanged = diff.unchanged
        return diff

    def _capture_all(self) -> "_DifferenceGraph | None":
        if not (diff := self._reproduce([])):
            return None
        flow = self._survey.flow or diff.flow
        assert flow
        differing = [name for name in self._outputs if diff.outputs.get(name, True)]
        graph = _DifferenceGraph(flow, differing, None)
        graph.differs |= diff.tensors
        for name, parts in flow.outputs.items():
            # An output may differ where none of its parts was written.
            if parts and name in differing and not any(map(graph.differs.get, parts)):
                graph.differs[parts[-1]] = True
        return graph

    def _bisect(self) -> "_DifferenceGraph | None":
        assert self._survey.flow
        graph = _DifferenceGraph(self._survey.flow, self._outputs, self._survey.layer_outputs)
        halves, confirmed, failures = list[list[str]](), list[object](), 0
        while self._location.looks < _MAX_CAPTURES and failures < _MAX_CONSECUTIVE_FAILURES:
            candidates = graph.candidates()
            wanted = [t for t in halves.pop() if t in candidates] if halves else None
            if wanted == []:
                continue
            if not candidates:
                if graph.origins() in confirmed or not (wanted := graph.tensors_to_confirm()):
                    return graph
                confirmed.append(graph.origins())
            wanted = wanted or graph.next_tensors()
            diff = self._reproduce(wanted)
            failures = 0 if diff else failures + 1
            if diff:
                graph.differs |= {tensor: diff.tensors.get(tensor) for tensor in wanted}
                graph.differs |= {n: d for n, d in diff.outputs.items() if n not in self._outputs}
            elif candidates and len(wanted) > 1:
                halves += [wanted[: len(wanted) // 2], wanted[len(wanted) // 2 :]]
            elif candidates:
                graph.differs[wanted[0]] = None
                self._location.reason = self._error or f"between these nodes, {_VANISHED}"
        return None


class _DifferenceGraph:
    """A model's steps, and which of their tensors are known to differ.

    A difference counts only if it can reach a differing output through tensors that are not known
    to be equal. So one that is later rounded or masked away is not an origin.
    """

    def __init__(self, flow: Flow, outputs: list[str], layers: Mapping[str, str] | None) -> None:
        """`layers` limits the captures to some tensors, and names the layer that writes each."""
        self._steps, self._layers = flow.steps, layers or {}
        self._ends = [tensor for name in outputs for tensor in flow.outputs.get(name, [])]
        self._outputs = {tensor for tensors in flow.outputs.values() for tensor in tensors}
        self.differs: dict[str, bool | None] = {}
        """None for a tensor that cannot be captured."""
        if layers is not None:
            written = {tensor for step in flow.steps for tensor in step.writes}
            self.differs = dict.fromkeys(written - layers.keys() - self._outputs)

    def _upstream(self, tensors: Iterable[str]) -> list[Step]:
        """Return the steps that lead to these tensors, back to tensors that are equal."""
        wanted, steps = {t for t in tensors if self.differs.get(t) is not False}, []
        for step in reversed(self._steps):
            if wanted.intersection(step.writes):
                steps.append(step)
                wanted.update(t for t in step.reads if self.differs.get(t) is not False)
        return steps[::-1]

    def _classify(self) -> tuple[list[Step], list[Step], list[Step], set[str]]:
        """Return the steps that no known difference reaches, the origins among them, the steps
        that one does reach, and the tensors that all of these pass on."""
        path = self._upstream(self._ends)
        used = {tensor for step in path for tensor in step.reads} | set(self._ends)
        unaffected, origins, affected, tainted = [], [], [], set[str]()
        for step in path:
            live = [t for t in step.writes if t in used and self.differs.get(t) is not False]
            if tainted.intersection(step.reads):
                affected.append(step)
                tainted.update(live)
                continue
            unaffected.append(step)
            if any(self.differs.get(tensor, tensor in self._ends) for tensor in live):
                origins.append(step)
                tainted.update(live)
        return unaffected, origins, affected, used

    def _uncaptured(self, steps: list[Step], used: set[str]) -> list[str]:
        written = (tensor for step in steps for tensor in step.writes if tensor in used)
        return [t for t in written if t not in self.differs and t not in self._outputs]

    def candidates(self) -> list[str]:
        """Return the tensors that may still contain an earlier difference, in running order."""
        unaffected, _, _, used = self._classify()
        return self._uncaptured(unaffected, used)

    def next_tensors(self) -> list[str]:
        """Choose candidates. Those that lead to an equal tensor are likely equal, and come last."""
        likely_equal = {tensor for tensor, differs in self.differs.items() if differs is False}
        for step in reversed(self._steps):
            if likely_equal.intersection(step.writes):
                likely_equal.update(step.reads)
        candidates, most = self.candidates(), TENSORS_PER_CAPTURE
        others = [tensor for tensor in candidates if tensor not in likely_equal]
        return evenly_spaced(others, most) or candidates[-most:]

    def tensors_to_confirm(self) -> list[str]:
        """Return each origin's inputs and results, and later tensors that should differ too."""
        (_, origins, affected, used), most = self._classify(), TENSORS_PER_CAPTURE
        around = [tensor for step in origins for tensor in (*step.reads, *step.writes)]
        known = [t for t in around if self.differs.get(t) is not None and t not in self._outputs]
        later = self._uncaptured(affected, used)
        wanted = [*known, *later[: most // 4], *evenly_spaced(later, most // 2)]
        return list(dict.fromkeys(wanted))[:most]

    def origins(self, suspects: Collection[str] = ()) -> list[Origin]:
        """Return where differences begin. In a group, prefer nodes known as non-deterministic."""
        found = []
        for origin in self._classify()[1]:
            group = self._upstream(origin.writes)
            suspected = (step for step in group if any(node in suspects for node in step.nodes))
            rounding = (step for step in group if step.operator not in _EXACT_OPERATORS)
            likeliest = next(suspected, None) or next(rounding, group[-1])
            nodes = list(dict.fromkeys(node for step in group for node in step.nodes))
            layer = next((n for n in likeliest.nodes if n in suspects), likeliest.nodes[-1])
            fused = next(filter(None, map(self._layers.get, group[-1].writes)), "")
            if fused.startswith("{ForeignNode["):
                found.append(Origin(fused, "ForeignNode", nodes))
            else:
                found.append(Origin(fused if layer in fused else layer, likeliest.operator, nodes))
        return found

    def affected_nodes(self) -> list[str]:
        return list(dict.fromkeys(node for step in self._classify()[2] for node in step.nodes))
