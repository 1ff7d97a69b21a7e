"""What a model asks of one input."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrt.errors import InputError
from steadyrt.formats.shapes import Shape, format_shape
from steadyrt.records.columns import Tensors


class TensorSpec(NamedTuple):
    name: str
    dtype: str
    dims: tuple[int | str | None, ...] | None
    """A size, a symbol or None for each axis; None if even the rank is open."""
    default_shape: Shape | None = None
    bounds: tuple[Shape, Shape] | None = None
    """The smallest and largest shapes that an engine accepts."""
    use: Literal["index", "divisor", "size", "work"] | None = None
    """What the graph does with the values: looks rows up, divides by them, takes them as a
    tensor's sizes, or lets them set the amount of work in another way."""
    table_rows: int | None = None
    """The rows of the smallest table that this input indexes."""
    default_values: tuple[int, ...] | None = None
    example: NDArray[Any] | None = None
    """Values that came with the model."""


def check_dims(spec: TensorSpec, shape: Shape, origin: str) -> None:
    if spec.dims is not None and (
        len(shape) != len(spec.dims)
        or any(isinstance(d, int) and d != size for d, size in zip(spec.dims, shape, strict=True))
    ):
        raise InputError(
            f"{origin} gives {spec.name!r} the shape {format_shape(shape)}, but the model takes "
            f"{format_shape(spec.dims)}."
        )


def numpy_dtype(name: str) -> np.dtype[Any]:
    import ml_dtypes  # noqa: F401  # Teaches NumPy the names of bfloat16 and the float8 types.

    try:
        return np.dtype(name)
    except TypeError:
        raise InputError(f"steadyrt cannot make inputs of type {name}.") from None


def is_floating(dtype: np.dtype[Any]) -> bool:
    return "float" in dtype.name


def non_finite_in(tensors: Tensors) -> list[str]:
    """The names of those that hold NaN or infinity."""
    return [
        name
        for name, values in tensors.items()
        if is_floating(values.dtype) and not np.isfinite(values).all()
    ]
