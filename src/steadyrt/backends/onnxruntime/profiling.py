"""Times by layer, from ONNX Runtime's own profiler."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.onnxruntime.node_map import map_nodes
from steadyrt.backends.onnxruntime.session import open_session
from steadyrt.backends.protocol import LayerTimes, Task
from steadyrt.formats.builds.trace_events import outermost, take_trace
from steadyrt.records.columns import Tensors

_SUFFIX = "_kernel_time"


def profile_layers(
    ort: Any, task: Task, provider: str, sample: Tensors, pace: LoopConfig
) -> LayerTimes:
    # A graph that holds TensorRT's compiled nodes cannot be saved.
    optimised = None if provider == "tensorrt" else task.folder / "optimised.onnx"
    session = open_session(ort, task, provider, task.folder / "profile", optimised)
    for _ in pace.ticks(0):
        session.run(None, sample)
    events = take_trace(Path(session.end_profiling()))

    nodes = [e for e in events if e.get("cat") == "Node" and e["name"].endswith(_SUFFIX)]
    # The nodes of a loop's body lie within the loop's own time.
    nodes = outermost(nodes, whole=True)
    starts = iter(sorted(event["ts"] for event in events if event["name"] == "model_run"))
    queries: list[dict[str, float]] = []
    types, next_start = {}, next(starts, None)
    for event in nodes:
        while next_start is not None and event["ts"] >= next_start:
            queries.append(defaultdict(float))
            next_start = next(starts, None)
        name = event["name"].removesuffix(_SUFFIX)
        types[name] = event["args"]["op_name"]
        if queries:
            queries[-1][name] += event["dur"] / 1e3
    own = _own_nodes(task.model.path, optimised, types) if optimised else {}
    return LayerTimes([dict(query) for query in queries], own)


def _own_nodes(model: Path, optimised: Path, types: dict[str, str]) -> dict[str, list[str]]:
    import onnx

    before, after = (
        onnx.load(path, format="protobuf", load_external_data=False).graph
        for path in (model, optimised)
    )
    mapped = list(zip(after.node, map_nodes(before, after), strict=True))
    own = {node.name: nodes for node, nodes in mapped if node.name}
    # The profiler makes up names for nameless nodes, and the graph is saved in running order.
    for kind in set(types.values()):
        made_up = [name for name in types if types[name] == kind and name not in own]
        nameless = [nodes for node, nodes in mapped if node.op_type == kind and not node.name]
        if len(made_up) == len(nameless):
            own |= zip(made_up, nameless, strict=True)
    return own
