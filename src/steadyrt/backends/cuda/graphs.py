"""Capturing a query's launches as a CUDA graph."""

from collections.abc import Callable
from functools import partial
from typing import Any

from steadyrt.backends.cuda import driver
from steadyrt.errors import RunError


class CaptureFailed(RunError):
    """The workload does something that a CUDA graph cannot hold."""


def capture_graph(enqueue: Callable[[int], None], stream: int) -> Callable[[], Any]:
    """Returns what launches the graph on that stream."""
    cu = driver.api()
    # The driver's own type, made once, saves each launch a conversion.
    handle = cu.CUstream(stream)
    mode = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
    driver.check(cu.cuStreamBeginCapture(handle, mode))
    try:
        try:
            enqueue(stream)
        finally:
            captured = cu.cuStreamEndCapture(handle)
        graph = driver.check(cu.cuGraphInstantiate(driver.check(captured), 0))
    except RunError as error:
        raise CaptureFailed(str(error)) from error
    driver.check(cu.cuGraphUpload(graph, handle))
    return partial(cu.cuGraphLaunch, graph, handle)
