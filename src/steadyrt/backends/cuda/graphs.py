"""Capturing a query's launches as a CUDA graph."""

from collections.abc import Callable
from functools import partial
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
        graph = driver.check(cu.cuGraphInstantiate(_capture(enqueue, stream), 0))
    except RunError as error:
        raise CaptureFailed(str(error)) from error
    # Convert the stream once, and not in every launch.
    handle = cu.CUstream(stream)
    driver.check(cu.cuGraphUpload(graph, handle))
    return partial(cu.cuGraphLaunch, graph, handle)


def _capture(enqueue: Callable[[int], None], stream: int) -> Any:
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
    """Return the kernels that a query launches."""
    return [kernel for group in _kernel_groups(enqueue, stream) for kernel in group]


def kernels_between_events(enqueue: Callable[[int], None], stream: int) -> list[list[str]]:
    """Return the kernels that a query launches between each two successive events."""
    return _kernel_groups(enqueue, stream)[1:-1]


def _kernel_groups(enqueue: Callable[[int], None], stream: int) -> list[list[str]]:
    """Capture a query without running it. Each event in it starts a new group."""
    cu, check, groups = driver.api(), driver.check, [list[str]()]
    try:
        graph = _capture(enqueue, stream)
        *_, count = cu.cuGraphGetNodes(graph)
        for node in check(cu.cuGraphGetNodes(graph, count)):
            kind = check(cu.cuGraphNodeGetType(node))
            if kind == cu.CUgraphNodeType.CU_GRAPH_NODE_TYPE_EVENT_RECORD:
                groups.append([])
            elif kind == cu.CUgraphNodeType.CU_GRAPH_NODE_TYPE_KERNEL:
                groups[-1].append(_describe(check(cu.cuGraphKernelNodeGetParams(node))))
    except RunError as error:
        raise CaptureFailed(str(error)) from error
    return groups


def _describe(launch: Any) -> str:
    name = driver.check(driver.api().cuFuncGetName(launch.func)).decode(errors="replace")
    grid = f"{launch.gridDimX}x{launch.gridDimY}x{launch.gridDimZ}"
    block = f"{launch.blockDimX}x{launch.blockDimY}x{launch.blockDimZ}"
    return f"{name} grid {grid} block {block} shared {launch.sharedMemBytes}"
