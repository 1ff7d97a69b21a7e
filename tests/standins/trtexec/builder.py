"""Builds an engine from an ONNX file: one layer for each node."""

import hashlib

import onnx
from console import FAIL, GPU, RELEASE, VERSION, Failed, Uncaught, info, log, shape_text
from flags import check_names, find
from timing_cache import choose_luck

_TYPES = {2: "uint8", 3: "int8", 6: "int32", 7: "int64", 9: "bool", 10: "fp16"}
_LAYER_TYPES = {"Conv": "CaskConvolution", "MatMul": "CaskGemmConvolution", "MaxPool": "Pooling"}
_NOT_BUILT = "Engine could not be created from network"


def _digest(content):
    return hashlib.sha256(content).hexdigest()[:16]


def _parse(options):
    info("Start parsing network model")
    try:
        model = onnx.load(options.get("onnx"), format="protobuf")
        if not model.graph.output:
            raise ValueError("The network has no outputs")
        for node in model.graph.node:
            if not options.plugins and not onnx.defs.has(node.op_type, node.domain):
                raise ValueError(f"No importer registered for op: {node.op_type}")
    except Exception as error:
        lines = f"[TRT] {error}", "Failed to parse onnx file", "Parsing model failed"
        raise Failed(*lines) from None
    return model


def _dims(value):
    dims = value.type.tensor_type.shape.dim
    return [d.dim_value if d.dim_value > 0 else d.dim_param or "?" for d in dims]


def _tensors(model, input_dims):
    """Return the type and dimensions of each tensor. A dimension that is not fixed is a string."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for value in copy.graph.input:
        dims = value.type.tensor_type.shape.dim
        for dim, size in zip(dims, input_dims.get(value.name, ()), strict=False):
            setattr(dim, "dim_param" if isinstance(size, str) else "dim_value", size)
    graph = onnx.shape_inference.infer_shapes(copy, data_prop=True).graph
    tensors = {}
    for value in (*graph.value_info, *graph.output, *graph.input):
        kind = _TYPES.get(value.type.tensor_type.elem_type, "fp32")
        kind = "int32" if kind == "int64" and RELEASE < (9, 0) else kind
        tensors[value.name] = {"name": value.name, "type": kind, "dims": _dims(value)}
    return tensors


def _range(value, options):
    """Return the least, the optimal and the greatest shape of an input."""
    dims = _dims(value)
    ones = [size if isinstance(size, int) else 1 for size in dims]
    if dims == ones:
        return [dims] * 3
    if (shapes := find(options.ranges, value.name)) is None:
        text = f"Dynamic dimensions required for input: {value.name}, but no shapes were provided."
        log("W", f"{text} Automatically overriding shape to: {shape_text(ones)}")
        return [ones] * 3
    if any(len(shape) != len(dims) for shape in shapes):
        raise Failed(f"[TRT] {value.name}: the profile has the wrong rank.", _NOT_BUILT)
    for size, least, best, most in zip(dims, *shapes, strict=True):
        if not 0 <= least <= best <= most:
            raise Failed("Required optimization profile is invalid")
        if isinstance(size, int) and not least == most == size:
            raise Failed(f"[TRT] {value.name}: the profile changes a fixed dimension.", _NOT_BUILT)
    return shapes


def build(options):
    """Return the engine's description and the model that computes its outputs."""
    model = _parse(options)
    weights = {tensor.name for tensor in model.graph.initializer}
    values = [value for value in model.graph.input if value.name not in weights]
    check_names(options.ranges, [{"name": value.name} for value in values], "network inputs")
    if options.ranges and not any(isinstance(d, str) for value in values for d in _dims(value)):
        raise Failed("Static model does not take explicit shapes")
    ranges = {value.name: _range(value, options) for value in values}
    # A dimension that the profile fixes is fixed in the engine too.
    varying = {
        value.name: [
            least if least == most else f"{value.name}[{axis}]" if size == "?" else size
            for axis, (size, least, _, most) in enumerate(
                zip(_dims(value), *ranges[value.name], strict=True)
            )
        ]
        for value in values
    }
    tensors = _tensors(model, varying)
    optimal = _tensors(model, {name: shapes[1] for name, shapes in ranges.items()})
    inputs = [tensors[name] | {"range": shapes} for name, shapes in ranges.items()]
    outputs = [tensors[v.name] | {"optimal": optimal[v.name]["dims"]} for v in model.graph.output]
    for role, bindings in (("input", inputs), ("output", outputs)):
        kinds = options.io_types[role]
        if len(kinds) not in (0, 1, len(bindings)):
            raise Uncaught(f"The number of {role}IOFormats must match network's {role}s or be one")
        for binding, kind in zip(bindings, kinds * len(bindings), strict=False):
            binding["type"] = kind or binding["type"]
    if "fp16" in options.precisions:
        for tensor in tensors.values():
            tensor["type"] = "fp16" if tensor["type"] == "fp32" else tensor["type"]
    tensors |= {binding["name"]: binding for binding in inputs + outputs}

    if options.get("useDLACore", -1) >= 0:
        raise Failed(f"Cannot create DLA engine, {options.get('useDLACore')} not available")
    if FAIL == "failed":
        raise Failed("[TRT] 10: Could not find any implementation for node 0.", _NOT_BUILT)
    content = model.SerializeToString()
    precision = str((options.precisions, options.get("noTF32"))).encode()
    luck = choose_luck(options, _digest(content + precision))
    layers = [
        {
            "name": node.name or f"{node.op_type}_{index}",
            "type": _LAYER_TYPES.get(node.op_type, "PointWiseV2"),
            "tactic": _digest(f"{index} {luck if index == 0 else ''}".encode()),
            "inputs": [tensors[name] for name in node.input if name in tensors],
            "outputs": [tensors[name] for name in node.output if name in tensors],
        }
        for index, node in enumerate(model.graph.node)
    ]
    cramped = options.workspace_mib is not None and 0 <= options.workspace_mib <= 16
    if cramped:
        info("[TRT] Some tactics do not have sufficient workspace memory to run.")
    return {
        "version": VERSION,
        "gpu": GPU,
        "luck": luck,
        "compute_ms": (1 + 0.1 * luck) * (1.5 if cramped else 1),
        "detailed": options.detailed,
        "inputs": inputs,
        "outputs": outputs,
        "layers": layers,
    }, content
