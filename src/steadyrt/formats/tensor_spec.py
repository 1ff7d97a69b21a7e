"""A model's inputs: their types, and their fixed and dynamic dimensions."""

import ast
import operator
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrt.errors import InputError
from steadyrt.formats.shapes import Shape, format_shape
from steadyrt.records.columns import Tensors

_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}
_MAX_FORMULA_LENGTH = 200
_BATCH_NAME = re.compile(r".*batch.*|bsz?", re.IGNORECASE)
# Letters that usually mean the batch, and the names that exporters generate.
_GENERIC_NAME = re.compile(r"[nb?]|none|-1|[su]\d+|unk_.*|.*dynamic.*|.*dim_?\d+", re.IGNORECASE)


class TensorSpec(NamedTuple):
    name: str
    dtype: str
    dims: tuple[int | str | None, ...] | None
    """A size, a symbol or None for each axis; None if the rank is unknown."""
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
    import ml_dtypes  # noqa: F401  # Registers bfloat16 and the float8 types with NumPy.

    try:
        return np.dtype(name)
    except TypeError:
        raise InputError(f"steadyrt cannot make inputs of type {name}.") from None


def is_floating(dtype: np.dtype[Any]) -> bool:
    return "float" in dtype.name


def non_finite_in(tensors: Tensors) -> list[str]:
    """Return the names of the tensors that contain NaN or infinity."""
    return [
        name
        for name, values in tensors.items()
        if is_floating(values.dtype) and not np.isfinite(values).all()
    ]


def _formula(dim: str) -> ast.expr | None:
    """Parse a dimension's name that is arithmetic, such as `past_sequence_length + 1`."""
    try:
        tree = ast.parse(dim[:_MAX_FORMULA_LENGTH], mode="eval").body
    except (SyntaxError, ValueError):
        return None
    allowed = (ast.BinOp, ast.Name, ast.Load, ast.Constant, *_OPERATORS)
    is_arithmetic = all(
        isinstance(node, allowed) and isinstance(getattr(node, "value", 0), int)
        for node in ast.walk(tree)
    )
    return tree if is_arithmetic and isinstance(tree, ast.BinOp) else None


def symbols_in(dim: str) -> list[str]:
    """Return the names that a dimension is computed from, or else its own name."""
    tree = _formula(dim)
    names = [node.id for node in ast.walk(tree) if isinstance(node, ast.Name)] if tree else []
    return names or [dim]


def size_of(dim: int | str | None, symbols: Mapping[str, int]) -> int | None:
    """Return the size of a dimension, or None if `symbols` do not determine it."""
    if not isinstance(dim, str):
        return dim
    if dim in symbols:
        return symbols[dim]
    tree = _formula(dim)
    size = _evaluate(tree, symbols) if tree else None
    return size if size is not None and size >= 0 else None


def _evaluate(node: ast.expr, symbols: Mapping[str, int]) -> int | None:
    if isinstance(node, ast.Name):
        return symbols.get(node.id)
    if not isinstance(node, ast.BinOp):
        return int(ast.literal_eval(node))
    left, right = _evaluate(node.left, symbols), _evaluate(node.right, symbols)
    if left is None or right is None or (isinstance(node.op, ast.FloorDiv) and not right):
        return None
    return int(_OPERATORS[type(node.op)](left, right))


def dimension_names(specs: Sequence[TensorSpec]) -> list[str]:
    dims = (dim for spec in specs for dim in spec.dims or () if isinstance(dim, str))
    return list(dict.fromkeys(name for dim in dims for name in symbols_in(dim)))


def batch_axis(spec: TensorSpec, specs: Sequence[TensorSpec]) -> int | None:
    """Return the dynamic axis that is named like a batch, or a first axis with a generic name."""
    dims = spec.dims or ()
    for axis, dim in enumerate(dims):
        if isinstance(dim, str) and _BATCH_NAME.fullmatch(dim):
            return axis
    if not dims or isinstance(first := dims[0], int) or not _GENERIC_NAME.fullmatch(first or "?"):
        return None
    # The only axis of an input is a length, unless other inputs have it as their batch.
    shared = first and any(len(o.dims or ()) > 1 and (o.dims or ())[0] == first for o in specs)
    return 0 if len(dims) > 1 or shared else None
