"""The inputs and external data of an ONNX model, read without loading that data."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from steadyrt.errors import InputError
from steadyrt.formats.model_file import check_content
from steadyrt.formats.onnx_work import WorkTracer
from steadyrt.formats.tensor_spec import TensorSpec

# Operators whose output holds the values of their first input.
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


class OnnxModel(NamedTuple):
    inputs: list[TensorSpec]
    external_data: list[Path]


def read_onnx(path: Path) -> OnnxModel:
    import onnx
    import onnx.inliner
    from google.protobuf.message import DecodeError

    damaged = InputError(
        f"{path} is truncated, or is not an ONNX model: it cannot be parsed. "
        "Export or download it again."
    )
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError as error:
        raise damaged from error
    # A cut between two fields still parses. The operator sets come last, so they go first.
    if not model.graph.output or not model.opset_import:
        raise damaged

    graphs = list(_graphs(model.graph))
    weights = {tensor.name for tensor in model.graph.initializer}
    tracer = _Tracer(graphs)
    inputs = [_spec(value, tracer) for value in model.graph.input if value.name not in weights]
    flat = onnx.inliner.inline_local_functions(model) if model.functions else model
    work = WorkTracer(list(_graphs(flat.graph)))
    inputs = [_as_work(spec) if work.sets_work(spec) else spec for spec in inputs]
    return OnnxModel(inputs, _external_files(path, graphs))


def _as_work(spec: TensorSpec) -> TensorSpec:
    return spec._replace(use="size" if spec.use in ("size", "divisor") else "work")


def _graphs(graph: Any) -> Iterator[Any]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)


def _constants(graphs: list[Any]) -> Iterator[tuple[str, Any]]:
    for graph in graphs:
        yield from ((tensor.name, tensor) for tensor in graph.initializer)
        for node in graph.node:
            if node.op_type == "Constant":
                yield from ((node.output[0], a.t) for a in node.attribute if a.HasField("t"))


class _Tracer:
    """Follows an input to the operators that limit which integers are valid in it."""

    def __init__(self, graphs: list[Any]) -> None:
        self._tables = {name: tuple(tensor.dims) for name, tensor in _constants(graphs)}
        self._readers = defaultdict(list)
        for node in (node for graph in graphs for node in graph.node):
            if node.op_type in _KEEPS_TABLE and node.input[0] in self._tables:
                self._tables[node.output[0]] = self._tables[node.input[0]]
            for position, name in enumerate(node.input):
                self._readers[name].append((node, position))

    def trace(self, name: str) -> tuple[Literal["index", "divisor", "size"] | None, int | None]:
        rows: list[int] = []
        operands, pending, seen = set[tuple[str, int]](), [name], {name}
        while pending:
            for node, position in self._readers[pending.pop()]:
                operands.add((node.op_type, position))
                if (node.op_type, position) == ("Gather", 1):
                    axis = next((a.i for a in node.attribute if a.name == "axis"), 0)
                    dims = self._tables.get(node.input[0], ())
                    rows += [dims[axis]] if -len(dims) <= axis < len(dims) else []
                elif node.op_type in _PASS_THROUGH and (position == 0 or node.op_type == "Concat"):
                    pending += set(node.output) - seen
                    seen.update(node.output)
        if rows:
            return "index", min(rows)
        if operands & _SIZE_OPERANDS:
            return "size", None
        return ("divisor" if operands & _DIVISORS else None), None


def _spec(value: Any, tracer: _Tracer) -> TensorSpec:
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
    use, rows = tracer.trace(value.name)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
    return TensorSpec(
        value.name, dtype, dims if tensor.HasField("shape") else None, use=use, table_rows=rows
    )


def _external_files(model: Path, graphs: list[Any]) -> list[Path]:
    needed_bytes: dict[str, int] = defaultdict(int)
    for _, tensor in _constants(graphs):
        where = {entry.key: entry.value for entry in tensor.external_data}
        if location := where.get("location"):
            end = int(where.get("offset") or 0) + int(where.get("length") or 0)
            needed_bytes[location] = max(needed_bytes[location], end)

    for location, size in needed_bytes.items():
        path = model.parent / location
        if Path(location).is_absolute() or ".." in Path(location).parts:
            raise InputError(f"{model} names weights outside its own folder: {location}.")
        if not path.is_file():
            raise InputError(
                f"{model} keeps its weights in {location}, which is not beside it. "
                "Copy that file too."
            )
        if size:
            check_content(path)
        if path.stat().st_size < size:
            raise InputError(
                f"{path} is truncated: {model.name} needs {size:,} bytes of it, and it has "
                f"{path.stat().st_size:,}. Export or download it again."
            )
    return [model.parent / location for location in needed_bytes]
