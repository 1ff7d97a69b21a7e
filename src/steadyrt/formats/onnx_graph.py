"""An ONNX model's nodes: all of them, how values pass between them, and their types."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from steadyrt.records.flow import Flow, Step

RANDOM = {
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
    *("Bernoulli", "Multinomial"),
}
_READS_ONLY_SHAPES = {"Shape", "Size"}
_SHAPED_BY_VALUES = {"Compress", "If", "Loop", "NonMaxSuppression", "NonZero", "Unique"}
_QUANTISES = ("QuantizeLinear", "QLinear", "Integer")


def label(node: Any) -> str:
    return str(node.name or next(iter(node.output), node.op_type))


class OnnxGraph:
    def __init__(self, path: Path) -> None:
        import onnx

        self._onnx = onnx
        self._model = onnx.load(path, format="protobuf", load_external_data=False)
        self._functions = {(f.domain, f.name): f for f in self._model.functions}

    def nodes(self) -> Iterator[tuple[str, Any]]:
        """One within a subgraph or function is named like `loop/inner`."""
        for node in self._model.graph.node:
            yield from self._within(node)

    def _within(self, node: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
        yield label(node), node
        bodies = [a.g for a in node.attribute if a.HasField("g")]
        # A function that calls itself is invalid, and must not hang the scan.
        if (key := (node.domain, node.op_type)) in self._functions and depth < 32:
            bodies.append(self._functions[key])
        for inner in (inner for body in bodies for inner in body.node):
            for name, found in self._within(inner, depth + 1):
                yield f"{label(node)}/{name}", found

    def is_random(self, node: Any) -> bool:
        if node.op_type != "Dropout" or len(node.input) < 3 or not node.input[2]:
            return node.op_type in RANDOM
        graph, mode = self._model.graph, node.input[2]
        given = [t for t in graph.initializer if t.name == mode]
        given += [
            n.attribute[0].t for n in graph.node if (n.op_type, *n.output) == ("Constant", mode)
        ]
        return not given or any(given[0].raw_data) or any(given[0].int32_data)

    def flow(self) -> Flow:
        """A subgraph is one step with its node. Arithmetic on weights and shapes is left out."""
        graph = self._model.graph
        inputs = {value.name for value in graph.input} - {w.name for w in graph.initializer}
        steps, written, shaped_by_values = [], set[str](), set[str]()
        for node in _in_running_order(graph, self._reads):
            reads, writes = self._reads(node), list(filter(None, node.output))
            if node.op_type in _SHAPED_BY_VALUES or shaped_by_values.intersection(reads):
                shaped_by_values.update(writes)
            elif node.op_type in _READS_ONLY_SHAPES:
                continue
            by_chance = any(self.is_random(inner) for _, inner in self._within(node))
            if by_chance or any(name in inputs or name in written for name in reads):
                earlier = [name for name in reads if name in written]
                steps.append(Step([label(node)], node.op_type, earlier, writes))
                written.update(writes)
        return Flow(steps, {out.name: [out.name] for out in graph.output if out.name in written})

    def _reads(self, node: Any) -> list[str]:
        names = list(node.input)
        for body in (a.g for a in node.attribute if a.HasField("g")):
            names += [name for inner in body.node for name in self._reads(inner)]
            names += [value.name for value in body.output]
        return list(dict.fromkeys(filter(None, names)))

    def dtypes(self) -> set[str]:
        """The types of its weights, inputs and casts, and "quantised" if it rounds activations."""
        graph, nodes = self._model.graph, [node for _, node in self.nodes()]
        kinds = {tensor.data_type for tensor in graph.initializer}
        kinds |= {value.type.tensor_type.elem_type for value in graph.input}
        kinds |= {a.i for n in nodes if n.op_type == "Cast" for a in n.attribute if a.name == "to"}
        helper = self._onnx.helper
        known = kinds & set(helper.get_all_tensor_dtypes())
        quantised = any(word in node.op_type for node in nodes for word in _QUANTISES)
        names = {helper.tensor_dtype_to_np_dtype(kind).name for kind in known}
        return names | ({"quantised"} if quantised else set())


def _in_running_order(graph: Any, reads: Any) -> list[Any]:
    """The standard asks for this order, but ONNX Runtime runs files that are in another."""
    nodes = list(graph.node)
    makers = {name: index for index, node in enumerate(nodes) for name in node.output}
    order, entered = dict[int, None](), set[int]()
    pending = list(reversed(range(len(nodes))))
    while pending:
        if (index := pending[-1]) in entered:
            order.setdefault(pending.pop())
        else:
            entered.add(index)
            needed = (makers[name] for name in reads(nodes[index]) if name in makers)
            pending += [maker for maker in needed if maker not in entered]
    return [nodes[index] for index in order]


def with_outputs(path: Path, tensors: list[str]) -> bytes:
    """The model with further outputs. Protobuf merges a message that follows another."""
    import onnx

    more = onnx.ModelProto()
    more.graph.output.extend(onnx.ValueInfoProto(name=name) for name in tensors)
    return path.read_bytes() + bytes(more.SerializeToString())
