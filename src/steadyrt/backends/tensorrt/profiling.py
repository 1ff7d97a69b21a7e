"""TensorRT's profiler: the time of each layer, and the kernels inside Myelin regions."""

from collections import defaultdict
from typing import Any

from steadyrt.backends.cuda import driver
from steadyrt.backends.cuda.graphs import CaptureFailed, can_name_kernels, kernels_between_events
from steadyrt.backends.cuda.loop import GpuRunner
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.protocol import LayerTimes
from steadyrt.backends.tensorrt.engine import Engine, EngineWorkload
from steadyrt.backends.tensorrt.library import implement
from steadyrt.formats.builds.layer_info import layers_in
from steadyrt.records.build import Loop
from steadyrt.records.columns import Tensors
from steadyrt.records.layers import Layer


def profile_layers(
    engine: Engine, sample: Tensors, config: LoopConfig, *, cuda_graph: bool = False
) -> LayerTimes:
    """Time each layer. With a profiler, an enqueue waits for its kernels and then reports.

    Without a graph, the time of a short layer is that of the host, which launches its kernel.
    """
    context, queries = EngineWorkload(engine, [sample]), list[dict[str, float]]()
    runner = GpuRunner([context], Loop(cuda_graph=cuda_graph, spin_wait=True, transfers=False))
    runner.query()
    _attach_profiler(engine.library.trt, context, queries)
    context.handle.enqueue_emits_profile = not cuda_graph
    runner.capture()
    for _ in config.query_numbers(0):
        queries.append(defaultdict(float))
        runner.query()
        if cuda_graph:
            context.handle.report_to_profiler()
    layers = layers_in(engine.layer_info(context.handle)).layers
    return LayerTimes([dict(query) for query in queries], {one.name: one.nodes for one in layers})


def region_kernels(trt: Any, context: EngineWorkload, layers: list[Layer]) -> dict[str, list[str]]:
    """Return the kernel launches in each Myelin region, which the inspector shows as one layer.

    A query is captured as a CUDA graph while a profiler is attached. TensorRT then records an event
    before each layer and after the last, so the kernels between two events belong to one layer.
    The profiler stays attached, so the context cannot be timed afterwards.
    """
    regions = [layer.name for layer in layers if layer.type == "Myelin"]
    if not regions or not can_name_kernels() or context.has_data_dependent_shapes:
        return {}
    stream, reported = driver.create_stream(), defaultdict[str, float](float)
    _attach_profiler(trt, context, [reported])
    context.enqueue(int(stream))
    driver.check(driver.api().cuStreamSynchronize(stream))
    context.handle.enqueue_emits_profile = False
    try:
        groups = kernels_between_events(context.enqueue, int(stream))
    except CaptureFailed:
        return {}
    if len(groups) != len(reported):
        return {}
    return {name: group for name, group in zip(reported, groups, strict=True) if name in regions}


def _attach_profiler(trt: Any, context: EngineWorkload, queries: list[dict[str, float]]) -> None:
    """Attach a profiler that adds each layer's time to the last of `queries`."""

    def add_time(layer_name: str, ms: float) -> None:
        queries[-1][layer_name] += ms

    context.profiler = implement(trt.IProfiler, report_layer_time=add_time)
    context.handle.profiler = context.profiler
