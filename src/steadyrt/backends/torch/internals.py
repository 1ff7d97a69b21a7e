"""Every use of PyTorch's private interfaces.

Inductor times kernels in four places: the template for a product or convolution, whether to fuse
the neighbours into it, whether to pad it, and each Triton kernel's configuration. Its caches
hold generated code, so `pin_inductor` takes hold of the decisions themselves.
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
from steadyrt.formats.numbers import major_minor

PINNED_VERSIONS = ((2, 11), (2, 13))
OnOperator = Callable[[Any, tuple[Any, ...], dict[str, Any], Any], None]
_LAUNCH = ("num_warps", "num_stages", "num_consumer_groups", "num_buffers_warp_spec")
_APART, _TOGETHER = "apart", "together"


def after_each_operator(tell: OnOperator) -> AbstractContextManager[Any]:
    """Within it, `tell` gets each operator of this thread with its arguments and its result."""

    class Mode(TorchDispatchMode):  # type: ignore[misc]
        supports_higher_order_operators = True

        def __torch_dispatch__(
            self, operator: Any, _: Any, args: tuple[Any, ...] = (), kwargs: Any = None
        ) -> Any:
            result = operator(*args, **(kwargs or {}))
            tell(operator, args, kwargs or {}, result)
            return result

    return Mode()


def uncompiled(model: Any) -> Any:
    """The module within `torch.compile`'s wrapper, which itself takes *args."""
    return getattr(model, "_orig_mod", model)


def map_tensors(change: Callable[[Any], Any], value: Any) -> Any:
    return _pytree.tree_map_only(torch.Tensor, change, value)


def compiler_error(error: Exception) -> Any:
    """What a `torch.compile` backend raised, if this wraps that."""
    return getattr(error, "inner_exception", None)


def register_output_classes(graph_json: bytes) -> None:
    """Lets an exported program load without the libraries that define its outputs' containers.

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


def can_pin_inductor() -> bool:
    return PINNED_VERSIONS[0] <= major_minor(torch.__version__) <= PINNED_VERSIONS[1]


def inductor(mode: str) -> Callable[[Any, Any], Any]:
    """What `torch.compile` calls for each graph."""
    compiler: Callable[[Any, Any], Any] = torch._TorchCompileInductorWrapper(mode, None, False)
    return compiler


def pin_inductor(ledger: TacticRecorder) -> ExitStack:
    """Until the result is closed, Inductor's choices go to the ledger or come from it."""
    from torch._inductor import ir, scheduler, select_algorithm
    from torch._inductor.fx_passes import pad_mm
    from torch._inductor.runtime import benchmarking, triton_heuristics

    hooks, stack = _Hooks(ledger), ExitStack()
    selector, tuner = select_algorithm.AlgorithmSelectorCache, triton_heuristics.CachingAutotuner
    for owner, name, hook in (
        (selector, "make_precompile_fn", hooks.precompile),
        (selector, "do_autotuning", hooks.template),
        (scheduler.Scheduler, "speedup_by_fusion", hooks.fusion),
        (ir.MultiTemplateBuffer, "finalize_as_triton_caller", hooks.finalise),
        (pad_mm, "get_cached_should_pad", hooks.recall_padding),
        (pad_mm, "set_cached_should_pad", hooks.note_padding),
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
    """Without the number at the end of its name, which counts all choices made so far."""
    return f"{re.sub(r'_[0-9]+$', '', choice.name)} {choice.description}".strip()


class _Hooks:
    """Each gets the function that it stands in for, and then that function's arguments."""

    def __init__(self, ledger: TacticRecorder) -> None:
        self._ledger, self._asked = ledger, Counter[str]()
        self._finalised: Any = None

    def count(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        self._ledger.timed += 1
        return original(*args, **kwargs)

    def precompile(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        return dict if self._ledger.replays else original(*args, **kwargs)

    def template(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        from torch._inductor.select_algorithm import ExternKernelCaller

        given = inspect.signature(original).bind(*args, **kwargs).arguments
        choices = {_choice(choice): choice for choice in reversed(given["choices"])}
        key = f"template {given['name']} {_digest(given['inputs_key'], sorted(choices))}"
        if wanted := self._ledger.recall(key):
            names = wanted.split(" | ")
            if all(name in choices for name in names):
                return {choices[name]: 1.0 + rank for rank, name in enumerate(names)}
            self._ledger.miss(key)
        timings = original(*args, **kwargs)
        ranked = sorted(timings, key=timings.get)
        # The library's kernel steps in where the winner's layout cannot be had.
        fallback = [choice for choice in ranked if isinstance(choice, ExternKernelCaller)]
        best = dict.fromkeys(map(_choice, (*ranked[:1], *fallback[:1])))
        self._ledger.choices[key] = " | ".join(best)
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
        key = numbered(f"fusion {first.get_name()} {second.get_name()} {graph}", self._asked)
        if wanted := self._ledger.recall(key):
            if (result := _replayed_fusion(scheduler, buffer, wanted)) is not None:
                return result
            self._ledger.miss(key)

        result, choices = original(scheduler, first, second), self._ledger.choices
        if result.callable_fn is None:
            choices[key] = _TOGETHER if result.should_fuse else _APART
            return result
        # It may never be asked, if another neighbour is fused first.
        choices[key] = f"later {_APART}"

        def decide() -> bool:
            fuses = bool(result.callable_fn())
            choices[key] = f"later {_choice(self._finalised) if fuses else _APART}"
            return fuses

        return FusionResult.from_callable(decide, result.future)

    def recall_padding(self, original: Any, key: str) -> Any:
        wanted = self._ledger.recall(f"padding {_digest(key)}")
        return original(key) if wanted is None else wanted == "padded"

    def note_padding(self, original: Any, key: str, pads: bool) -> Any:
        self._ledger.choices[f"padding {_digest(key)}"] = "padded" if pads else "as it is"
        return original(key, pads)

    def first_configuration(self, original: Any, tuner: Any, *args: Any, **kwargs: Any) -> None:
        if launcher := self._recall_launcher(tuner):
            tuner.launchers = [launcher]
        else:
            original(tuner, *args, **kwargs)
            self._ledger.choices[_kernel(tuner)] = _configuration(tuner.launchers[0].config)

    def best_configuration(self, original: Any, tuner: Any, *args: Any, **kwargs: Any) -> Any:
        if not (launcher := self._recall_launcher(tuner)):
            launcher = original(tuner, *args, **kwargs)
            self._ledger.choices[_kernel(tuner)] = _configuration(launcher.config)
        return launcher

    def _recall_launcher(self, tuner: Any) -> Any:
        from torch._inductor.runtime.triton_compat import Config

        if not (wanted := self._ledger.recall(_kernel(tuner))):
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
            self._ledger.miss(_kernel(tuner))
        else:
            # Marks it as final, so that no search starts from it.
            launcher.config.found_by_coordesc = True
        return launcher


def _replayed_fusion(scheduler: Any, buffer: Any, wanted: str) -> Any:
    """A decision that came later comes later again, since that decides the order of fusions."""
    from torch._inductor.scheduler import FusionResult

    if wanted == _TOGETHER:
        return FusionResult.fuse(True)
    # Asking fixes the layouts of the template's inputs, as it did then.
    scheduler._has_layout_conflict_for_template(buffer)
    if wanted == _APART:
        return FusionResult.fuse(False)
    name = wanted.removeprefix("later ")
    choice = next((one for one in buffer.choices if _choice(one) == name), None)

    def decide() -> bool:
        if choice is not None:
            buffer.finalize_as_triton_caller(choice)
        return choice is not None

    return FusionResult.from_callable(decide) if choice is not None or name == _APART else None


def _kernel(tuner: Any) -> str:
    return f"kernel {tuner.fn.__name__} {_digest(tuner.fn.src, tuner.size_hints)}"


def _configuration(config: Any) -> str:
    launch = {name: value for name in _LAUNCH if (value := getattr(config, name, 0))}
    return " ".join(f"{name}={value}" for name, value in (config.kwargs | launch).items())
