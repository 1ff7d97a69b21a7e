"""The user's own input values, matched to the model's inputs."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrt.errors import InputError
from steadyrt.formats.files import path_text
from steadyrt.formats.input_sources import Source
from steadyrt.formats.shapes import Shape, format_shape, match_names
from steadyrt.formats.tensor_files import Content, list_tensor_files, read_tensor_file
from steadyrt.formats.tensor_spec import TensorSpec, is_floating, numpy_dtype
from steadyrt.records.columns import Tensors
from steadyrt.runner.input_shapes import check_shape
from steadyrt.runner.random_inputs import check_size


class Given(NamedTuple):
    arrays: list[NDArray[Any]]
    source: str


def read_sources(
    sources: list[Source], specs: list[TensorSpec], shapes: dict[str, Shape]
) -> dict[str, Given]:
    by_name = {spec.name: spec for spec in specs}
    given: dict[str, Given] = {}
    for source in (source for source in sources if not source.is_literal):
        found: dict[str, list[NDArray[Any]]] = {}
        label = path_text(source.values) if isinstance(source.values, Path) else "an array"
        contents = _contents(source)
        for origin, content in contents:
            for name, value in _assign(source.name, content, origin, list(by_name)).items():
                array = _conform(by_name[name], value, shapes.get(name), origin)
                found.setdefault(name, []).append(array)
        if len({len(arrays) for arrays in found.values()}) > 1:
            raise InputError(f"The files in {label} do not all hold the same inputs.")
        for name, arrays in found.items():
            if name in given:
                raise InputError(f"Both {given[name].source} and {label} give values for {name!r}.")
            given[name] = Given(arrays, label)
    return given


def read_literals(
    sources: list[Source], specs: list[TensorSpec], given: dict[str, Given]
) -> dict[str, NDArray[Any]]:
    literals: dict[str, NDArray[Any]] = {}
    for source in (source for source in sources if source.is_literal):
        row = {source.name or "": np.asarray(source.values)}
        for name, values in match_names(row, [spec.name for spec in specs]).items():
            if name in given or name in literals:
                raise InputError(f"--inputs gives values for {name!r} twice.")
            literals[name] = values
    return literals


def format_literal(values: NDArray[Any]) -> str:
    """As --inputs reads it."""
    return ",".join(str(value).lower().removesuffix(".0") for value in values.tolist())


def from_literal(spec: TensorSpec, values: NDArray[Any], shape: Shape) -> NDArray[Any]:
    """One number fills the input, and a row of them is repeated along the other axes."""
    origin = f"--inputs {spec.name}:{format_literal(values)}"
    check_size(spec, shape)
    if values.size not in (1, math.prod(shape), *shape[-1:]):
        raise InputError(
            f"{origin} has {values.size} numbers, but {spec.name!r} has the shape "
            f"{format_shape(shape)}."
        )
    return _conform(spec, np.resize(values, shape), None, origin)


def _contents(source: Source) -> list[tuple[str, Content]]:
    if isinstance(source.values, Path):
        return [(str(path), read_tensor_file(path)) for path in list_tensor_files(source.values)]
    arrays = source.values if isinstance(source.values, list) else [source.values]
    return [("An array", array) for array in arrays]


def as_sources(samples: list[Tensors]) -> list[Source]:
    return [Source(name, [sample[name] for sample in samples]) for name in samples[0]]


def _assign(
    name: str | None, content: Content, origin: str, inputs: list[str]
) -> dict[str, NDArray[Any] | bytes]:
    if isinstance(content, dict):
        if not content:
            raise InputError(f"{origin} holds no arrays.")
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


def _conform(
    spec: TensorSpec, value: NDArray[Any] | bytes, shape: Shape | None, origin: str
) -> NDArray[Any]:
    array = _from_raw(spec, value, shape, origin) if isinstance(value, bytes) else value
    if shape is not None and array.shape != shape:
        raise InputError(
            f"{origin} gives {spec.name!r} the shape {format_shape(array.shape)}, but --shapes "
            f"says {format_shape(shape)}."
        )
    check_shape(spec, array.shape, origin)

    dtype = numpy_dtype(spec.dtype)
    if array.dtype.kind in "biu" or is_floating(array.dtype):
        with np.errstate(all="ignore"):
            cast = array.astype(dtype, order="C")
        # Rounding to a narrower float is expected; any other change of value is a mistake.
        if is_floating(dtype) or np.array_equal(cast, array):
            return _in_range(spec, cast, origin)
    raise InputError(f"{origin} holds {array.dtype} values that {spec.name!r}, a {dtype}, cannot.")


def _in_range(spec: TensorSpec, array: NDArray[Any], origin: str) -> NDArray[Any]:
    # A GPU does not check an index, and would read whatever lies beyond the table.
    if spec.table_rows and array.size and array.max() >= spec.table_rows:
        raise InputError(
            f"{origin} gives {spec.name!r} the value {array.max()}, but the model looks it up in "
            f"a table of {spec.table_rows} rows. Check the tokenizer."
        )
    return array


def _from_raw(spec: TensorSpec, data: bytes, shape: Shape | None, origin: str) -> NDArray[Any]:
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
            f"takes {'a multiple of ' * (-1 in sizes)}{needed:,}."
        ) from None
