"""The smallest, usual and largest shapes that a model is built for."""

import math
from typing import NamedTuple

import numpy as np

from steadyrt.errors import InputError
from steadyrt.formats.shapes import Shape, complete_range, format_shape, match_names, parse_shapes
from steadyrt.formats.tensor_spec import TensorSpec, check_dims
from steadyrt.records.options import Options


class ShapeRange(NamedTuple):
    min: Shape
    opt: Shape
    max: Shape


class AxisRange(NamedTuple):
    axis: int
    low: int
    usual: int
    high: int


def dynamic_axes(ranges: dict[str, ShapeRange]) -> dict[AxisRange, list[tuple[str, int]]]:
    """Return the inputs' axes that vary. Those with one position and range vary together."""
    found: dict[AxisRange, list[tuple[str, int]]] = {}
    for name, shapes in ranges.items():
        for axis, (low, usual, high) in enumerate(zip(*shapes, strict=True)):
            if low < high:
                found.setdefault(AxisRange(axis, low, usual, high), []).append((name, axis))
    return found


def given_ranges(options: Options, specs: list[TensorSpec]) -> dict[str, ShapeRange]:
    """Return --min-shapes, --opt-shapes and --max-shapes by input, completed as in trtexec."""
    names = [spec.name for spec in specs]
    texts = options.min_shapes, options.opt_shapes, options.max_shapes
    low, best, high = complete_range(*(match_names(parse_shapes(text), names) for text in texts))
    ranges = {}
    for name in best:
        found = ShapeRange(low[name], best[name], high[name])
        same_rank = len(found.min) == len(found.opt) == len(found.max)
        if not same_rank or any(not a <= b <= c for a, b, c in zip(*found, strict=True)):
            raise InputError(
                f"The shapes of {name!r} must satisfy min <= opt <= max on every axis, but are "
                f"{', '.join(map(format_shape, found))}."
            )
        ranges[name] = found
    return ranges


def with_ranges(specs: list[TensorSpec], ranges: dict[str, ShapeRange]) -> list[TensorSpec]:
    return [_with_range(s, ranges[s.name]) if s.name in ranges else s for s in specs]


def _with_range(spec: TensorSpec, given: ShapeRange) -> TensorSpec:
    """Apply a range to an input. For a shape tensor, it is a range of values, as in trtexec."""
    fixed = tuple(size for size in spec.dims or () if isinstance(size, int))
    is_shape_tensor = fixed == spec.dims and len(fixed) <= 1 and spec.use in ("size", "work")
    if not is_shape_tensor:
        for shape in given:
            check_dims(spec, shape, "The optimisation profile")
        return spec._replace(default_shape=given.opt, bounds=(given.min, given.max))
    if len(given.opt) != (count := math.prod(fixed)):
        raise InputError(
            f"The input {spec.name!r} contains {count} sizes, so the optimisation profile gives "
            f"its values, not its shape. {format_shape(given.opt)} has {len(given.opt)}."
        )
    return spec._replace(default_values=given.opt, default_shape=fixed)


def range_of(shapes: list[Shape]) -> ShapeRange:
    ordered = np.sort(np.array(shapes, dtype=np.int64), axis=0)
    return ShapeRange(*(tuple(ordered[row].tolist()) for row in (0, len(shapes) // 2, -1)))
