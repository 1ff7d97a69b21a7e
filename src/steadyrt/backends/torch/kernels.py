"""The kernels that a query runs, which are a PyTorch build's tactics.

They are read from the profiler's trace and from Inductor's wrappers. A wrapper is the generated
Python that calls a compiled graph's kernels, one per line.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.profiler import ProfilerActivity, profile, record_function

from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.protocol import LayerTimes
from steadyrt.backends.torch.internals import module_path
from steadyrt.backends.torch.program import Program
from steadyrt.formats.builds.torch_trace import (
    MODULE_PREFIX,
    QUERY,
    fused_operators,
    numbered,
    operator_name,
    queries_in_trace,
)
from steadyrt.formats.builds.trace_events import read_and_delete_trace
from steadyrt.records.columns import Tensors
from steadyrt.records.layers import Layer, Origin

_CPP_KERNEL = re.compile(
    r"^(\w+?)(?:_\d+)? = async_compile\.cpp_pybinding\((.*?)'''\)", re.M | re.S
)
_CALL = re.compile(
    r"\s*(?:\w+ = )?(?:(triton_\w+)\.run|extern_kernels\.(\w+)|(cpp_\w+)"
    r"|(?:torch\.ops\.\w+|aten)\.(\w+)[\w.]*)\("
)
# A profile names these functions of Inductor by the operator that they call.
_OPERATORS = {
    "bias_addmm": "addmm",
    "conv1x1_via_mm": "matmul",
    "mm_dtype": "mm",
    "bmm_dtype": "bmm",
}
_ORIGIN = re.compile(r"Source Nodes: \[([^\]]*)\]")


def trace_queries(
    program: Program, next_query: Callable[[], Callable[[], Any]], config: LoopConfig
) -> list[list[Layer]]:
    """Return each query's layers. Time first: the profiler slows all later launches."""
    on_gpu, trace = program.device.type == "cuda", program.cache.with_name("trace.json")
    # Hooks on a compiled module would make it recompile.
    modules = () if program.is_compiled else program.module.named_modules()
    activities = [ProfilerActivity.CPU, *([ProfilerActivity.CUDA] if on_gpu else [])]
    with ExitStack() as hooks, profile(activities=activities) as profiler:
        for name, module in modules:
            if name and not isinstance(module, torch.jit.ScriptModule):
                _label(module, name, hooks)
        for _ in config.query_numbers(0):
            query = next_query()
            with record_function(QUERY):
                query()
                if on_gpu:
                    torch.cuda.synchronize()
    profiler.export_chrome_trace(str(trace))
    return queries_in_trace(read_and_delete_trace(trace)["traceEvents"], on_gpu)


def _label(module: Any, name: str, hooks: ExitStack) -> None:
    scopes = ExitStack()

    def enter(*_: Any) -> None:
        scopes.enter_context(record_function(MODULE_PREFIX + name))

    hooks.callback(module.register_forward_pre_hook(enter).remove)
    hooks.callback(module.register_forward_hook(lambda *_: scopes.close()).remove)


def generated_cpu_kernels(cache: Path) -> list[Layer]:
    """Return Inductor's C++ kernels, which the profiler misses, each with its source's digest."""
    layers = []
    for wrapper in _generated_code(cache):
        for name, source in _CPP_KERNEL.findall(wrapper):
            code = source.replace(str(cache), "").encode()
            layers.append(Layer(name=name, kernel=f"C++ {hashlib.sha256(code).hexdigest()[:12]}"))
    return sorted(layers, key=lambda layer: (layer.name, layer.kernel))


def traced_origins(program: Program, sample: Tensors) -> dict[str, Origin]:
    """Trace the model again, to map the names in Inductor's comments to modules and operators."""
    found = defaultdict(set)

    def collect(graph: Any, _: Any) -> Any:
        for node in graph.graph.nodes:
            operator = str(getattr(node.target, "__name__", node.target)).partition(".")[0]
            found[node.name].add(Origin(module_path(node), operator))
        return graph.forward

    query, _ = program.bind(sample, torch.compile(program.model, backend=collect, dynamic=False))
    query()
    return {name: min(origins) for name, origins in found.items() if len(origins) == 1}


def node_label(name: str, origin: Origin | None) -> str:
    return f"{origin.module}/{origin.operator}" if origin and origin.module else name


def layer_times(program: Program, sample: Tensors, traces: list[list[Layer]]) -> LayerTimes:
    """Return the times, with the parts of the model that each layer computes."""
    queries = [{layer.name: layer.average_ms or 0.0 for layer in query} for query in traces]
    # Each shape, and each part of a graph with breaks, has its own wrapper. They cannot be
    # distinguished, so they are used only if all agree.
    wrappers = (code for code in _generated_code(program.cache) if "def call(" in code)
    found = [[(call.name, call.nodes) for call in wrapper_calls(code)] for code in wrappers]
    compiled = found[0] if found and all(calls == found[0] for calls in found) else []
    seen = Counter[str]()
    known = {numbered(name, seen): nodes for name, nodes in compiled or _exported(program.model)}
    # A factory that compiles its own model cannot have it traced again.
    traced = (
        traced_origins(program, sample) if compiled and program.call is not program.model else {}
    )
    times = LayerTimes(queries, {}, origins={})
    for name in {name for query in queries for name in query}:
        # An eager layer's name starts with its module.
        module, _, operator = name.partition(" #")[0].rpartition("/")
        nodes = known.get(name) or list(filter(None, [module]))
        if not compiled and known.get(name):
            module = "".join(nodes[:-1])
        times.nodes[name] = [node_label(node, traced.get(node)) for node in nodes]
        modules = [traced[node].module for node in nodes if node in traced] or [module]
        times.origins[name] = [Origin(one, fused_operators(operator)) for one in modules]
    return times


class Call(NamedTuple):
    name: str
    """As in a profile, where a later call with the same name also has a number."""
    kernel: str
    sources: list[str]
    """The nodes that it computes, and those that only give it a view of its inputs."""

    @property
    def nodes(self) -> list[str]:
        """A library's kernel computes one node, which is usually the last."""
        return self.sources if self.kernel.startswith(("triton_", "cpp_")) else self.sources[-1:]


def wrapper_calls(source: str) -> Iterator[Call]:
    origin: list[str] = []
    for line in source.rpartition("def call(")[2].splitlines():
        if (nodes := source_nodes(line)) is not None:
            origin = nodes
        elif call := _CALL.match(line):
            kernel = next(filter(None, call.groups()))
            yield Call(operator_name(_OPERATORS.get(kernel, kernel)), kernel, origin)
            origin = []


def _exported(model: Any) -> Iterator[tuple[str, list[str]]]:
    for node in model.graph.nodes if isinstance(model, torch.fx.GraphModule) else ():
        if str(node.target).startswith("aten."):
            modules = [path for path, _ in node.meta.get("nn_module_stack", {}).values() if path]
            yield str(node.target).split(".")[1], [*modules[-1:], node.name]


def _generated_code(cache: Path) -> Iterator[str]:
    return (path.read_text(errors="replace") for path in cache.glob("*/*.py"))


def kernel_called(line: str) -> str | None:
    return next((call.name for call in wrapper_calls(line)), None)


def source_nodes(line: str) -> list[str] | None:
    """Return the nodes that a wrapper's comment names for the next kernel, if this is one."""
    comment = _ORIGIN.search(line)
    return [name.strip() for name in comment[1].split(",") if name.strip()] if comment else None
