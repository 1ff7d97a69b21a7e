"""The uses of PyTorch's private interfaces, other than those for Inductor's choices."""

import json
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode

_OnOperator = Callable[[Any, tuple[Any, ...], dict[str, Any], Any], None]
_16_BITS = (torch.float16, torch.bfloat16)
_PRODUCTS = {"mm", "bmm", "addmm", "baddbmm", "convolution"}


def _instead_of_each_operator(run: Callable[..., Any]) -> AbstractContextManager[Any]:
    class Mode(TorchDispatchMode):  # type: ignore[misc]
        supports_higher_order_operators = True

        def __torch_dispatch__(
            self, operator: Any, _: Any, args: tuple[Any, ...] = (), kwargs: Any = None
        ) -> Any:
            return run(operator, args, kwargs or {})

    return Mode()


def after_each_operator(callback: _OnOperator) -> AbstractContextManager[Any]:
    """Return a context that passes each operator, its arguments and its result to `callback`."""

    def run(operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        callback(operator, args, kwargs, result := operator(*args, **kwargs))
        return result

    return _instead_of_each_operator(run)


def with_fp32_products(model: Any) -> Any:
    """Return a module with 16-bit weights as a call that computes each product in FP32.

    The result is then rounded, as on a GPU. Most CPUs are many times slower in 16 bits.
    """
    weights = model.parameters() if isinstance(model, torch.nn.Module) else ()
    if not any(weight.dtype in _16_BITS for weight in weights):
        return model

    def run(operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name, _, overload = operator.__name__.partition(".")
        is_product = name in _PRODUCTS and overload == "default" and operator.namespace == "aten"
        if not is_product or (dtype := args[0].dtype) not in _16_BITS:
            return operator(*args, **kwargs)
        return operator(*map_tensors(torch.Tensor.float, args), **kwargs).to(dtype)

    def call(*args: Any, **kwargs: Any) -> Any:
        # The factory may have compiled the model itself.
        with torch.compiler.set_stance("force_eager"), _instead_of_each_operator(run):
            return model(*args, **kwargs)

    return call


def uncompiled(model: Any) -> Any:
    """Return the module inside `torch.compile`'s wrapper, whose own signature is *args."""
    return getattr(model, "_orig_mod", model)


def map_tensors(change: Callable[[Any], Any], value: Any) -> Any:
    return _pytree.tree_map_only(torch.Tensor, change, value)


def plain_values(value: Any) -> list[Any]:
    """Return the numbers, texts and Nones in a container."""
    leaves = _pytree.tree_leaves(value)
    return [leaf for leaf in leaves if isinstance(leaf, bool | int | float | str | None)]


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


def prefer_earlier_graphs() -> None:
    """If two graphs take a call, use the first. Otherwise the earlier calls would decide."""
    getattr(torch._C._dynamo.eval_frame, "_set_lru_cache", bool)(False)


def allow_any_number_of_graphs() -> None:
    """At its limit, Dynamo would run the model without compiling it."""
    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 2**20


def module_path(node: Any) -> str:
    """Return the innermost module that made a graph's node, as `named_modules` names it."""
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    # Dynamo's paths are Python expressions, such as L['self']._modules['head'].
    parts = re.findall(r"\w+", paths[-1].partition("]")[2]) if paths else []
    return ".".join(part for part in parts if part != "_modules")
