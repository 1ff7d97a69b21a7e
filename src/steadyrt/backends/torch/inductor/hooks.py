"""The functions of Inductor that are replaced, and a check that this PyTorch has them."""

import inspect
import os
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial, wraps
from pkgutil import resolve_name
from typing import Any

from steadyrt.backends.pinning import TacticRecorder

_PTXAS = "TRITON_PTXAS_PATH"
_SELECTOR = "select_algorithm:AlgorithmSelectorCache"
_TUNER = "runtime.triton_heuristics:CachingAutotuner"
_INTERFACES = {
    f"{_SELECTOR}.make_precompile_fn": "choices name inputs_key",
    f"{_SELECTOR}.do_autotuning": "choices name inputs_key",
    "select_algorithm:TritonTemplate.maybe_append_choice": "choices",
    "select_algorithm:create_inputs_key": "input_nodes",
    "scheduler:Scheduler.speedup_by_fusion": "node1 node2",
    "scheduler:Scheduler._has_layout_conflict_for_template": "multi_node",
    "scheduler:FusionResult.from_callable": "callable_fn future",
    "scheduler:as_completed": "fs",
    "ir:MultiTemplateBuffer.finalize_as_triton_caller": "caller",
    "codegen.triton:TritonScheduling.define_kernel": "src_code",
    "fx_passes.pad_mm:get_cached_should_pad": "key",
    "fx_passes.pad_mm:set_cached_should_pad": "key value",
    f"{_TUNER}.bench": "launcher",
    f"{_TUNER}.autotune_to_one_config": "args",
    f"{_TUNER}._coordinate_descent_tuning": "launcher",
    f"{_TUNER}._precompile_config": "cfg",
    "runtime.benchmarking:benchmarker.benchmark_gpu": "",
    "runtime.benchmarking:benchmarker.benchmark_cpu": "",
}
"""Each function that is replaced or called, with the parameters that are used."""


def missing_interfaces() -> list[str]:
    """Return the functions that this PyTorch lacks, or has with other parameters."""

    def fits(path: str, parameters: str) -> bool:
        try:
            found = inspect.signature(_find(path)).parameters
        except (ImportError, AttributeError):
            return False
        return set(parameters.split()) <= set(found)

    return [path.partition(":")[2] for path, used in _INTERFACES.items() if not fits(path, used)]


def pin_inductor(recorder: TacticRecorder, key_format: int, in_graphs: bool = False) -> ExitStack:
    """Record or replay Inductor's choices, until the returned stack is closed.

    With `in_graphs`, the kernels of each new choice are timed in CUDA graphs.
    """
    from steadyrt.backends.torch.inductor.configurations import Configurations
    from steadyrt.backends.torch.inductor.graph_timer import time_in_graph
    from steadyrt.backends.torch.inductor.keys import Format1Keys, Keys
    from steadyrt.backends.torch.inductor.settings import apply_settings
    from steadyrt.backends.torch.inductor.templates import Fusions, Padding, Templates
    from steadyrt.backends.torch.inductor.unused_templates import UnusedTemplates

    keys = Format1Keys() if key_format == 1 else Keys()
    unused = UnusedTemplates(recorder, key_format)
    templates, fusions = Templates(recorder, keys, unused), Fusions(recorder, keys)
    padding, configurations = Padding(recorder, keys), Configurations(recorder, keys)

    def count(original: Any, *args: Any, **kwargs: Any) -> Any:
        recorder.timed += 1
        return original(*args, **kwargs)

    hooks: dict[str, Callable[..., Any]] = {
        "maybe_append_choice": unused.append,
        "make_precompile_fn": templates.precompile,
        "do_autotuning": templates.autotune,
        "speedup_by_fusion": fusions.speedup,
        "as_completed": fusions.in_order,
        "finalize_as_triton_caller": fusions.finalise,
        "get_cached_should_pad": padding.recall,
        "set_cached_should_pad": padding.record,
        "bench": configurations.bench,
        "autotune_to_one_config": configurations.first_step,
        "_coordinate_descent_tuning": configurations.search,
        "benchmark_gpu": partial(count, time_in_graph) if in_graphs else count,
        "benchmark_cpu": count,
    }
    stack = ExitStack()
    _use_pytorchs_ptxas(stack)
    hooks |= apply_settings(recorder, stack)
    for path in _INTERFACES:
        module, _, inner = path.partition(":")
        parent, _, name = inner.rpartition(".")
        if name in hooks:
            original = getattr(owner := _find(f"{module}:{parent}"), name)
            setattr(owner, name, _around(hooks[name], original))
            stack.callback(setattr, owner, name, original)
    return stack


def _use_pytorchs_ptxas(stack: ExitStack) -> None:
    """PyTorch and Triton each bring a ptxas, and the two can give different machine code.

    Inductor's workers use PyTorch's. This process would do so only if it compiles before they are
    ready.
    """
    set_path = getattr(_find("runtime.compile_tasks:"), "_set_triton_ptxas_path", None)
    if set_path and _PTXAS not in os.environ:
        stack.callback(os.environ.pop, _PTXAS, None)
        stack.callback(getattr(set_path, "cache_clear", bool))
        set_path()


def _find(path: str) -> Any:
    return resolve_name(f"torch._inductor.{path}")


def _around(hook: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def replaced(*args: Any, **kwargs: Any) -> Any:
        return hook(original, *args, **kwargs)

    return replaced
