"""Tensors within nested arguments and results, and their passage to and from NumPy."""

import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from steadyrt.formats.tensor_spec import numpy_dtype

_OF_EVERY_MODULE = vars(torch.nn.Module()).keys()


def named_tensors(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """A tensor within a container is named like `output.logits` or `output.0`."""
    if isinstance(value, torch.Tensor):
        yield name, value
    elif isinstance(value, Mapping):
        for key, part in value.items():
            yield from named_tensors(part, f"{name}.{key}")
    elif isinstance(value, list | tuple):
        for index, part in enumerate(value):
            yield from named_tensors(part, f"{name}.{index}")
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        for field in dataclasses.fields(value):
            yield from named_tensors(getattr(value, field.name), f"{name}.{field.name}")


def held_tensors(model: Any) -> dict[str, Any]:
    """A module's buffers, and the tensors in its own and its submodules' attributes."""
    if not isinstance(model, torch.nn.Module):
        return {}
    held = dict(model.named_buffers(remove_duplicate=False))
    for path, module in model.named_modules():
        for name in sorted(vars(module).keys() - _OF_EVERY_MODULE):
            held.update(named_tensors(vars(module)[name], f"{path}.{name}".lstrip(".")))
    return held


def with_tensors(value: Any, name: str, make: Callable[[str], Any]) -> Any:
    """A copy in which each tensor is replaced by `make` of its name."""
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
        # The model may write to it, as to a cache. One that holds a lock or a file stays shared.
        with suppress(TypeError):
            return copy.deepcopy(value)
    return value


def dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def raw_bytes(tensor: Any) -> NDArray[np.uint8]:
    """In row-major order, whatever the tensor's strides."""
    if tensor.is_quantized:
        tensor = tensor.int_repr()
    flat = torch.empty(tensor.numel(), dtype=tensor.dtype)
    flat.view(tensor.shape).copy_(tensor.detach().to_dense())
    data: NDArray[np.uint8] = flat.view(torch.uint8).numpy()
    return data


def to_numpy(tensor: Any) -> NDArray[Any]:
    """By way of bytes, since PyTorch does not hand NumPy its bfloat16 and float8."""
    dtype = numpy_dtype(dtype_name(tensor.dtype))
    return raw_bytes(tensor).view(dtype).reshape(tuple(tensor.shape))


def to_torch(values: NDArray[Any], example: Any, device: Any) -> Any:
    """Keeps the example's channels-last layout, which decides what kernels run."""
    dtype = getattr(torch, values.dtype.name)
    layout = torch.contiguous_format
    for rank, candidate in ((4, torch.channels_last), (5, torch.channels_last_3d)):
        strided = example.dim() == values.ndim == rank and not example.is_contiguous()
        if strided and example.is_contiguous(memory_format=candidate):
            layout = candidate
    tensor = torch.empty(values.shape, dtype=dtype, device=device, memory_format=layout)
    if values.size:
        data = torch.frombuffer(bytearray(values.tobytes()), dtype=dtype)
        tensor.copy_(data.view(values.shape))
    return tensor
