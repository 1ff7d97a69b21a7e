"""The inputs of an ONNX model whose values set the amount of work: lengths, sizes and scales."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from steadyrt.formats.tensor_spec import TensorSpec

# For each operator, the operands whose values decide its output's size or how much of it runs.
_WORK_OPERANDS = {
    **dict.fromkeys(("ConstantOfShape", "If", "HannWindow", "HammingWindow"), (0,)),
    **dict.fromkeys(("Expand", "Reshape", "Tile", "TopK", "Pad", "Split", "OneHot"), (1,)),
    **dict.fromkeys(("Upsample", "DFT", "Col2Im", "CenterCropPad", "AffineGrid"), (1,)),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), (4,)),
    **dict.fromkeys(("BeamSearch", "WhisperBeamSearch"), (1, 2, 3, 4)),
    **dict.fromkeys(("GreedySearch", "Sampling"), (1, 2)),
    "GroupQueryAttention": (5, 6),
    "Loop": (0, 1),
    "MaxUnpool": (2,),
    "NonMaxSuppression": (2, 3, 4),
    "Range": (0, 1, 2),
    "Resize": (1, 2, 3),
    "STFT": (1, 3),
    "Slice": (1, 2, 4),
}
_COMPARISONS = {"Less", "LessOrEqual", "Greater", "GreaterOrEqual"}
_RESHAPES = {"Cast", "Expand", "Identity", "Reshape", "Tile", "Unsqueeze"}
# What leaves these is a shape, or else the network's own data.
_ENDS_THE_TRACE = re.compile(r"Shape|Size|.*(Conv|MatMul|Gemm|Einsum|Attention|LSTM|GRU|RNN).*")
_LENGTH_NAME = re.compile(r"(^|_)(seq)?len(gth)?s?($|_)", re.IGNORECASE)
# A full mask and any ids give the whole work for their shape.
_VALID_WHEN_MADE_UP = re.compile(r"(mask|_ids|cache_position)$", re.IGNORECASE)
_MOST_SETTINGS = 16


class WorkTracer:
    def __init__(self, graphs: list[Any]) -> None:
        """`graphs` are a model's main graph and its subgraphs."""
        self._feeds: dict[str, list[str]] = defaultdict(list)
        self._work: set[str] = set()
        counters = set[str]()
        for node in (node for graph in graphs for node in graph.node):
            kind, inputs = node.op_type, list(node.input)
            self._work.update(inputs[at] for at in _WORK_OPERANDS.get(kind, ()) if at < len(inputs))
            if kind == "Range" or (kind in _RESHAPES and inputs[0] in counters):
                counters.update(node.output)
            # This is how a length becomes a mask.
            if kind in _COMPARISONS and counters.intersection(inputs):
                self._work.update(set(inputs) - counters)
            if not _ENDS_THE_TRACE.fullmatch(kind):
                self._connect(inputs[:1] if kind.startswith("Gather") else inputs, node.output)
            for body in (a.g for a in node.attribute if a.HasField("g")):
                self._connect((value.name for value in body.output), node.output)
                for outer, inner in zip(reversed(inputs), reversed(body.input), strict=False):
                    self._connect([outer], [inner.name])

    def _connect(self, sources: Iterable[str], targets: Iterable[str]) -> None:
        for source in filter(None, sources):
            self._feeds[source] += filter(None, targets)

    def sets_work(self, spec: TensorSpec) -> bool:
        """Images and other large inputs are data, even where a branch depends on them."""
        dims = spec.dims or ()
        sizes = [dim for dim in dims if isinstance(dim, int)]
        is_integer = bool(re.fullmatch(r"u?int(16|32|64)", spec.dtype))
        is_small = math.prod(sizes) <= _MOST_SETTINGS and len(dims) - len(sizes) <= 1
        if _VALID_WHEN_MADE_UP.search(spec.name) or not (is_small or is_integer):
            return False
        if is_integer and is_small and _LENGTH_NAME.search(spec.name):
            return True
        pending, seen = [spec.name], {spec.name}
        while pending:
            found = set(self._feeds[pending.pop()]) - seen
            pending += found
            seen |= found
        return not seen.isdisjoint(self._work)
