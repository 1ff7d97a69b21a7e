"""Every value within a model's result or arguments, whatever holds it, as arrays."""

import enum
from collections.abc import Iterable, Mapping
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch

from steadyrt.backends.torch.tensors import to_numpy
from steadyrt.records.columns import Tensors

_NUMBERS = (bool, int, float, complex)
_KNOWN_BY_REPR = (enum.Enum, torch.dtype, torch.device, torch.layout)
_CODE = (type, FunctionType, BuiltinFunctionType, ModuleType)
_PICKLE_PROTOCOL = 4


class Contents:
    """A value within a container is named like `output.logits` or `output.0`."""

    def __init__(self, value: Any, name: str = "output") -> None:
        self.arrays: Tensors = {}
        self.tensors: dict[str, Any] = {}
        """Those of the arrays that were PyTorch's tensors."""
        self.unread: list[str] = []
        """The values that cannot be read, such as a generator or an object of a C library."""
        self._enclosing: set[int] = set()
        self._objects: dict[int, Any] = {}
        self._add(value, name)

    def _add(self, value: Any, name: str) -> None:
        is_repeated = id(value) in self._enclosing or id(value) in self._objects
        if value is None or isinstance(value, _CODE) or is_repeated:
            return
        self._enclosing.add(id(value))
        self._read(value, name)
        self._enclosing.remove(id(value))

    def _add_all(self, parts: Iterable[tuple[Any, Any]], name: str) -> None:
        for key, part in parts:
            self._add(part, f"{name}.{key}")

    def _read(self, value: Any, name: str) -> None:
        if isinstance(value, torch.Tensor):
            self._read_tensor(value, name)
        elif isinstance(value, _KNOWN_BY_REPR):
            self._keep(name, np.array(repr(value), object))
        elif isinstance(value, str | bytes):
            # NumPy's own string types have a width, and comparing would cut the longer side to it.
            self._keep(name, np.array(value, object))
        elif isinstance(value, _NUMBERS):
            self._keep(name, np.array(value))
        elif isinstance(value, Mapping):
            self._add_all(value.items(), name)
        elif isinstance(value, set | frozenset):
            self._read_sequence(sorted(value, key=repr), name)
        elif isinstance(value, list | tuple):
            self._read_sequence(value, name)
        elif isinstance(value, np.ndarray | np.generic):
            self._read_array(np.asarray(value), name)
        else:
            self._read_object(value, name)

    def _keep(self, name: str, values: Any) -> None:
        # The keys 1 and "1" are spelled alike, and so are "a.b" and "b" within "a".
        while name in self.arrays:
            name += "'"
        self.arrays[name] = values

    def _read_tensor(self, tensor: Any, name: str) -> None:
        if tensor.is_nested:
            self._add_all(enumerate(tensor.unbind()), name)
        else:
            self.tensors[name] = tensor
            self._keep(name, to_numpy(tensor.dequantize() if tensor.is_quantized else tensor))

    def _read_sequence(self, values: list[Any] | tuple[Any, ...], name: str) -> None:
        kinds = set(map(type, values))
        is_empty_list = isinstance(values, list) and not kinds
        if is_empty_list or (len(kinds) == 1 and kinds <= {*_NUMBERS, str}):
            self._keep(name, np.array(values, object if str in kinds else None))
        else:
            self._add_all(enumerate(values), name)

    def _read_array(self, values: Any, name: str) -> None:
        if values.dtype.kind in "OUS" or values.dtype.names:
            self._add(values.tolist(), name)
        else:
            self._keep(name, values.astype(np.int64 if values.dtype.kind in "mM" else values.dtype))

    def _read_object(self, value: Any, name: str) -> None:
        """Pickle's description of it covers slots, and fails if some of its state is hidden."""
        self._objects[id(value)] = value
        try:
            if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
                self._read_array(np.asarray(value), name)
                return
            reduced = value.__reduce_ex__(_PICKLE_PROTOCOL)
        except Exception:  # A user's object may raise anything.
            self.unread.append(name)
            return
        _, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
        self._add(arguments, f"{name}.arguments")
        for part in state if isinstance(state, tuple) and hasattr(value, "__slots__") else [state]:
            self._add(part, name)
        self._add_all(enumerate(items or ()), name)
        self._add_all(pairs or (), name)
