"""An ONNX model's nodes, the data flow between them, and their types."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from steadyrt.formats.flow import Flow, Step
from steadyrt.records.layers import Origin

_RANDOM = re.compile("Random(Normal|Uniform)(Like)?|Bernoulli|Multinomial")
_READS_ONLY_SHAPES = {"Shape", "Size"}
_SHAPED_BY_VALUES = {"Compress", "If", "Loop", "NonMaxSuppression", "NonZero", "Unique"}
_QUANTISED = re.compile("QuantizeLinear|QLinear|Integer")


def load_structure(path: Path) -> Any:
    """Load a model without the weights in its external files."""
    import onnx

    return onnx.load(path, format="protobuf", load_external_data=False)


def label(node: Any) -> str:
    return str(node.name or next(iter(node.output), node.op_type))


def _module(node: Any) -> str:
    """Return the path of a node's module, from what either of PyTorch's exporters writes."""
    for entry in node.metadata_props:
        if entry.key == "pkg.torch.onnx.name_scopes":
            # As in ['', 'layer1', 'layer1.0', 'conv2d'], where the last one is the node itself.
            return "".join(re.findall(r"'([^']*)'", entry.value)[-2:-1])
    # As in /layer1/layer1.0/conv1/Conv, where a list's item repeats the name of the list.
    scopes = list(filter(None, node.name.split("/")[:-1]))
    pairs = zip(scopes, [*scopes[1:], ""], strict=False)
    return ".".join(scope for scope, inner in pairs if not inner.startswith(f"{scope}."))


def subgraphs(node: Any) -> list[Any]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def constants(graphs: list[Any]) -> Iterator[tuple[str, Any]]:
    for graph in graphs:
        yield from ((tensor.name, tensor) for tensor in graph.initializer)
        for node in graph.node:
            if node.op_type == "Constant":
                yield from ((node.output[0], a.t) for a in node.attribute if a.HasField("t"))


class OnnxGraph:
    def __init__(self, path: Path) -> None:
        self._model = load_structure(path)
        self._functions = {(f.domain, f.name): f for f in self._model.functions}

    def nodes(self) -> Iterator[tuple[str, Any]]:
        """Yield every node with its name. One in a subgraph or function is named `outer/inner`."""
        for node in self._model.graph.node:
            yield from self._with_inner_nodes(node)

    def _with_inner_nodes(self, node: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
        yield label(node), node
        bodies = subgraphs(node)
        # A function that calls itself is invalid, and must not hang the scan.
        if (key := (node.domain, node.op_type)) in self._functions and depth < 32:
            bodies.append(self._functions[key])
        for inner in (inner for body in bodies for inner in body.node):
            for name, found in self._with_inner_nodes(inner, depth + 1):
                yield f"{label(node)}/{name}", found

    def origins(self) -> dict[str, Origin]:
        return {label(node): Origin(_module(node), node.op_type) for node in self._model.graph.node}

    def is_random(self, node: Any) -> bool:
        if node.op_type != "Dropout" or len(node.input) < 3 or not node.input[2]:
            return bool(_RANDOM.fullmatch(node.op_type))
        graph, mode = self._model.graph, node.input[2]
        training = next((tensor for name, tensor in constants([graph]) if name == mode), None)
        return training is None or any(training.raw_data) or any(training.int32_data)

    def flow(self) -> Flow:
        """Return the data flow, without arithmetic on weights or shapes. A subgraph is one step."""
        graph = self._model.graph
        inputs = {value.name for value in graph.input} - {w.name for w in graph.initializer}
        steps, written, shaped_by_values = [], set[str](), set[str]()
        for node in _sorted_nodes(graph):
            reads, writes = _reads(node), list(filter(None, node.output))
            if node.op_type in _SHAPED_BY_VALUES or shaped_by_values.intersection(reads):
                shaped_by_values.update(writes)
            elif node.op_type in _READS_ONLY_SHAPES:
                continue
            is_random = any(self.is_random(inner) for _, inner in self._with_inner_nodes(node))
            if is_random or any(name in inputs or name in written for name in reads):
                earlier = [name for name in reads if name in written]
                steps.append(Step([label(node)], node.op_type, earlier, writes))
                written.update(writes)
        return Flow(steps, {out.name: [out.name] for out in graph.output if out.name in written})

    def output_dtypes(self) -> dict[str, str]:
        """Return each output's type. It is float32 if the model does not declare it."""
        from onnx import TensorProto, helper

        outputs = self._model.graph.output
        kinds = {one.name: one.type.tensor_type.elem_type or TensorProto.FLOAT for one in outputs}
        return {name: helper.tensor_dtype_to_np_dtype(kind).name for name, kind in kinds.items()}

    def dtypes(self) -> set[str]:
        """Return the types of weights, inputs and casts, and "quantised" for such a model."""
        from onnx import helper

        graph, nodes = self._model.graph, [node for _, node in self.nodes()]
        kinds = {tensor.data_type for tensor in graph.initializer}
        kinds |= {value.type.tensor_type.elem_type for value in graph.input}
        kinds |= {a.i for n in nodes if n.op_type == "Cast" for a in n.attribute if a.name == "to"}
        known = kinds & set(helper.get_all_tensor_dtypes())
        names = {helper.tensor_dtype_to_np_dtype(kind).name for kind in known}
        return names | {"quantised" for node in nodes if _QUANTISED.search(node.op_type)}


def _reads(node: Any) -> list[str]:
    names = list(node.input)
    for body in subgraphs(node):
        names += [name for inner in body.node for name in _reads(inner)]
        names += [value.name for value in body.output]
    return list(dict.fromkeys(filter(None, names)))


def _sorted_nodes(graph: Any) -> list[Any]:
    """Sort the nodes topologically. ONNX requires that order, but ONNX Runtime does not."""
    nodes = list(graph.node)
    producers = {name: index for index, node in enumerate(nodes) for name in node.output}
    order, entered = dict[int, None](), set[int]()
    pending = list(reversed(range(len(nodes))))
    while pending:
        if (index := pending[-1]) in entered:
            order.setdefault(pending.pop())
        else:
            entered.add(index)
            needed = (producers[name] for name in _reads(nodes[index]) if name in producers)
            pending += [producer for producer in needed if producer not in entered]
    return [nodes[index] for index in order]


def with_outputs(path: Path, tensors: list[str]) -> bytes:
    """Return the model with more outputs. Protobuf merges a message that follows another."""
    import onnx

    more = onnx.ModelProto()
    more.graph.output.extend(onnx.ValueInfoProto(name=name) for name in tensors)
    return path.read_bytes() + bytes(more.SerializeToString())
