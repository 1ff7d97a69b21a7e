"""Reading an engine's outputs and inner tensors, for `determinism`."""

import ctypes
import math
import re
from typing import Any

import numpy as np

from steadyrt.backends.cuda import driver
from steadyrt.backends.hazards import scan_onnx
from steadyrt.backends.probing import OnTensor, Probe, Setting, Survey
from steadyrt.backends.tensorrt.engine import Engine, EngineWorkload
from steadyrt.backends.tensorrt.library import implement, numpy_name
from steadyrt.backends.tensorrt.precision import engine_precision
from steadyrt.errors import InputError
from steadyrt.formats.builds.layer_info import layers_in, written_tensors
from steadyrt.formats.flow import Flow
from steadyrt.formats.onnx_graph import OnnxGraph
from steadyrt.formats.tensor_spec import numpy_dtype
from steadyrt.records.columns import Tensors

_OUTPUT_REFORMAT = re.compile(r"^Reformatting CopyNode for Output Tensor \d+ to ")


def survey_engine(engine: Engine) -> Survey:
    dialect, options, model = engine.library.dialect, engine.task.options, engine.task.model
    layer_info = engine.layer_info(None)
    built = {layer.precision for layer in layers_in(layer_info).layers if layer.precision}
    unread = tuple(name for name in engine.outputs if not engine.is_linear(name))
    if model.kind == "engine":
        precision = engine_precision(dialect, options, built, None)
        return Survey(precision, None, [], "streams", None, unread_outputs=unread)

    graph = OnnxGraph(model.path)
    settings = []
    if dialect.has("max_aux_streams"):
        settings.append(Setting({"max_aux_streams": 0}, ("call", "concurrency")))
    if dialect.has("distributive_independence"):
        settings.append(Setting({"distributive_independence": True}, ("batch_position",)))
    writers = written_tensors(layer_info) if dialect.times_tactics else []
    layer_outputs = {name: _OUTPUT_REFORMAT.sub("", layer.name) for name, layer in writers}
    return Survey(
        engine_precision(dialect, options, built, graph),
        scan_onnx(graph, "tensorrt"),
        settings,
        "streams",
        "unfused debug tensors" if dialect.has_unfused_debug_tensors else "bisection",
        captures_all=dialect.has_unfused_debug_tensors,
        flow=graph.flow(),
        any_shape=bool(options.min_shapes or options.opt_shapes or options.max_shapes),
        unread_outputs=unread,
        layer_outputs=layer_outputs if dialect.times_tactics else None,
    )


class EngineProbe(Probe):
    """Each lane has its own execution context and stream."""

    def __init__(self, engine: Engine, exposed: list[str], flow: Flow | None = None) -> None:
        """With `flow`, the engine was built with its unfused tensors marked for debugging."""
        self._engine, self.exposed, self._flow = engine, exposed, flow
        self._lanes: dict[int, tuple[EngineWorkload, Any]] = {}

    def _lane(self, lane: int, sample: Tensors) -> tuple[EngineWorkload, Any]:
        driver.use_device(self._engine.task.options.device or 0)
        if lane not in self._lanes:
            stream = driver.create_stream()
            self._lanes[lane] = EngineWorkload(self._engine, [sample]), stream
        return self._lanes[lane]

    def run(self, sample: Tensors, lane: int = 0, poison: int | None = None) -> Tensors:
        context, stream = self._lane(lane, sample)
        slot = context.feed(sample, poison)
        context.enqueue(int(stream))
        driver.check(driver.api().cuStreamSynchronize(stream))
        return context.read_outputs(slot)

    def watch(
        self, sample: Tensors, on_tensor: OnTensor, poison: int | None
    ) -> tuple[Tensors, Flow | None]:
        handle = self._lane(0, sample)[0].handle
        if self._flow:
            names = _model_names(self._engine.layer_info(handle), self._flow)
            # The context does not keep its listener alive.
            self._listener = _listener(self._engine.library.trt, names, on_tensor)
            handle.set_debug_listener(self._listener)
            handle.unfused_tensors_debug_state = True
        result = super().watch(sample, on_tensor, poison)
        if self._flow:
            handle.unfused_tensors_debug_state = False
        return result


def _model_names(layer_info: str, flow: Flow) -> dict[str, str]:
    """Map the engine's tensor names to the model's. The engine may use a later layer's name."""
    positions = {node: index for index, step in enumerate(flow.steps) for node in step.nodes}
    found = {}
    only_outputs = {t: one.nodes for t, one in written_tensors(layer_info) if len(one.outputs) == 1}
    for tensor, nodes in only_outputs.items():
        # The parser names an unnamed node after its output.
        names = (name if name in positions else name.removeprefix("node_of_") for name in nodes)
        if steps := [positions[name] for name in names if name in positions]:
            # If a node takes several layers, the last one finishes it.
            found[flow.steps[max(steps)].writes[0]] = tensor
    return {tensor: name for name, tensor in found.items()}


def _listener(trt: Any, names: dict[str, str], on_tensor: OnTensor) -> Any:
    def read(addr: int, location: Any, kind: Any, shape: Any, name: str, stream: int) -> bool:
        try:
            model_name, dtype = names[name], numpy_dtype(numpy_name(kind))
        except (KeyError, InputError):
            return True
        data, cu = np.empty(math.prod(shape) * dtype.itemsize, np.uint8), driver.api()
        driver.check(cu.cuStreamSynchronize(stream))
        if location == trt.TensorLocation.HOST:
            ctypes.memmove(data.ctypes.data, addr, data.size)
        else:
            driver.check(cu.cuMemcpyDtoH(data.ctypes.data, addr, data.size))
        on_tensor(model_name, data.view(dtype).reshape(tuple(shape)))
        return True

    return implement(trt.IDebugListener, process_debug_tensor=read)
