"""Reads an ONNX model's inputs, how it uses them, and the names of its external data files."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from steadyrt.errors import InputError
from steadyrt.formats.model_file import check_content
from steadyrt.formats.onnx_graph import constants, load_structure, subgraphs
from steadyrt.formats.tensor_spec import TensorSpec

# Operators whose output contains the values of their first input.
_PASS_THROUGH = {
    *("Cast", "Concat", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice"),
    *("Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"),
}
_KEEPS_TABLE = {"Cast", "DequantizeLinear", "Identity"}
# Operands, by position, for which zero is invalid or leaves nothing to compute.
_DIVISORS = {("Div", 1), ("Mod", 1)}
_SIZE_OPERANDS = {
    *(("ConstantOfShape", 0), ("Expand", 1), ("Range", 1), ("Range", 2)),
    *(("Reshape", 1), ("Resize", 3), ("Tile", 1), ("TopK", 1)),
}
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
# The outputs of these are shapes, or the network's own data.
_ENDS_THE_TRACE = re.compile(r"Shape|Size|.*(Conv|MatMul|Gemm|Einsum|Attention|LSTM|GRU|RNN).*")
_LENGTH_NAME = re.compile(r"(^|_)(seq)?len(gth)?s?($|_)", re.IGNORECASE)
# A generated mask is full, and it and any ids cause all the work that their shape allows.
_VALID_WHEN_GENERATED = re.compile(r"(mask|_ids|cache_position)$", re.IGNORECASE)
_MAX_SMALL_SIZE = 16


class OnnxModel(NamedTuple):
    inputs: list[TensorSpec]
    external_data: list[Path]


def read_onnx(path: Path) -> OnnxModel:
    import onnx.inliner
    from google.protobuf.message import DecodeError

    damaged = InputError(
        f"{path} is truncated, or is not an ONNX model: it cannot be parsed. "
        "Export or download it again."
    )
    try:
        model = load_structure(path)
    except DecodeError as error:
        raise damaged from error
    # A file that is cut between two fields still parses, but the operator sets come last.
    if not model.graph.output or not model.opset_import:
        raise damaged

    graphs = list(_graphs(model.graph))
    weights = {tensor.name for tensor in model.graph.initializer}
    flat = onnx.inliner.inline_local_functions(model) if model.functions else model
    tracers = _IntegerTracer(graphs), _WorkTracer(list(_graphs(flat.graph)))
    inputs = [_spec(value, *tracers) for value in model.graph.input if value.name not in weights]
    return OnnxModel(inputs, _external_files(path, graphs))


def _graphs(graph: Any) -> Iterator[Any]:
    yield graph
    for node in graph.node:
        for body in subgraphs(node):
            yield from _graphs(body)


class _IntegerTracer:
    """Follows an input to the operators that limit which integers are valid in it."""

    def __init__(self, graphs: list[Any]) -> None:
        tables = {name: tuple(tensor.dims) for name, tensor in constants(graphs)}
        self._tables, self._readers = tables, defaultdict(list)
        self._copies: dict[str, list[str]] = defaultdict(list)
        for node in (node for graph in graphs for node in graph.node):
            if node.op_type in _KEEPS_TABLE and node.input[0] in tables:
                tables[node.output[0]] = tables[node.input[0]]
            for position, name in enumerate(node.input):
                self._readers[name].append((node, position))
                if node.op_type in _PASS_THROUGH and (position == 0 or node.op_type == "Concat"):
                    self._copies[name] += node.output

    def trace(self, name: str) -> tuple[Literal["index", "divisor", "size"] | None, int | None]:
        """Return how the input is used, and the rows of the smallest table that it indexes."""
        readers = [pair for copy in _reachable(name, self._copies) for pair in self._readers[copy]]
        rows = []
        for node in (node for node, index in readers if (node.op_type, index) == ("Gather", 1)):
            axis = next((a.i for a in node.attribute if a.name == "axis"), 0)
            dims = self._tables.get(node.input[0], ())
            if -len(dims) <= axis < len(dims):
                rows.append(dims[axis])
        if rows:
            return "index", min(rows)
        operands = {(node.op_type, position) for node, position in readers}
        if operands & _SIZE_OPERANDS:
            return "size", None
        return ("divisor" if operands & _DIVISORS else None), None


class _WorkTracer:
    """Finds the inputs whose values set the amount of work: lengths, sizes and scales."""

    def __init__(self, graphs: list[Any]) -> None:
        self._feeds: dict[str, list[str]] = defaultdict(list)
        self._work: set[str] = set()
        counters = set[str]()
        for node in (node for graph in graphs for node in graph.node):
            kind, inputs = node.op_type, list(node.input)
            self._work.update(inputs[i] for i in _WORK_OPERANDS.get(kind, ()) if i < len(inputs))
            if kind == "Range" or (kind in _RESHAPES and inputs[0] in counters):
                counters.update(node.output)
            # This is how a length becomes a mask.
            if kind in _COMPARISONS and counters.intersection(inputs):
                self._work.update(set(inputs) - counters)
            if not _ENDS_THE_TRACE.fullmatch(kind):
                self._connect(inputs[:1] if kind.startswith("Gather") else inputs, node.output)
            for body in subgraphs(node):
                self._connect((value.name for value in body.output), node.output)
                for outer, inner in zip(reversed(inputs), reversed(body.input), strict=False):
                    self._connect([outer], [inner.name])

    def _connect(self, sources: Iterable[str], targets: Iterable[str]) -> None:
        for source in filter(None, sources):
            self._feeds[source] += filter(None, targets)

    def sets_work(self, spec: TensorSpec) -> bool:
        """Check one input. A large one, such as an image, always counts as data."""
        dims = spec.dims or ()
        sizes = [dim for dim in dims if isinstance(dim, int)]
        is_integer = bool(re.fullmatch(r"u?int(16|32|64)", spec.dtype))
        is_small = math.prod(sizes) <= _MAX_SMALL_SIZE and len(dims) - len(sizes) <= 1
        if _VALID_WHEN_GENERATED.search(spec.name) or not (is_small or is_integer):
            return False
        if is_integer and is_small and _LENGTH_NAME.search(spec.name):
            return True
        return not self._work.isdisjoint(_reachable(spec.name, self._feeds))


def _reachable(start: str, edges: dict[str, list[str]]) -> set[str]:
    pending, seen = [start], {start}
    while pending:
        found = set(edges[pending.pop()]) - seen
        pending += found
        seen |= found
    return seen


def _spec(value: Any, integers: _IntegerTracer, work: _WorkTracer) -> TensorSpec:
    import onnx

    tensor = value.type.tensor_type
    if not tensor.elem_type or tensor.elem_type == onnx.TensorProto.STRING:
        raise InputError(
            f"The input {value.name!r} is not a tensor of numbers, so steadyrt cannot feed it. "
            "Time this model with steadyrt.measure()."
        )
    dims = tuple(
        d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else d.dim_param or None
        for d in tensor.shape.dim
    )
    use, rows = integers.trace(value.name)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
    spec = TensorSpec(value.name, dtype, dims if tensor.HasField("shape") else None)
    if work.sets_work(spec):
        return spec._replace(use="size" if use in ("size", "divisor") else "work", table_rows=rows)
    return spec._replace(use=use, table_rows=rows)


def _external_files(model: Path, graphs: list[Any]) -> list[Path]:
    needed_bytes: dict[str, int] = defaultdict(int)
    for _, tensor in constants(graphs):
        entries = {entry.key: entry.value for entry in tensor.external_data}
        if location := entries.get("location"):
            end = int(entries.get("offset") or 0) + int(entries.get("length") or 0)
            needed_bytes[location] = max(needed_bytes[location], end)

    for location, size in needed_bytes.items():
        path = model.parent / location
        if Path(location).is_absolute() or ".." in Path(location).parts:
            raise InputError(f"{model} names weights outside its own folder: {location}.")
        if not path.is_file():
            raise InputError(
                f"{model} keeps its weights in {location}, which is missing. Copy that file too."
            )
        if size:
            check_content(path)
        if path.stat().st_size < size:
            raise InputError(
                f"{path} is truncated: {model.name} needs {size:,} bytes of it, and it has "
                f"{path.stat().st_size:,}. Export or download it again."
            )
    return [model.parent / location for location in needed_bytes]
