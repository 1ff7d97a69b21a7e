"""A PyTorch model with the arguments that it is called with."""

import hashlib
import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch

from steadyrt.backends.torch.contents import Contents
from steadyrt.backends.torch.internals import uncompiled
from steadyrt.backends.torch.tensors import (
    dtype_name,
    named_tensors,
    raw_bytes,
    to_numpy,
    to_torch,
    with_tensors,
)
from steadyrt.formats.tensor_spec import TensorSpec
from steadyrt.records.columns import Tensors

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class Program:
    def __init__(
        self, model: Any, args: tuple[Any, ...] | None, kwargs: Mapping[str, Any], device: Any
    ) -> None:
        """With `args` None there are no examples, and each required parameter takes a tensor."""
        self.model, self.call, self.device = model, model, device
        self.threads: int = torch.get_num_threads()
        parameters = _positional_parameters(model)
        self._has_examples = args is not None
        if args is None:
            required = sum(p.default is inspect.Parameter.empty for p in parameters)
            args = (torch.empty(0, dtype=self._floating_type()),) * max(required, 1)
        names = [parameter.name for parameter in parameters]
        names += [f"input{index}" for index in range(len(names), len(args))]
        self._names, self._positional = names, names[: len(args)]
        self._arguments = {**dict(zip(names, args, strict=False)), **kwargs}
        self.examples = dict(
            pair for name, value in self._arguments.items() for pair in named_tensors(value, name)
        )
        self.dims: dict[str, tuple[int | str | None, ...]] = {}
        """The shapes that an exported program insists on."""
        self.held: dict[str, str] = {}
        """A digest of each tensor that a factory's model holds outside its `state_dict`."""
        self.code_sha256: str | None = None

    def _state(self) -> dict[str, Any]:
        state = self.model.state_dict() if isinstance(self.model, torch.nn.Module) else {}
        return dict(named_tensors(state, ""))

    def weights(self) -> list[Any]:
        model = self.model
        return [*model.parameters(), *model.buffers()] if isinstance(model, torch.nn.Module) else []

    def _floating_type(self) -> Any:
        types = (weight.dtype for weight in self._state().values() if weight.is_floating_point())
        return next(types, torch.float32)

    def weights_sha256(self) -> str:
        digest = hashlib.sha256()
        for name, weight in self._state().items():
            digest.update(f"{name} {weight.dtype} {tuple(weight.shape)}".encode())
            digest.update(raw_bytes(weight).data)
        return digest.hexdigest()

    def specs(self) -> list[TensorSpec]:
        return [
            TensorSpec(
                name,
                dtype_name(example.dtype),
                self.dims.get(name),
                tuple(example.shape) if self._has_examples else None,
                example=to_numpy(example) if self._has_examples else None,
            )
            for name, example in self.examples.items()
        ]

    def as_examples(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        """The same arguments, by position or by keyword as the examples are."""
        named = dict(zip(self._names, args, strict=False)) | kwargs
        if len(named) < len(args) + len(kwargs) or named.keys() != self._arguments.keys():
            return args, kwargs
        ordered = {name: named[name] for name in self._arguments}
        return tuple(map(ordered.pop, self._positional)), ordered

    def passed(self, call: "partial[Any]") -> Tensors:
        """What the arguments of a call from `bind` hold at this moment."""
        named = dict(zip(self._positional, call.args, strict=True)) | call.keywords
        contents = (Contents(value, name).arrays for name, value in named.items())
        return {name: values for arrays in contents for name, values in arrays.items()}

    def bind(self, sample: Tensors, call: Any = None) -> tuple["partial[Any]", list[Any]]:
        """One query on this sample, and its input tensors on the device."""
        tensors = {
            name: to_torch(sample[name], example, self.device)
            for name, example in self.examples.items()
        }
        filled = {
            name: with_tensors(value, name, tensors.__getitem__)
            for name, value in self._arguments.items()
        }
        args = [filled.pop(name) for name in self._positional]
        return partial(self.call if call is None else call, *args, **filled), list(tensors.values())


def _positional_parameters(model: Any) -> list[inspect.Parameter]:
    inner = uncompiled(model)
    try:
        signature = inspect.signature(getattr(inner, "forward", inner))
    except (TypeError, ValueError):
        return []
    return [p for p in signature.parameters.values() if p.kind in _POSITIONAL]
