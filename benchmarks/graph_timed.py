"""The models of torch_suite.py, for which Inductor times each kernel alone in a CUDA graph.

That removes the cost of a launch from its timings. It is the cheap rival of `lock --tune`.
"""

import torch
import torch_suite
from torch._inductor.runtime.benchmarking import benchmarker

LAUNCHES, REPLAYS = 10, 5


def _time_ms(launch, *_, **__):
    launch()
    graph, times = torch.cuda.CUDAGraph(), []
    # torch.cuda.graph would collect the garbage first, which takes up to half a second.
    graph.capture_begin()
    try:
        for _ in range(LAUNCHES):
            launch()
    finally:
        graph.capture_end()
    for _ in range(REPLAYS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end))
    return min(times) / LAUNCHES


benchmarker.benchmark_gpu = _time_ms
globals().update({name: getattr(torch_suite, name) for name in torch_suite.NAMES})
