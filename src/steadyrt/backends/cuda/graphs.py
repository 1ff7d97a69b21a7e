"""Capturing a query's launches as a CUDA graph."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

from steadyrt.backends.cuda import driver
from steadyrt.errors import RunError

_FIRST_DRIVER_WITH_KERNEL_NAMES = 12030


class CaptureFailed(RunError):
    """The workload does something that cannot be captured in a CUDA graph."""


def capture_graph(enqueue: Callable[[int], None], stream: int) -> Callable[[], Any]:
    """Capture one query, and return a function that launches it on that stream."""
    cu = driver.api()
    try:
        graph = driver.check(cu.cuGraphInstantiate(capture(enqueue, stream), 0))
    except RunError as error:
        raise CaptureFailed(str(error)) from error
    # Convert the stream once, and not in every launch.
    handle = cu.CUstream(stream)
    driver.check(cu.cuGraphUpload(graph, handle))
    return partial(cu.cuGraphLaunch, graph, handle)


def capture(enqueue: Callable[[int], None], stream: int) -> Any:
    cu = driver.api()
    mode = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
    driver.check(cu.cuStreamBeginCapture(stream, mode))
    try:
        enqueue(stream)
    finally:
        captured = cu.cuStreamEndCapture(stream)
    return driver.check(captured)


def can_name_kernels() -> bool:
    return int(driver.check(driver.api().cuDriverGetVersion())) >= _FIRST_DRIVER_WITH_KERNEL_NAMES


def kernels_of(enqueue: Callable[[int], None], stream: int) -> list[str]:
    """Return the kernels that a query launches. It is captured, and does not run."""
    return kernels_among(nodes_of(capture(enqueue, stream)))


def nodes_of(graph: Any) -> list[Any]:
    """Return the nodes of a captured graph, in the order in which they were enqueued."""
    *_, count = driver.api().cuGraphGetNodes(graph)
    return list(driver.check(driver.api().cuGraphGetNodes(graph, count)))


def between_events(nodes: list[Any]) -> list[list[Any]]:
    """Return the nodes between each two successive events."""
    events = [at for at, node in enumerate(nodes) if _is_a(node, "EVENT_RECORD")]
    return [nodes[before + 1 : after] for before, after in pairwise(events)]


def kernels_among(nodes: list[Any]) -> list[str]:
    kernels = (node for node in nodes if _is_a(node, "KERNEL"))
    return [_describe(driver.check(driver.api().cuGraphKernelNodeGetParams(n))) for n in kernels]


def _is_a(node: Any, kind: str) -> bool:
    cu = driver.api()
    wanted = getattr(cu.CUgraphNodeType, f"CU_GRAPH_NODE_TYPE_{kind}")
    return bool(driver.check(cu.cuGraphNodeGetType(node)) == wanted)


def _describe(launch: Any) -> str:
    name = driver.check(driver.api().cuFuncGetName(launch.func)).decode(errors="replace")
    grid = f"{launch.gridDimX}x{launch.gridDimY}x{launch.gridDimZ}"
    block = f"{launch.blockDimX}x{launch.blockDimY}x{launch.blockDimZ}"
    return f"{name} grid {grid} block {block} shared {launch.sharedMemBytes}"
