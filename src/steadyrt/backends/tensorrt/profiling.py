"""Times by layer, from TensorRT's profiler."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from steadyrt.backends.cuda.runner import GpuRunner
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.protocol import LayerTimes
from steadyrt.backends.tensorrt.context import Context
from steadyrt.backends.tensorrt.engine import Engine
from steadyrt.formats.builds.layer_info import layers_in
from steadyrt.records.build import Loop
from steadyrt.records.columns import Tensors


def profile_layers(engine: Engine, sample: Tensors, pace: LoopConfig) -> LayerTimes:
    """With a profiler attached, an enqueue waits for its kernels and then reports each layer."""
    context, queries = Context(engine, [sample]), list[dict[str, float]]()
    runner = GpuRunner([context], Loop(cuda_graph=False, spin_wait=True, transfers=False))
    runner.query()
    # The context does not keep its profiler alive.
    profiler = context.handle.profiler = make_profiler(engine.library.trt, queries)
    for _ in pace.ticks(0):
        queries.append(defaultdict(float))
        runner.query()
    del profiler
    layers = layers_in(engine.layer_info(context.handle)).layers
    return LayerTimes([dict(query) for query in queries], {one.name: one.nodes for one in layers})


def make_profiler(trt: Any, queries: Sequence[dict[str, float]]) -> Any:
    """It adds each layer's time to the last of `queries`."""

    class Profiler(trt.IProfiler):  # type: ignore[misc]
        def __init__(self) -> None:
            trt.IProfiler.__init__(self)

        def report_layer_time(self, layer_name: str, ms: float) -> None:
            queries[-1][layer_name] += ms

    return Profiler()
