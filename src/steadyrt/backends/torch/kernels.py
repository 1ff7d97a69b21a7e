"""The kernels that a query runs, which are a PyTorch build's tactics."""

import hashlib
import re
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile, record_function

from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.torch.wrappers import generated_code
from steadyrt.formats.builds.torch_trace import MODULE_PREFIX, QUERY, queries_in_trace
from steadyrt.formats.builds.trace_events import take_trace
from steadyrt.records.layers import Layer

_CPP_KERNEL = re.compile(
    r"^(\w+?)(?:_\d+)? = async_compile\.cpp_pybinding\((.*?)'''\)", re.M | re.S
)


def trace_queries(
    next_query: Callable[[], Callable[[], Any]],
    pace: LoopConfig,
    module: Any,
    on_gpu: bool,
    trace: Path,
) -> list[list[Layer]]:
    """The profiler slows every later launch in its process, so this comes after any timing.

    `module`, if there is one, lends its submodules' names to the layers.
    """
    activities = [ProfilerActivity.CPU, *([ProfilerActivity.CUDA] if on_gpu else [])]
    with ExitStack() as hooks, profile(activities=activities) as profiler:
        for name, part in module.named_modules() if module is not None else ():
            if name and not isinstance(part, torch.jit.ScriptModule):
                _label(part, name, hooks)
        for _ in pace.ticks(0):
            query = next_query()
            with record_function(QUERY):
                query()
                if on_gpu:
                    torch.cuda.synchronize()
    profiler.export_chrome_trace(str(trace))
    return queries_in_trace(take_trace(trace)["traceEvents"], on_gpu)


def _label(module: Any, name: str, hooks: ExitStack) -> None:
    scopes = ExitStack()

    def enter(*_: Any) -> None:
        scopes.enter_context(record_function(MODULE_PREFIX + name))

    hooks.callback(module.register_forward_pre_hook(enter).remove)
    hooks.callback(module.register_forward_hook(lambda *_: scopes.close()).remove)


def generated_cpu_kernels(cache: Path) -> list[Layer]:
    """Inductor's C++ kernels, which the profiler does not see, each by a digest of its source."""
    layers = []
    for wrapper in generated_code(cache):
        for name, source in _CPP_KERNEL.findall(wrapper):
            code = source.replace(str(cache), "").encode()
            layers.append(Layer(name=name, kernel=f"C++ {hashlib.sha256(code).hexdigest()[:12]}"))
    return sorted(layers, key=lambda layer: (layer.name, layer.kernel))
