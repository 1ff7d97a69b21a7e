"""Times a kernel in a CUDA graph, in place of Inductor's own timer.

Inductor's timer includes the host's time for a launch whenever the GPU has to wait for it. For a
library's kernel, that can be four times the kernel's own time. A graph has no such cost.
"""

from collections.abc import Callable
from typing import Any

import torch

_LAUNCHES, _REPLAYS = 10, 5


def use_side_stream() -> None:
    """Call this before compiling: the default stream cannot be captured."""
    torch.cuda.synchronize()
    torch.cuda.set_stream(torch.cuda.Stream())


def time_in_graph(own_timer: Callable[..., Any], launch: Any, *args: Any, **kwargs: Any) -> Any:
    """Return the milliseconds of one launch. What no graph can capture gets Inductor's timer."""
    launch()
    try:
        graph = _capture(launch)
    except RuntimeError:
        return own_timer(launch, *args, **kwargs)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    times_ms = []
    for _ in range(_REPLAYS):
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times_ms.append(start.elapsed_time(end))
    return min(times_ms) / _LAUNCHES


def _capture(launch: Callable[[], Any]) -> Any:
    # This frees the memory of the earlier graphs. torch.cuda.graph would also collect the garbage,
    # which takes up to half a second.
    torch.cuda.empty_cache()
    graph = torch.cuda.CUDAGraph()
    # Inductor's other threads may load kernels meanwhile.
    graph.capture_begin(capture_error_mode="thread_local")
    try:
        for _ in range(_LAUNCHES):
            launch()
    finally:
        graph.capture_end()
    return graph
