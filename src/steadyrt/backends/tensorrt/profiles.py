"""The optimisation profile: which shapes an engine is built for."""

import math
from typing import Any, NamedTuple

import numpy as np

from steadyrt.backends.tensorrt.network import inputs_of, results_of
from steadyrt.errors import InputError
from steadyrt.formats.shapes import Shape, complete_range, format_shape, match_names, parse_shapes
from steadyrt.formats.tensor_spec import TensorSpec, check_dims
from steadyrt.records.columns import Tensors
from steadyrt.records.options import Options


class Range(NamedTuple):
    min: Shape
    opt: Shape
    max: Shape


def given_ranges(options: Options, specs: list[TensorSpec]) -> dict[str, Range]:
    """The ranges in --min-shapes, --opt-shapes and --max-shapes, completed as trtexec does."""
    names = [spec.name for spec in specs]
    texts = options.min_shapes, options.opt_shapes, options.max_shapes
    low, best, high = complete_range(*(match_names(parse_shapes(text), names) for text in texts))
    ranges = {}
    for name in best:
        found = Range(low[name], best[name], high[name])
        same_rank = len(found.min) == len(found.opt) == len(found.max)
        if not same_rank or any(not a <= b <= c for a, b, c in zip(*found, strict=True)):
            raise InputError(
                f"The shapes of {name!r} must satisfy min <= opt <= max on every axis, but are "
                f"{', '.join(map(format_shape, found))}."
            )
        ranges[name] = found
    return ranges


def with_range(spec: TensorSpec, given: Range) -> TensorSpec:
    """For an input that holds sizes, the range is of its values, as in trtexec."""
    count = _count_of_sizes(spec)
    if count is None:
        for shape in given:
            check_dims(spec, shape, "The optimisation profile")
        return spec._replace(default_shape=given.opt, bounds=(given.min, given.max))
    if len(given.opt) != count:
        raise InputError(
            f"The input {spec.name!r} holds {count} sizes, so the optimisation profile gives its "
            f"values, not its shape. {format_shape(given.opt)} has {len(given.opt)}."
        )
    return spec._replace(default_values=given.opt, default_shape=_fixed_shape(spec))


def _fixed_shape(spec: TensorSpec) -> Shape | None:
    sizes = tuple(size for size in spec.dims or () if isinstance(size, int))
    return sizes if sizes == spec.dims else None


def _count_of_sizes(spec: TensorSpec) -> int | None:
    """How many values a shape tensor has. None for any other input."""
    shape = _fixed_shape(spec)
    if shape is None or len(shape) > 1 or spec.use not in ("size", "work"):
        return None
    return math.prod(shape)


def add_profile(
    builder: Any, config: Any, network: Any, ranges: dict[str, Range], samples: list[Tensors]
) -> None:
    """An input without a given range gets the one that its samples span."""
    profile = builder.create_optimization_profile()
    # An output whose shape depends on the data needs a profile too, even an empty one.
    needed = any(_is_open(tensor) for tensor in results_of(network))
    for tensor in inputs_of(network):
        values = [sample[tensor.name] for sample in samples]
        if tensor.is_shape_tensor:
            span = _span([tuple(value.reshape(-1).tolist()) for value in values])
            profile.set_shape_input(tensor.name, *ranges.get(tensor.name, span))
        elif -1 in tuple(tensor.shape):
            span = ranges.get(tensor.name) or _span([value.shape for value in values])
            profile.set_shape(tensor.name, *span)
        else:
            continue
        needed = True
    if needed and config.add_optimization_profile(profile) < 0:
        raise InputError("TensorRT rejected the shapes. Check them against the model's inputs.")


def _is_open(tensor: Any) -> bool:
    # The bindings cannot iterate over a shape of unknown rank, whose length is -1.
    return tensor.shape.__len__() < 0 or -1 in tuple(tensor.shape)


def _span(shapes: list[Shape]) -> Range:
    ordered = np.sort(np.array(shapes, dtype=np.int64), axis=0)
    return Range(*(tuple(ordered[at].tolist()) for at in (0, len(shapes) // 2, -1)))
