"""The values of a model's inputs: the user's own, or seeded random ones that are valid."""

import math
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrt.errors import InputError
from steadyrt.formats.files import path_text
from steadyrt.formats.input_sources import (
    Source,
    TensorFileContent,
    list_tensor_files,
    read_tensor_file,
)
from steadyrt.formats.shapes import Shape, format_shape, match_names
from steadyrt.formats.tensor_spec import TensorSpec, is_floating, numpy_dtype
from steadyrt.runner.input_shapes import check_shape

Array = NDArray[Any]
_MAX_BYTES = 16 * 2**30


def read_sources(
    sources: list[Source], specs: list[TensorSpec], shapes: dict[str, Shape]
) -> tuple[dict[str, list[Array]], dict[str, Array], dict[str, str]]:
    """Return, by input: its arrays, or the numbers typed for it; and a label for either."""
    by_name = {spec.name: spec for spec in specs}
    arrays, literals, labels = dict[str, list[Array]](), dict[str, Array](), dict[str, str]()
    for source in sources:
        found: dict[str, Any]
        if source.is_literal:
            label = format_literal(row := np.asarray(source.values))
            literals |= (found := match_names({source.name or "": row}, list(by_name)))
        else:
            label = path_text(source.values) if isinstance(source.values, Path) else "an array"
            arrays |= (found := _read_arrays(source, by_name, shapes))
            if len(set(map(len, found.values()))) > 1:
                raise InputError(f"The files in {label} do not all contain the same inputs.")
        for name in found:
            if name in labels:
                raise InputError(f"--inputs gives {name!r} twice: {labels[name]} and {label}.")
            labels[name] = label
    return arrays, literals, labels


def format_literal(values: Array) -> str:
    """Return numbers in the form that --inputs reads."""
    return ",".join(str(value).lower().removesuffix(".0") for value in values.tolist())


def from_literal(spec: TensorSpec, values: Array, shape: Shape) -> Array:
    """Fill the input with one number, or repeat a row of numbers along the other axes."""
    origin = f"--inputs {spec.name}:{format_literal(values)}"
    check_size(spec, shape)
    if values.size not in (1, math.prod(shape), *shape[-1:]):
        raise InputError(
            f"{origin} has {values.size} numbers, but {spec.name!r} has the shape "
            f"{format_shape(shape)}."
        )
    return _convert(spec, np.resize(values, shape), None, origin)


def random_input(spec: TensorSpec, shape: Shape, seed: int) -> tuple[Array, str]:
    """Return valid values for the input, and a label that says how they were chosen."""
    check_size(spec, shape)
    # Each name has its own stream, so that one input's values do not depend on another's shape.
    rng = np.random.default_rng([seed, zlib.crc32(spec.name.encode())])
    values, label = _choose(spec, shape, rng)
    return np.broadcast_to(values, shape).astype(numpy_dtype(spec.dtype), order="C"), label


def shuffled(values: Array, seed: int) -> Array:
    """Return the values in a random order, which is likely to be valid too."""
    return np.random.default_rng(seed).permutation(values.reshape(-1)).reshape(values.shape)


def check_size(spec: TensorSpec, shape: Shape) -> None:
    if (size := math.prod(shape) * numpy_dtype(spec.dtype).itemsize) > _MAX_BYTES:
        raise InputError(
            f"The input {spec.name!r} would take {size / 2**30:,.0f} GiB at the shape "
            f"{format_shape(shape)}. Check --shapes."
        )


def _choose(spec: TensorSpec, shape: Shape, rng: np.random.Generator) -> tuple[Any, str]:
    name, rows, dtype = spec.name.lower(), spec.table_rows, numpy_dtype(spec.dtype)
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
    # If no table is known, these are the only integers that are safe as indices.
    return rng.integers(0, 2, shape), "random, 0 or 1"


def _read_arrays(
    source: Source, specs: dict[str, TensorSpec], shapes: dict[str, Shape]
) -> dict[str, list[Array]]:
    if isinstance(values := source.values, Path):
        contents = [(str(path), read_tensor_file(path)) for path in list_tensor_files(values)]
    else:
        contents = [("An array", one) for one in (values if isinstance(values, list) else [values])]
    found: dict[str, list[Array]] = {}
    for origin, content in contents:
        for name, value in _assign(source.name, content, origin, list(specs)).items():
            array = _convert(specs[name], value, shapes.get(name), origin)
            found.setdefault(name, []).append(array)
    return found


def _assign(
    name: str | None, content: TensorFileContent, origin: str, inputs: list[str]
) -> dict[str, Array | bytes]:
    """Return one file's values by the input that they are for."""
    if isinstance(content, dict):
        if not content:
            raise InputError(f"{origin} contains no arrays.")
        if name in content:
            content = content[name]
        elif list(content) == ["arr_0"] or (name and len(content) == 1):
            (content,) = content.values()
        elif name:
            raise InputError(f"{origin} has no array {name!r}; it has {', '.join(content)}.")
        else:
            return match_names(content, inputs)
    if name is None:
        stem = Path(origin).stem
        if len(inputs) != 1 and stem not in inputs:
            raise InputError(
                f"The model has {len(inputs)} inputs ({', '.join(inputs)}), and {origin} does not "
                "say which it is for. Pass --inputs NAME:FILE, or an .npz with their names."
            )
        name = stem if stem in inputs else inputs[0]
    return match_names({name: content}, inputs)


def _convert(spec: TensorSpec, value: Array | bytes, shape: Shape | None, origin: str) -> Array:
    """Check the user's values, and return them in the input's type."""
    array = _from_raw(spec, value, shape, origin) if isinstance(value, bytes) else value
    if shape is not None and array.shape != shape:
        raise InputError(
            f"{origin} gives {spec.name!r} the shape {format_shape(array.shape)}, but --shapes "
            f"says {format_shape(shape)}."
        )
    check_shape(spec, array.shape, origin)

    dtype = numpy_dtype(spec.dtype)
    is_numeric = array.dtype.kind in "biu" or is_floating(array.dtype)
    with np.errstate(all="ignore"):
        cast = array.astype(dtype, order="C") if is_numeric else None
    # Rounding to a narrower float is expected; any other change of value is a mistake.
    if cast is None or not (is_floating(dtype) or np.array_equal(cast, array)):
        raise InputError(
            f"{origin} has {array.dtype} values, which {spec.name!r} ({dtype}) cannot store."
        )
    # A GPU does not check an index, and would read whatever lies beyond the table.
    if spec.table_rows and cast.size and cast.max() >= spec.table_rows:
        raise InputError(
            f"{origin} gives {spec.name!r} the value {cast.max()}, but the model looks it up in "
            f"a table of {spec.table_rows} rows. Check the tokenizer."
        )
    return cast


def _from_raw(spec: TensorSpec, data: bytes, shape: Shape | None, origin: str) -> Array:
    dtype = numpy_dtype(spec.dtype)
    dims = shape if shape is not None else spec.dims
    sizes = [dim if isinstance(dim, int) else -1 for dim in dims or ()]
    if sizes.count(-1) > 1 and spec.default_shape:
        sizes = list(spec.default_shape)
    if dims is None or sizes.count(-1) > 1:
        raise InputError(f"{origin} is raw, so it has no shape. Pass --shapes {spec.name}:DIMS.")
    try:
        return np.frombuffer(data, dtype).reshape(sizes)
    except ValueError:
        needed = abs(math.prod(sizes)) * dtype.itemsize
        raise InputError(
            f"{origin} has {len(data):,} bytes, but {spec.name!r} ({format_shape(dims)}, {dtype}) "
            f"takes {'a multiple of ' if -1 in sizes else ''}{needed:,}."
        ) from None
