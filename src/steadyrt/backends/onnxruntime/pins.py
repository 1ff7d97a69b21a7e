"""What ONNX Runtime lets one race and pin."""

import re
from typing import Any

from steadyrt.backends.onnxruntime.session import CUDNN_SEARCH, times_convolutions
from steadyrt.backends.pinning import BackendInfo
from steadyrt.backends.protocol import Task
from steadyrt.cores import thread_counts, usual_threads
from steadyrt.records.build import Build
from steadyrt.records.lock import Pins
from steadyrt.records.options import Options

_CACHE_NAME = re.compile(r"TensorrtExecutionProvider_cache_sm\w+\.timing")


def session_outlook(build: Build, options: Options) -> BackendInfo:
    settled: dict[str, Any] = {"provider": build.provider, "optimization_level": 3}
    grid: dict[str, list[Any]] = {}
    if build.provider == "cpu":
        settled["threads"] = usual_threads()
        grid = {"threads": thread_counts(), "optimization_level": [2, 3]}
    elif build.provider == "cuda" and CUDNN_SEARCH not in options.provider_options:
        # DEFAULT is cuDNN's fallback, which is several times slower than either.
        untimed = ["HEURISTIC"] if times_convolutions(build) else ["HEURISTIC", "EXHAUSTIVE"]
        grid = {f"provider_options.{CUDNN_SEARCH}": untimed}
    unnamed = build.device and not build.device.compute_capability
    refusal = "A lock has to name its GPU, which needs cuda-bindings: pip install cuda-bindings"
    return BackendInfo(build, settled, grid, refusal if unnamed else None)


def lay_out_timing_cache(task: Task) -> None:
    """The provider finds its cache by the GPU's compute capability."""
    pins = task.pins
    if pins and pins.timing_cache and _CACHE_NAME.fullmatch(name := pins.choices.get("file", "")):
        (task.folder / name).write_bytes(pins.timing_cache)


def collect_timing_cache(task: Task) -> Pins:
    for path in task.folder.iterdir():
        if _CACHE_NAME.fullmatch(path.name):
            return Pins("the provider's timing cache", {"file": path.name}, path.read_bytes())
    return Pins()
