"""The kernels that a query runs, which are a PyTorch build's tactics."""

import hashlib
import json
import re
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile, record_function

from steadyrt.formats.builds.torch_trace import MODULE_PREFIX, QUERY, layers_in_trace
from steadyrt.records.layers import Layer

_QUERIES, _BUDGET_S = 7, 1.0
_CPP_KERNEL = re.compile(
    r"^(\w+?)(?:_\d+)? = async_compile\.cpp_pybinding\((.*?)'''\)", re.M | re.S
)


def record_kernels(query: Callable[[], Any], module: Any, on_gpu: bool, trace: Path) -> list[Layer]:
    """The profiler slows every later launch in its process, so this comes after any timing.

    `module`, if there is one, lends its submodules' names to the layers.
    """
    activities = [ProfilerActivity.CPU, *[ProfilerActivity.CUDA] * on_gpu]
    with ExitStack() as hooks, profile(activities=activities) as profiler:
        for name, part in module.named_modules() if module is not None else ():
            if name and not isinstance(part, torch.jit.ScriptModule):
                _label(part, name, hooks)
        end = perf_counter() + _BUDGET_S
        for number in range(_QUERIES):
            with record_function(QUERY):
                query()
                if on_gpu:
                    torch.cuda.synchronize()
            if number >= 2 and perf_counter() > end:
                break
    profiler.export_chrome_trace(str(trace))
    events = json.loads(trace.read_bytes().decode(errors="replace"), strict=False)["traceEvents"]
    trace.unlink()
    return layers_in_trace(events, on_gpu)


def _label(module: Any, name: str, hooks: ExitStack) -> None:
    scopes = ExitStack()

    def enter(*_: Any) -> None:
        scopes.enter_context(record_function(MODULE_PREFIX + name))

    hooks.callback(module.register_forward_pre_hook(enter).remove)
    hooks.callback(module.register_forward_hook(lambda *_: scopes.close()).remove)


def generated_cpu_kernels(cache: Path) -> list[Layer]:
    """Inductor's C++ kernels, which the profiler does not see, each by a digest of its source."""
    layers = []
    for wrapper in cache.glob("*/*.py"):
        for name, source in _CPP_KERNEL.findall(wrapper.read_text(errors="replace")):
            code = source.replace(str(cache), "").encode()
            layers.append(Layer(name=name, kernel=f"C++ {hashlib.sha256(code).hexdigest()[:12]}"))
    return sorted(layers, key=lambda layer: (layer.name, layer.kernel))
