"""Seeded random values that are valid for an input."""

import math
import re
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrt.errors import InputError
from steadyrt.formats.shapes import Shape, format_shape
from steadyrt.formats.tensor_spec import TensorSpec, is_floating, numpy_dtype

_MAX_BYTES = 16 * 2**30


def random_input(spec: TensorSpec, shape: Shape, seed: int) -> tuple[NDArray[Any], str]:
    """The values, and a few words on how they were chosen."""
    dtype = numpy_dtype(spec.dtype)
    check_size(spec, shape)
    # A stream for each name keeps one input's values apart from the others' shapes.
    rng = np.random.default_rng([seed, zlib.crc32(spec.name.encode())])
    values, how = _choose(spec, shape, dtype, rng)
    return np.broadcast_to(values, shape).astype(dtype, order="C"), how


def check_size(spec: TensorSpec, shape: Shape) -> None:
    if (size := math.prod(shape) * numpy_dtype(spec.dtype).itemsize) > _MAX_BYTES:
        raise InputError(
            f"The input {spec.name!r} would take {size / 2**30:,.0f} GiB at the shape "
            f"{format_shape(shape)}. Check --shapes."
        )


def shuffled(values: NDArray[Any], seed: int) -> NDArray[Any]:
    """Other values that are as likely to be valid."""
    return np.random.default_rng(seed).permutation(values.reshape(-1)).reshape(values.shape)


def _choose(
    spec: TensorSpec, shape: Shape, dtype: np.dtype[Any], rng: np.random.Generator
) -> tuple[Any, str]:
    name, rows = spec.name.lower(), spec.table_rows
    if spec.example is not None and spec.example.shape == shape:
        return spec.example, "the model's example"
    if spec.example is not None and spec.example.size and not is_floating(dtype):
        return np.resize(spec.example, shape), "the model's example, repeated"
    if spec.default_values:
        return np.reshape(spec.default_values, shape), "the profile's opt values"
    if re.search(r"padding_mask|token_type|segment_id", name):
        return 0, "zeros"
    if "mask" in name or spec.use in ("size", "divisor"):
        return 1, "ones"
    if is_floating(dtype):
        return rng.random(shape, np.float32) * 2 - 1, "random, -1 to 1"
    if "position" in name and shape:
        return np.arange(shape[-1]) % (rows or shape[-1] or 1), "0, 1, 2, ..."
    if dtype.kind in "iu" and (rows or dtype.itemsize == 1):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        if rows:
            low, high = 0, min(high, rows - 1)
        return rng.integers(low, high + 1, shape), f"random, {low} to {high}"
    # With no table in sight, these are the only integers that are safe as indices.
    return rng.integers(0, 2, shape), "random, 0 or 1"
