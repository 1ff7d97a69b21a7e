"""The kernels inside Myelin regions, which the engine inspector shows as one layer each.

A query is captured as a CUDA graph while a profiler is attached. TensorRT then records an event
before each layer and after the last, so the kernels between two events belong to one layer.
"""

from collections import defaultdict

from steadyrt.backends.cuda import driver
from steadyrt.backends.cuda.graphs import CaptureFailed, can_name_kernels, kernels_between_events
from steadyrt.backends.tensorrt.context import Context
from steadyrt.backends.tensorrt.library import Library
from steadyrt.backends.tensorrt.profiling import make_profiler
from steadyrt.records.layers import Layer


def region_kernels(library: Library, context: Context, layers: list[Layer]) -> dict[str, list[str]]:
    """Return each region's kernel launches, or nothing where they cannot be seen.

    The context keeps the profiler, so it is of no use for timing afterwards.
    """
    regions = [layer.name for layer in layers if layer.type == "Myelin"]
    if not regions or not can_name_kernels() or context.has_data_dependent_shapes:
        return {}
    cu, reported = driver.api(), [defaultdict[str, float](float)]
    stream = driver.check(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING))
    # The context does not keep its profiler alive.
    profiler = context.handle.profiler = make_profiler(library.trt, reported)
    context.enqueue(int(stream))
    driver.check(cu.cuStreamSynchronize(stream))
    context.handle.enqueue_emits_profile = False
    try:
        groups = kernels_between_events(context.enqueue, int(stream))
    except CaptureFailed:
        return {}
    finally:
        del profiler
    names = list(reported[0])
    if len(groups) != len(names):
        return {}
    return {name: group for name, group in zip(names, groups, strict=True) if name in regions}
