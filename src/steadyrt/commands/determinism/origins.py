"""From tensors that were seen to differ or agree, to the steps where a difference begins."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from steadyrt.records.determinism import Origin
from steadyrt.records.flow import Flow

# They round nothing, so within a fused group another node is the likelier origin.
_ONLY_MOVES = {
    *("Cast", "Concat", "Expand", "Flatten", "Gather", "Identity", "MaxPool", "Pad", "Relu"),
    *("Reshape", "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze", "Where"),
}


def spread(names: Sequence[str], most: int) -> list[str]:
    """Evenly, from the first to the last."""
    places = np.linspace(0, len(names) - 1, min(most, len(names))).round().astype(int)
    return [names[place] for place in places]


class Search:
    """A difference counts only if it can reach a differing output through tensors not seen to
    agree. So one that is rounded or masked away again is no origin."""

    def __init__(
        self, flow: Flow, outputs: Iterable[str], layer_outputs: Mapping[str, str] | None = None
    ) -> None:
        """With `layer_outputs`, only those tensors are looked at, and their layers are named."""
        self._flow, self._layers = flow, layer_outputs or {}
        self._ends = [tensor for name in outputs for tensor in flow.outputs.get(name, [])]
        self._outputs = {tensor for tensors in flow.outputs.values() for tensor in tensors}
        self.seen: dict[str, bool | None] = {}
        """Whether each differs. None for one that cannot be seen."""
        if layer_outputs is not None:
            written = {tensor for step in flow.steps for tensor in step.writes}
            self.seen = dict.fromkeys(written - layer_outputs.keys() - self._outputs)

    def _differs(self, tensor: str) -> bool:
        return bool(self.seen.get(tensor, tensor in self._ends))

    def _upstream(self, tensors: Iterable[str]) -> list[int]:
        """The steps that lead to these, back to tensors that agree."""
        wanted, steps = {t for t in tensors if self.seen.get(t) is not False}, []
        for index, step in reversed(list(enumerate(self._flow.steps))):
            if wanted.intersection(step.writes):
                steps.append(index)
                wanted.update(t for t in step.reads if self.seen.get(t) is not False)
        return steps[::-1]

    def _split(self) -> tuple[list[int], list[int], set[str]]:
        """The steps that no known difference reaches, those that one does, and their tensors."""
        steps = self._flow.steps
        path = self._upstream(self._ends)
        used = {tensor for index in path for tensor in steps[index].reads} | set(self._ends)
        clean, inheriting, tainted = [], [], set[str]()
        for index in path:
            live = [t for t in steps[index].writes if t in used and self.seen.get(t) is not False]
            if tainted.intersection(steps[index].reads):
                inheriting.append(index)
                tainted.update(live)
            else:
                clean.append(index)
                tainted.update(live if any(map(self._differs, live)) else ())
        return clean, inheriting, used

    def _unseen(self, steps: list[int], used: set[str]) -> list[str]:
        written = (tensor for index in steps for tensor in self._flow.steps[index].writes)
        return [t for t in written if t in used and t not in self.seen and t not in self._outputs]

    def open_tensors(self) -> list[str]:
        """Those that may still hold an earlier difference, in running order."""
        clean, _, used = self._split()
        return self._unseen(clean, used)

    def next_look(self, most: int) -> list[str]:
        """What leads to a tensor that agrees most likely agrees too, so it comes last."""
        behind = {tensor for tensor, differs in self.seen.items() if differs is False}
        for step in reversed(self._flow.steps):
            if behind.intersection(step.writes):
                behind.update(step.reads)
        still_open = self.open_tensors()
        return spread([t for t in still_open if t not in behind], most) or still_open[-most:]

    def proof(self, most: int) -> list[str]:
        """What one pair of queries has to show at once: each origin's inputs and results, and
        that the difference lives on after it."""
        steps, (_, inheriting, used) = self._flow.steps, self._split()
        around = [t for i in self._origin_steps() for t in (*steps[i].reads, *steps[i].writes)]
        known = [t for t in around if self.seen.get(t) is not None and t not in self._outputs]
        after = self._unseen(inheriting, used)
        wanted = [*known, *after[: most // 4], *spread(after, most // 2)]
        return list(dict.fromkeys(wanted))[:most]

    def _origin_steps(self) -> list[int]:
        clean, _, used = self._split()
        writes = (self._flow.steps[index].writes for index in clean)
        differing = (any(t in used and self._differs(t) for t in tensors) for tensors in writes)
        return [index for index, differs in zip(clean, differing, strict=True) if differs]

    def origins(self, suspects: Collection[str] = ()) -> list[Origin]:
        """`suspects` are nodes that are known to be able to differ."""
        found = []
        for index in self._origin_steps():
            group = [self._flow.steps[i] for i in self._upstream(self._flow.steps[index].writes)]
            suspected = (step for step in group if any(node in suspects for node in step.nodes))
            computing = (step for step in group if step.operator not in _ONLY_MOVES)
            likeliest = next(suspected, None) or next(computing, group[-1])
            nodes = list(dict.fromkeys(node for step in group for node in step.nodes))
            layer = next((n for n in likeliest.nodes if n in suspects), likeliest.nodes[-1])
            fused = next(filter(None, map(self._layers.get, group[-1].writes)), "")
            if fused.startswith("{ForeignNode["):
                found.append(Origin(fused, "ForeignNode", nodes))
            else:
                found.append(Origin(fused if layer in fused else layer, likeliest.operator, nodes))
        return found

    def inheriting(self) -> list[str]:
        return list(dict.fromkeys(n for i in self._split()[1] for n in self._flow.steps[i].nodes))
