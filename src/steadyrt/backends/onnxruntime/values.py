"""Arrays into and out of a session, in the types that it does not take from NumPy too."""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrt.errors import InputError, RunError
from steadyrt.records.columns import Tensors

_NOT_IN_NUMPY = ("bfloat16", "float8")


def bind(ort: Any, session: Any, sample: Tensors) -> Callable[[], list[Any]]:
    types = (value.type for value in (*session.get_inputs(), *session.get_outputs()))
    if not any(name in kind for kind in types for name in _NOT_IN_NUMPY):
        return partial(session.run, None, sample)
    values = {name: to_value(ort, array) for name, array in sample.items()}
    return partial(session.run_with_ort_values, None, values)


def explained(call: Callable[[], list[Any]]) -> list[Any]:
    try:
        return call()
    except Exception as error:  # ONNX Runtime's errors share no base class.
        blame = InputError if "INVALID_ARGUMENT" in str(error) else RunError
        raise blame(f"ONNX Runtime cannot run the model on these inputs: {error}") from error


def to_value(ort: Any, array: NDArray[Any]) -> Any:
    """It shares the array's memory."""
    from onnx.helper import np_dtype_to_tensor_dtype

    if not array.dtype.name.startswith(_NOT_IN_NUMPY):
        return ort.OrtValue.ortvalue_from_numpy(array)
    raw, kind = array.view(f"u{array.itemsize}"), np_dtype_to_tensor_dtype(array.dtype)
    return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(raw, kind)


def named(session: Any, results: list[Any]) -> Tensors:
    """A sequence's tensors are named like `boxes.0`. A sequence of maps is one table."""
    found = {}
    for output, value in zip(session.get_outputs(), results, strict=True):
        if isinstance(value, np.ndarray):
            found[output.name] = value
        elif isinstance(value, dict):
            found[output.name] = np.array(list(value.values()))
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            found[output.name] = np.array([list(row.values()) for row in value])
        elif isinstance(value, list):
            found |= {f"{output.name}.{index}": part for index, part in enumerate(value)}
        elif value is not None and value.is_tensor():
            found[output.name] = _to_array(value)
    return found


def _to_array(value: Any) -> NDArray[Any]:
    from onnx.helper import tensor_dtype_to_np_dtype

    array = np.empty(value.shape(), tensor_dtype_to_np_dtype(value.element_type()))
    if not array.dtype.name.startswith(_NOT_IN_NUMPY):
        return np.array(value.numpy())
    ctypes.memmove(array.ctypes.data, value.data_ptr(), array.nbytes)
    return array
