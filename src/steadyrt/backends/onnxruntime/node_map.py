"""Which of a model's own nodes each node of ONNX Runtime's optimised graph computes."""

import re
from collections import defaultdict
from typing import Any

from steadyrt.formats.onnx_graph import label

# The CPU's blocked layout renames tensors, and names a node after the one that it first gave.
_BLOCKED = re.compile(r"(.*?)(?:_bn|_mul)?_nchwc(?:_token_\d+)?")


def map_nodes(original: Any, optimised: Any) -> list[list[str]]:
    """For each optimised node, in order. A node that only changes a layout has none."""
    graph = _Original(original)
    ends = [graph.last_tensors(node) for node in optimised.node]
    # The node that first gives a tensor computes it; a later one only copies it.
    owners: dict[str, int] = {}
    for index, tensors in enumerate(ends):
        for tensor in tensors:
            owners.setdefault(tensor, index)
    bounds = owners.keys() | {tensor.name for tensor in optimised.initializer}
    return [
        graph.leading_to([tensor for tensor in tensors if owners[tensor] == index], bounds)
        for index, tensors in enumerate(ends)
    ]


class _Original:
    def __init__(self, graph: Any) -> None:
        self._nodes = list(graph.node)
        self._by_name = {node.name: node for node in self._nodes if node.name}
        self._readers = defaultdict(list)
        self._makers: dict[str, int] = {}
        """Only of tensors that depend on an input: the rest are weights."""
        live = {value.name for value in graph.input} - {w.name for w in graph.initializer}
        for index, node in enumerate(self._nodes):
            for name in node.input:
                self._readers[name].append(node)
            reads_outer = any(attribute.HasField("g") for attribute in node.attribute)
            if reads_outer or live.intersection(node.input):
                live.update(node.output)
                self._makers |= dict.fromkeys(filter(None, node.output), index)

    def last_tensors(self, node: Any) -> list[str]:
        """The original tensors that hold this node's results."""
        if kept := [name for name in node.output if name in self._makers]:
            return kept
        blocked = _BLOCKED.fullmatch(node.name)
        if blocked and blocked[1] in self._makers:
            return [self._past_fused(blocked[1], node)]
        same = self._by_name.get(node.name)
        return [name for name in same.output if name in self._makers] if same else []

    def _past_fused(self, tensor: str, node: Any) -> str:
        """A blocked convolution goes on to absorb the sum and the activation that follow it."""
        activation = next((a.s.decode() for a in node.attribute if a.name == "activation"), None)
        sums = node.op_type == "Conv" and len(node.input) > 3
        for kinds in ({"Add", "Sum"} if sums else set(), {activation}):
            readers = self._readers[tensor]
            if len(readers) == 1 and readers[0].op_type in kinds:
                tensor = readers[0].output[0]
        return tensor

    def leading_to(self, tensors: list[str], bounds: set[str]) -> list[str]:
        pending, found = [self._makers[tensor] for tensor in tensors], set()
        while pending:
            if (index := pending.pop()) not in found:
                found.add(index)
                inner = (name for name in self._nodes[index].input if name not in bounds)
                pending += [self._makers[name] for name in inner if name in self._makers]
        return [label(self._nodes[index]) for index in sorted(found)]
