"""Every use of PyTorch's private interfaces.

Inductor times kernels in four places: the template for a product or convolution, whether to fuse
the neighbours into it, whether to pad it, and each Triton kernel's configuration. Its caches
contain generated code, so `pin_inductor` records and replays the decisions themselves.
`backend.py` allows that only in the versions of PyTorch that these hooks were written for.
"""

import hashlib
import inspect
import json
import re
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any

import torch
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode

from steadyrt.backends.pinning import TacticRecorder
from steadyrt.formats.builds.torch_trace import numbered

_OnOperator = Callable[[Any, tuple[Any, ...], dict[str, Any], Any], None]
_LAUNCH = ("num_warps", "num_stages", "num_consumer_groups", "num_buffers_warp_spec")
_UNFUSED, _FUSED = "apart", "together"


def after_each_operator(callback: _OnOperator) -> AbstractContextManager[Any]:
    """Return a context that passes each operator, its arguments and its result to `callback`."""

    class Mode(TorchDispatchMode):  # type: ignore[misc]
        supports_higher_order_operators = True

        def __torch_dispatch__(
            self, operator: Any, _: Any, args: tuple[Any, ...] = (), kwargs: Any = None
        ) -> Any:
            result = operator(*args, **(kwargs or {}))
            callback(operator, args, kwargs or {}, result)
            return result

    return Mode()


def uncompiled(model: Any) -> Any:
    """Return the module inside `torch.compile`'s wrapper, whose own signature is *args."""
    return getattr(model, "_orig_mod", model)


def map_tensors(change: Callable[[Any], Any], value: Any) -> Any:
    return _pytree.tree_map_only(torch.Tensor, change, value)


def compiler_error(error: Exception) -> Any:
    """Return the error of a `torch.compile` backend that this error wraps, if any."""
    return getattr(error, "inner_exception", None)


def register_output_classes(graph_json: bytes) -> None:
    """Let an exported program load without the libraries that define its outputs' containers.

    Each class that PyTorch does not know becomes a dict, or a tuple if its fields have no names.
    """

    def rebuild(values: Any, context: Any) -> Any:
        # A dataclass lists the fields that have values, and then those that are None.
        values, names = list(values), context if isinstance(context, list) else []
        if names and isinstance(names[0], list):
            names = names[0]
        named = len(names) == len(values) and all(isinstance(name, str) for name in names)
        return dict(zip(names, values, strict=True)) if named else tuple(values)

    calls = json.loads(graph_json)["graph_module"]["module_call_graph"]
    specs = [json.loads(call["signature"]["out_spec"])[1] for call in calls if call["signature"]]
    while specs:
        specs += (spec := specs.pop())["children_spec"]
        if spec["type"] and spec["type"] not in _pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE:
            _pytree.register_pytree_node(
                type("Output", (), {}),
                lambda _: ([], None),
                rebuild,
                serialized_type_name=spec["type"],
            )


def inductor(mode: str) -> Callable[[Any, Any], Any]:
    """Return the function that `torch.compile` calls for each graph."""
    compiler: Callable[[Any, Any], Any] = torch._TorchCompileInductorWrapper(mode, None, False)
    return compiler


def pin_inductor(recorder: TacticRecorder) -> ExitStack:
    """Record or replay Inductor's choices, until the returned stack is closed."""
    from torch._inductor import ir, scheduler, select_algorithm
    from torch._inductor.fx_passes import pad_mm
    from torch._inductor.runtime import benchmarking, triton_heuristics

    hooks, stack = _Hooks(recorder), ExitStack()
    selector, tuner = select_algorithm.AlgorithmSelectorCache, triton_heuristics.CachingAutotuner
    for owner, name, hook in (
        (selector, "make_precompile_fn", hooks.precompile),
        (selector, "do_autotuning", hooks.template),
        (scheduler.Scheduler, "speedup_by_fusion", hooks.fusion),
        (ir.MultiTemplateBuffer, "finalize_as_triton_caller", hooks.finalise),
        (pad_mm, "get_cached_should_pad", hooks.recall_padding),
        (pad_mm, "set_cached_should_pad", hooks.record_padding),
        (tuner, "autotune_to_one_config", hooks.first_configuration),
        (tuner, "_coordinate_descent_tuning", hooks.best_configuration),
        (benchmarking.benchmarker, "benchmark_gpu", hooks.count),
        (benchmarking.benchmarker, "benchmark_cpu", hooks.count),
    ):
        original = getattr(owner, name)
        setattr(owner, name, _around(hook, original))
        stack.callback(setattr, owner, name, original)
    return stack


def _around(hook: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: hook(original, *args, **kwargs)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def _choice(choice: Any) -> str:
    """Describe a choice, without the counter at the end of its name."""
    return f"{re.sub(r'_[0-9]+$', '', choice.name)} {choice.description}".strip()


class _Hooks:
    """Each hook receives the function that it replaces, and then that function's arguments."""

    def __init__(self, recorder: TacticRecorder) -> None:
        self._recorder, self._fusion_counts = recorder, Counter[str]()
        self._finalised: Any = None

    def count(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        self._recorder.timed += 1
        return original(*args, **kwargs)

    def precompile(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        return dict if self._recorder.replays else original(*args, **kwargs)

    def template(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        from torch._inductor.select_algorithm import ExternKernelCaller

        given = inspect.signature(original).bind(*args, **kwargs).arguments
        choices = {_choice(choice): choice for choice in reversed(given["choices"])}
        key = f"template {given['name']} {_digest(given['inputs_key'], sorted(choices))}"
        if wanted := self._recorder.recall(key):
            names = wanted.split(" | ")
            if all(name in choices for name in names):
                return {choices[name]: 1.0 + rank for rank, name in enumerate(names)}
            self._recorder.miss(key)
        timings = original(*args, **kwargs)
        ranked = sorted(timings, key=timings.get)
        # Inductor uses the library's kernel if the fastest one's layout is not possible.
        fallback = [choice for choice in ranked if isinstance(choice, ExternKernelCaller)]
        best = dict.fromkeys(map(_choice, (*ranked[:1], *fallback[:1])))
        self._recorder.choices[key] = " | ".join(best)
        return timings

    def finalise(self, original: Any, buffer: Any, choice: Any) -> None:
        self._finalised = choice
        original(buffer, choice)

    def fusion(self, original: Any, scheduler: Any, first: Any, second: Any) -> Any:
        from torch._inductor.ir import MultiTemplateBuffer
        from torch._inductor.scheduler import FusionResult
        from torch._inductor.virtualized import V

        templates = (node.get_template_node() for node in (first, second))
        buffer = next((one for one in templates if isinstance(one, MultiTemplateBuffer)), None)
        if buffer is None:
            return original(scheduler, first, second)
        graph = _digest(str(V.graph.module.graph), buffer.get_size(), buffer.get_stride())
        key = numbered(
            f"fusion {first.get_name()} {second.get_name()} {graph}", self._fusion_counts
        )
        if wanted := self._recorder.recall(key):
            if (result := _replayed_fusion(scheduler, buffer, wanted)) is not None:
                return result
            self._recorder.miss(key)

        result, choices = original(scheduler, first, second), self._recorder.choices
        if result.callable_fn is None:
            choices[key] = _FUSED if result.should_fuse else _UNFUSED
            return result
        # `decide` is never called if another neighbour is fused first.
        choices[key] = f"later {_UNFUSED}"

        def decide() -> bool:
            fuses = bool(result.callable_fn())
            choices[key] = f"later {_choice(self._finalised) if fuses else _UNFUSED}"
            return fuses

        return FusionResult.from_callable(decide, result.future)

    def recall_padding(self, original: Any, key: str) -> Any:
        wanted = self._recorder.recall(f"padding {_digest(key)}")
        return original(key) if wanted is None else wanted == "padded"

    def record_padding(self, original: Any, key: str, pads: bool) -> Any:
        self._recorder.choices[f"padding {_digest(key)}"] = "padded" if pads else "as it is"
        return original(key, pads)

    def first_configuration(self, original: Any, tuner: Any, *args: Any, **kwargs: Any) -> None:
        if launcher := self._recall_launcher(tuner):
            tuner.launchers = [launcher]
        else:
            original(tuner, *args, **kwargs)
            self._recorder.choices[_kernel(tuner)] = _configuration(tuner.launchers[0].config)

    def best_configuration(self, original: Any, tuner: Any, *args: Any, **kwargs: Any) -> Any:
        if not (launcher := self._recall_launcher(tuner)):
            launcher = original(tuner, *args, **kwargs)
            self._recorder.choices[_kernel(tuner)] = _configuration(launcher.config)
        return launcher

    def _recall_launcher(self, tuner: Any) -> Any:
        from torch._inductor.runtime.triton_compat import Config

        if not (wanted := self._recorder.recall(_kernel(tuner))):
            return None
        launcher = next(
            (one for one in tuner.launchers if _configuration(one.config) == wanted), None
        )
        if launcher is None and re.fullmatch(r"\w+=[0-9]{1,9}( \w+=[0-9]{1,9})*", wanted):
            values = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", wanted)}
            launch = {name: values.pop(name) for name in _LAUNCH if name in values}
            # A kernel that another process compiled comes without its function.
            if tuner.fn.fn is None:
                tuner.fn = tuner._reload_kernel().fn
            with tuner.lock:
                launcher = tuner._precompile_config(Config(values, **launch)).make_launcher()
        if launcher is None:
            self._recorder.miss(_kernel(tuner))
        else:
            # Mark it as final, so that no search starts from it.
            launcher.config.found_by_coordesc = True
        return launcher


def _replayed_fusion(scheduler: Any, buffer: Any, wanted: str) -> Any:
    """Replay a fusion. A deferred decision is deferred again, to keep the order of fusions."""
    from torch._inductor.scheduler import FusionResult

    if wanted == _FUSED:
        return FusionResult.fuse(True)
    # This call fixes the layouts of the template's inputs, as in the recorded build.
    scheduler._has_layout_conflict_for_template(buffer)
    if wanted == _UNFUSED:
        return FusionResult.fuse(False)
    name = wanted.removeprefix("later ")
    choice = next((one for one in buffer.choices if _choice(one) == name), None)

    def decide() -> bool:
        if choice is not None:
            buffer.finalize_as_triton_caller(choice)
        return choice is not None

    return FusionResult.from_callable(decide) if choice is not None or name == _UNFUSED else None


def _kernel(tuner: Any) -> str:
    return f"kernel {tuner.fn.__name__} {_digest(tuner.fn.src, tuner.size_hints)}"


def _configuration(config: Any) -> str:
    launch = {name: value for name in _LAUNCH if (value := getattr(config, name, 0))}
    return " ".join(f"{name}={value}" for name, value in (config.kwargs | launch).items())
