"""Reading ONNX Runtime's profile: where each layer ran, its time, and the nodes it computes."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.onnxruntime.session import PROVIDERS, OrtSession
from steadyrt.backends.protocol import BuildTask, LayerTimes
from steadyrt.errors import RunError
from steadyrt.formats.builds.trace_events import Event, outermost, read_and_delete_trace
from steadyrt.formats.onnx_graph import label, load_structure
from steadyrt.records.columns import Tensors
from steadyrt.records.finding import Finding

_SUFFIX = "_kernel_time"
# The CPU's blocked layout renames tensors, and names a node after its original output.
_BLOCKED = re.compile(r"(.*?)(?:_bn|_mul)?_nchwc(?:_token_\d+)?")


def executed_nodes(session: OrtSession) -> list[Event]:
    """End the session's profile, and return the `provider` and `op_name` of each node in it."""
    events = read_and_delete_trace(Path(session.handle.end_profiling()))
    placed = (e for e in events if e.get("cat") == "Node" and "provider" in e.get("args", {}))
    return list({event["name"]: event["args"] for event in placed}.values())


def check_placement(nodes: list[Event], provider: str) -> list[Finding]:
    """Warn if some nodes ran on another provider, and fail if all did."""
    others = [node for node in nodes if node["provider"] != PROVIDERS[provider]]
    if not others:
        return []
    where = " and ".join(sorted({node["provider"] for node in others}))
    operators = ", ".join(sorted({node["op_name"] for node in others}))
    if len(others) == len(nodes):
        raise RunError(
            f"{PROVIDERS[provider]} took none of the model's nodes ({operators}). All ran on "
            f"{where}. If you want to measure that provider, choose it with --provider."
        )
    message = f"{len(others)} of {len(nodes)} nodes ran on {where}: {operators}."
    remedy = "That is normal for arithmetic on shapes. Replace any other such operator."
    return [Finding("partial-fallback", "warning", message, remedy)]


def profile_layers(ort: Any, task: BuildTask, sample: Tensors, config: LoopConfig) -> LayerTimes:
    # A graph that contains TensorRT's compiled nodes cannot be saved.
    optimised = None if task.options.provider == "tensorrt" else task.folder / "optimised.onnx"
    session = OrtSession(ort, task, task.folder / "profile", optimised)
    run_query = session.bind(sample)
    for _ in config.query_numbers(0):
        run_query()
    events = read_and_delete_trace(Path(session.handle.end_profiling()))

    nodes = [e for e in events if e.get("cat") == "Node" and e["name"].endswith(_SUFFIX)]
    starts = iter(sorted(event["ts"] for event in events if event["name"] == "model_run"))
    queries: list[dict[str, float]] = []
    types, next_start = {}, next(starts, None)
    # The time of a loop includes the nodes of its body.
    for event in outermost(nodes, whole=True):
        while next_start is not None and event["ts"] >= next_start:
            queries.append(defaultdict(float))
            next_start = next(starts, None)
        name = event["name"].removesuffix(_SUFFIX)
        types[name] = event["args"]["op_name"]
        if queries:
            queries[-1][name] += event["dur"] / 1e3
    original = _original_nodes(task.model.path, optimised, types) if optimised else {}
    return LayerTimes([dict(query) for query in queries], original)


def _original_nodes(model: Path, optimised: Path, types: dict[str, str]) -> dict[str, list[str]]:
    """Return the model's nodes that each layer computes. `types` has each layer's operator."""
    before, after = load_structure(model).graph, load_structure(optimised).graph
    mapped = list(zip(after.node, _OriginalGraph(before).map_nodes(after), strict=True))
    found = {node.name: nodes for node, nodes in mapped if node.name}
    # The profiler generates names for unnamed nodes, and the graph is saved in running order.
    for kind in set(types.values()):
        generated = [name for name in types if types[name] == kind and name not in found]
        unnamed = [nodes for node, nodes in mapped if node.op_type == kind and not node.name]
        if len(generated) == len(unnamed):
            found |= zip(generated, unnamed, strict=True)
    return found


class _OriginalGraph:
    def __init__(self, graph: Any) -> None:
        self._nodes = list(graph.node)
        self._by_name = {node.name: node for node in self._nodes if node.name}
        self._readers = defaultdict(list)
        self._writers: dict[str, int] = {}
        """Only for tensors that depend on an input. The rest are weights."""
        live = {value.name for value in graph.input} - {w.name for w in graph.initializer}
        for index, node in enumerate(self._nodes):
            for name in node.input:
                self._readers[name].append(node)
            has_subgraph = any(attribute.HasField("g") for attribute in node.attribute)
            if has_subgraph or live.intersection(node.input):
                live.update(node.output)
                self._writers |= dict.fromkeys(filter(None, node.output), index)

    def map_nodes(self, optimised: Any) -> list[list[str]]:
        """Return the original nodes of each optimised node. A layout change has none."""
        # The first node that writes a tensor computes it. A later one only copies it.
        computed, seen = [], set[str]()
        for tensors in map(self._results, optimised.node):
            computed.append(set(tensors) - seen)
            seen.update(tensors)
        # A product of more than two dimensions becomes a Gemm between two added reshapes.
        writers = {name: at for at, node in enumerate(optimised.node) for name in node.output}
        for at, node in enumerate(optimised.node):
            before = writers.get(node.input[0]) if node.op_type == "Reshape" else None
            if before is not None and not computed[before] and node.name not in self._by_name:
                computed[before], computed[at] = computed[at], set()
        bounds = seen | {tensor.name for tensor in optimised.initializer}
        return [self._nodes_before(tensors, bounds) for tensors in computed]

    def _results(self, node: Any) -> list[str]:
        """Return the original tensors that contain an optimised node's results."""
        if kept := [name for name in node.output if name in self._writers]:
            return kept
        blocked = _BLOCKED.fullmatch(node.name)
        if blocked and blocked[1] in self._writers:
            return [self._skip_fused(blocked[1], node)]
        same = self._by_name.get(node.name)
        return [name for name in same.output if name in self._writers] if same else []

    def _skip_fused(self, tensor: str, node: Any) -> str:
        """Return the tensor after the sum and the activation that a blocked convolution fuses."""
        activation = next((a.s.decode() for a in node.attribute if a.name == "activation"), None)
        sums = node.op_type == "Conv" and len(node.input) > 3
        for kinds in ({"Add", "Sum"} if sums else set(), {activation}):
            readers = self._readers[tensor]
            if len(readers) == 1 and readers[0].op_type in kinds:
                tensor = readers[0].output[0]
        return tensor

    def _nodes_before(self, tensors: set[str], bounds: set[str]) -> list[str]:
        """Return the nodes that compute `tensors` from the tensors in `bounds`."""
        pending, found = [self._writers[tensor] for tensor in tensors], set()
        while pending:
            if (index := pending.pop()) not in found:
                found.add(index)
                inner = (name for name in self._nodes[index].input if name not in bounds)
                pending += [self._writers[name] for name in inner if name in self._writers]
        return [label(self._nodes[index]) for index in sorted(found)]
