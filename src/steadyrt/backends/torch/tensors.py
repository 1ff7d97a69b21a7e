"""Finding the tensors in nested arguments and results, and converting them to and from NumPy."""

import copy
import dataclasses
import enum
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from steadyrt.formats.tensor_spec import numpy_dtype
from steadyrt.records.columns import Tensors

_STANDARD_ATTRIBUTES = vars(torch.nn.Module()).keys()
_NUMBERS = (bool, int, float, complex)
_KNOWN_BY_REPR = (enum.Enum, torch.dtype, torch.device, torch.layout)
_CODE = (type, FunctionType, BuiltinFunctionType, ModuleType)
_PICKLE_PROTOCOL = 4


def named_tensors(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Yield the tensors in a container, with names like `output.logits` or `output.0`."""
    if isinstance(value, torch.Tensor):
        yield name, value
    elif isinstance(value, Mapping | list | tuple):
        for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from named_tensors(part, f"{name}.{key}")
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        for field in dataclasses.fields(value):
            yield from named_tensors(getattr(value, field.name), f"{name}.{field.name}")


def state_tensors(model: Any) -> dict[str, Any]:
    """Return a module's buffers, and the tensors in its own and its submodules' attributes."""
    found = dict(model.named_buffers(remove_duplicate=False))
    for path, module in model.named_modules():
        for name in sorted(vars(module).keys() - _STANDARD_ATTRIBUTES):
            found.update(named_tensors(vars(module)[name], f"{path}.{name}".lstrip(".")))
    return found


def with_tensors(value: Any, name: str, make: Callable[[str], Any]) -> Any:
    """Return a copy in which each tensor is replaced by `make(its name)`."""
    if isinstance(value, torch.Tensor):
        return make(name)
    if isinstance(value, Mapping):
        return {key: with_tensors(part, f"{name}.{key}", make) for key, part in value.items()}
    if isinstance(value, list | tuple):
        parts = [with_tensors(part, f"{name}.{index}", make) for index, part in enumerate(value)]
        return getattr(value, "_make", type(value))(parts)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = (field.name for field in dataclasses.fields(value) if field.init)
        fields = {key: with_tensors(getattr(value, key), f"{name}.{key}", make) for key in names}
        return dataclasses.replace(value, **fields)
    if hasattr(value, "__dict__") and not callable(value):
        # The model may write to it, as to a cache. One with a lock or a file stays shared.
        with suppress(TypeError):
            return copy.deepcopy(value)
    return value


def dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def raw_bytes(tensor: Any) -> NDArray[np.uint8]:
    """Return the tensor's bytes in row-major order, whatever its strides."""
    if tensor.is_quantized:
        tensor = tensor.int_repr()
    flat = torch.empty(tensor.numel(), dtype=tensor.dtype)
    flat.view(tensor.shape).copy_(tensor.detach().to_dense())
    data: NDArray[np.uint8] = flat.view(torch.uint8).numpy()
    return data


def to_numpy(tensor: Any) -> NDArray[Any]:
    """Convert through bytes, since PyTorch cannot give bfloat16 or float8 to NumPy."""
    dtype = numpy_dtype(dtype_name(tensor.dtype))
    return raw_bytes(tensor).view(dtype).reshape(tuple(tensor.shape))


def memory_format(example: Any) -> Any:
    for rank, layout in ((4, torch.channels_last), (5, torch.channels_last_3d)):
        strided = example.dim() == rank and not example.is_contiguous()
        if strided and example.is_contiguous(memory_format=layout):
            return layout
    return torch.contiguous_format


def to_torch(values: NDArray[Any], example: Any, device: Any) -> Any:
    """Convert, and keep the example's channels-last layout, which decides which kernels run."""
    dtype = getattr(torch, values.dtype.name)
    layout = memory_format(example) if example.dim() == values.ndim else torch.contiguous_format
    tensor = torch.empty(values.shape, dtype=dtype, device=device, memory_format=layout)
    if values.size:
        data = torch.frombuffer(bytearray(values.tobytes()), dtype=dtype)
        tensor.copy_(data.view(values.shape))
    return tensor


class Contents:
    """Every value in any result or argument as an array, named like `output.logits`."""

    def __init__(self, value: Any, name: str = "output") -> None:
        self.arrays: Tensors = {}
        self.tensors: dict[str, Any] = {}
        """The arrays that were PyTorch tensors, as tensors."""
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
        if isinstance(value, torch.Tensor) and value.is_nested:
            self._add_all(enumerate(value.unbind()), name)
        elif isinstance(value, torch.Tensor):
            self.tensors[name] = value
            self._keep(name, to_numpy(value.dequantize() if value.is_quantized else value))
        elif isinstance(value, _KNOWN_BY_REPR):
            self._keep(name, np.array(repr(value), object))
        elif isinstance(value, str | bytes):
            # NumPy's own string types have a width, and comparing would cut a longer string to it.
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
        """Read an object as pickle does, which covers slots and fails if any state is hidden."""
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
