"""A PyTorch model with the arguments that it is called with."""

import hashlib
import inspect
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from steadyrt.backends.torch.internals import plain_values, uncompiled
from steadyrt.backends.torch.tensors import (
    Contents,
    dtype_name,
    memory_format,
    named_tensors,
    raw_bytes,
    to_numpy,
    to_torch,
    with_tensors,
)
from steadyrt.errors import InputError
from steadyrt.formats.shapes import Shape
from steadyrt.formats.tensor_spec import TensorSpec
from steadyrt.records.columns import Tensors

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class Program:
    def __init__(self, model: Any, examples: Arguments | None, device: Any, cache: Path) -> None:
        """Without examples, each required parameter takes a tensor. `cache` is Inductor's."""
        self.model, self.call, self.device, self.cache = model, model, device, cache
        self.module = model if isinstance(model, torch.nn.Module) else torch.nn.Module()
        """The model, or an empty module if the model is another kind of callable."""
        self.threads: int = torch.get_num_threads()
        parameters = _positional_parameters(model)
        self._has_examples = examples is not None
        if examples is None:
            required = sum(p.default is inspect.Parameter.empty for p in parameters)
            dtypes = (w.dtype for w in self._state().values() if w.is_floating_point())
            examples = (torch.empty(0, dtype=next(dtypes, torch.float32)),) * max(required, 1), {}
        args, kwargs = examples
        names = [parameter.name for parameter in parameters]
        names += [f"input{index}" for index in range(len(names), len(args))]
        self._names, self._positional = names, names[: len(args)]
        self._arguments = {**dict(zip(names, args, strict=False)), **kwargs}
        self._constants = _constants(self._arguments)
        self.examples = dict(
            pair for name, value in self._arguments.items() for pair in named_tensors(value, name)
        )
        self.dims: dict[str, tuple[int | str | None, ...]] = {}
        """The shapes that an exported program requires."""
        self.tensor_digests: dict[str, str] = {}
        """A digest of each tensor that a factory's model has outside its `state_dict`."""
        self.code_sha256: str | None = None
        self.is_packaged = False

    @property
    def is_compiled(self) -> bool:
        """Return whether Inductor has compiled a query. A factory may call torch.compile too."""
        return self.is_packaged or any(self.cache.glob("*/*.py"))

    def _state(self) -> dict[str, Any]:
        return dict(named_tensors(self.module.state_dict(), ""))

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
        """Return the same arguments, passed by position or by keyword as the examples are."""
        named = dict(zip(self._names, args, strict=False)) | kwargs
        if len(named) < len(args) + len(kwargs) or named.keys() != self._arguments.keys():
            return args, kwargs
        ordered = {name: named[name] for name in self._arguments}
        return tuple(map(ordered.pop, self._positional)), ordered

    def argument_values(self, call: "partial[Any]") -> Tensors:
        """Return the current values of the arguments of a call from `bind`."""
        named = dict(zip(self._positional, call.args, strict=True)) | call.keywords
        contents = (Contents(value, name).arrays for name, value in named.items())
        return {name: values for arrays in contents for name, values in arrays.items()}

    def bind(self, sample: Tensors, call: Any = None) -> tuple["partial[Any]", list[Any]]:
        """Return a call that runs one query on this sample, and its input tensors."""
        tensors = {
            name: to_torch(sample[name], example, self.device)
            for name, example in self.examples.items()
        }
        return self.with_arguments(tensors, call), list(tensors.values())

    def resized_examples(self, shapes: dict[str, Shape], *, filled: bool = True) -> dict[str, Any]:
        """Return the example tensors, with their values repeated to fill these shapes."""
        tensors = {}
        for name, example in self.examples.items():
            shape = shapes.get(name, tuple(example.shape))
            if filled:
                tensors[name] = to_torch(np.resize(to_numpy(example), shape), example, self.device)
            else:
                like = {"dtype": example.dtype, "memory_format": memory_format(example)}
                tensors[name] = torch.empty(shape, device=self.device, **like)
        return tensors

    def argument_tensors(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Return a call's tensors by name. Its other arguments must be those of the examples."""
        named = dict(zip(self._names, args, strict=False)) | kwargs
        if len(args) > len(self._names) or _constants(named) != self._constants:
            raise InputError("Only the tensors of a call can differ from the model's example.")
        return dict(pair for name, value in named.items() for pair in named_tensors(value, name))

    def with_arguments(self, tensors: dict[str, Any], call: Any = None) -> "partial[Any]":
        """Return a call with the example arguments, in which these are the tensors."""
        filled = {
            name: with_tensors(value, name, tensors.__getitem__)
            for name, value in self._arguments.items()
        }
        args = [filled.pop(name) for name in self._positional]
        return partial(self.call if call is None else call, *args, **filled)


def _constants(arguments: dict[str, Any]) -> dict[str, list[Any]]:
    others = (pair for pair in arguments.items() if not isinstance(pair[1], torch.Tensor))
    return {name: plain_values(value) for name, value in others}


def _positional_parameters(model: Any) -> list[inspect.Parameter]:
    inner = uncompiled(model)
    try:
        signature = inspect.signature(getattr(inner, "forward", inner))
    except (TypeError, ValueError):
        return []
    return [p for p in signature.parameters.values() if p.kind in _POSITIONAL]
