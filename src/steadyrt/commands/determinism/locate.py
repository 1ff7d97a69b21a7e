"""Choosing what to look at, until the first layer that differs is known."""

from collections.abc import Callable

from steadyrt.backends.probing import Survey
from steadyrt.commands.determinism.capture import TensorDiff
from steadyrt.commands.determinism.origins import Search
from steadyrt.errors import SteadyrtError
from steadyrt.records.determinism import Location

# Each exposed tensor stays in memory to the end of its query, and may keep nodes from fusing.
TENSORS_A_LOOK = 12
_MOST_LOOKS, _MOST_FAILURES_IN_A_ROW = 40, 8
_VANISHED = "the difference vanished when tensors were looked at"

Look = Callable[[list[str]], TensorDiff]


def locate(survey: Survey, outputs: list[str], look: Look, *, once: bool = False) -> Location:
    """`look` exposes tensors in two queries whose `outputs` differed. With `once` it shows all
    that it ever will."""
    if not survey.method:
        return Location(outcome="unavailable", reason="an engine hides its tensors; pass its ONNX")
    location = _Locator(survey._replace(sees_all=survey.sees_all or once), outputs, look).run()
    if location.outcome != "found" and survey.sees_all and survey.flow and not once:
        # Reading every tensor makes each kernel wait for the last, which hides a race.
        location = _Locator(
            survey._replace(sees_all=False, method="bisection"), outputs, look
        ).run()
    return location


class _Locator:
    def __init__(self, survey: Survey, outputs: list[str], look: Look) -> None:
        self._survey, self._outputs, self._look = survey, outputs, look
        self._location = Location(outcome="vanished", method=survey.method)
        self._trouble: str | None = None

    def run(self) -> Location:
        location, search = self._location, self._all() if self._survey.sees_all else self._bisect()
        if search is None:
            location.reason = self._trouble or _VANISHED
            location.outcome = "unavailable" if self._trouble else "vanished"
            return location
        suspects = {node for hazard in self._survey.hazards or [] for node in hazard.nodes}
        location.origins, location.inherit = search.origins(suspects), search.inheriting()
        location.outcome = "found" if location.origins else "unavailable"
        if not location.origins:
            location.reason = "no layer that could be seen leads to that output"
        return location

    def _glimpse(self, tensors: list[str]) -> TensorDiff | None:
        """None unless the difference survived."""
        location, self._trouble = self._location, None
        location.looks += 1
        try:
            glimpse = self._look(tensors)
        except SteadyrtError as error:
            self._trouble = f"looking failed: {error}"
            return None
        if not glimpse.shows(self._outputs):
            return None
        if glimpse.unchanged is not None and location.outputs_unchanged is not False:
            location.outputs_unchanged = glimpse.unchanged
        return glimpse

    def _all(self) -> Search | None:
        if not (glimpse := self._glimpse([])):
            return None
        flow = self._survey.flow or glimpse.flow
        assert flow
        differing = [name for name in self._outputs if glimpse.outputs.get(name, True)]
        search = Search(flow, differing)
        search.seen |= glimpse.tensors
        for name, parts in flow.outputs.items():
            # An output may differ where none of its parts was written.
            if parts and name in differing and not any(map(search.seen.get, parts)):
                search.seen[parts[-1]] = True
        return search

    def _bisect(self) -> Search | None:
        assert self._survey.flow
        search = Search(self._survey.flow, self._outputs, self._survey.layer_outputs)
        halves, proved, failures = list[list[str]](), list[object](), 0
        while self._location.looks < _MOST_LOOKS and failures < _MOST_FAILURES_IN_A_ROW:
            still_open = search.open_tensors()
            wanted = [t for t in halves.pop() if t in still_open] if halves else None
            if wanted == []:
                continue
            if not still_open:
                if search.origins() in proved or not (wanted := search.proof(TENSORS_A_LOOK)):
                    return search
                proved.append(search.origins())
            wanted = wanted or search.next_look(TENSORS_A_LOOK)
            glimpse = self._glimpse(wanted)
            failures = 0 if glimpse else failures + 1
            if glimpse:
                search.seen |= {tensor: glimpse.tensors.get(tensor) for tensor in wanted}
                search.seen |= {n: d for n, d in glimpse.outputs.items() if n not in self._outputs}
            elif still_open and len(wanted) > 1:
                halves += [wanted[: len(wanted) // 2], wanted[len(wanted) // 2 :]]
            elif still_open:
                search.seen[wanted[0]] = None
                self._location.reason = self._trouble or f"between these nodes, {_VANISHED}"
        return None
