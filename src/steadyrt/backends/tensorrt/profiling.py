"""TensorRT's profiler: the time of each layer, and its nodes in a CUDA graph."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

from steadyrt.backends.cuda import driver, graphs
from steadyrt.backends.cuda.graph_profile import added_times
from steadyrt.backends.cuda.loop import GpuRunner
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.protocol import LayerTimes
from steadyrt.backends.tensorrt.engine import Engine, EngineWorkload
from steadyrt.backends.tensorrt.library import implement
from steadyrt.errors import RunError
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

    A profiler stays attached, so the context cannot be timed afterwards.
    """
    regions = [layer.name for layer in layers if layer.type == "Myelin"]
    if not regions or not graphs.can_name_kernels() or context.has_data_dependent_shapes:
        return {}
    names = _profiled_layers(trt, context, stream := driver.create_stream())
    try:
        nodes = _layer_nodes(context, names, stream)
        return {name: graphs.kernels_among(own) for name, own in nodes.items() if name in regions}
    except RunError:
        return {}


def times_in_graph(engine: Engine, sample: Tensors) -> dict[str, float]:
    """Return the ms that each layer adds to a CUDA graph, or nothing if it cannot be cut."""
    if (context := EngineWorkload(engine, [sample])).has_data_dependent_shapes:
        return {}
    GpuRunner([context], Loop(cuda_graph=False, spin_wait=True, transfers=False)).query()
    stream = driver.create_stream()
    with suppress(RunError):
        graph = graphs.capture(context.enqueue, int(stream))
        nodes = _layer_nodes(context, _profiled_layers(engine.library.trt, context, stream), stream)
        sizes = {name: len(own) for name, own in nodes.items() if own}
        fits = sum(sizes.values()) == len(graphs.nodes_of(graph)) > 0
        if fits and (times := added_times(graph, list(sizes.values()), stream)):
            return dict(zip(sizes, times, strict=True))
    return {}


def _profiled_layers(trt: Any, context: EngineWorkload, stream: Any) -> list[str]:
    """Attach a profiler, and return the layers that it reports for one query."""
    reported = defaultdict[str, float](float)
    _attach_profiler(trt, context, [reported])
    context.enqueue(int(stream))
    driver.check(driver.api().cuStreamSynchronize(stream))
    return list(reported)


def _layer_nodes(context: EngineWorkload, names: list[str], stream: Any) -> dict[str, list[Any]]:
    """Return each layer's nodes in a CUDA graph, or nothing if the events do not fit the layers.

    With a profiler, TensorRT records an event before each layer and after the last.
    """
    context.handle.enqueue_emits_profile = False
    groups = graphs.between_events(graphs.nodes_of(graphs.capture(context.enqueue, int(stream))))
    return dict(zip(names, groups, strict=True)) if len(groups) == len(names) else {}


def _attach_profiler(trt: Any, context: EngineWorkload, queries: list[dict[str, float]]) -> None:
    """Attach a profiler that adds each layer's time to the last of `queries`."""

    def add_time(layer_name: str, ms: float) -> None:
        queries[-1][layer_name] += ms

    context.profiler = implement(trt.IProfiler, report_layer_time=add_time)
    context.handle.profiler = context.profiler
