"""The shape of each input: given, derived from named dimensions, or filled in."""

from steadyrt.errors import InputError
from steadyrt.formats.shapes import Shape, format_shape, is_within, match_names
from steadyrt.formats.tensor_spec import TensorSpec, check_dims, dimension_names, size_of


def match_shapes(
    entries: dict[str, Shape], specs: list[TensorSpec]
) -> tuple[dict[str, Shape], dict[str, int]]:
    """Split --shapes into shapes by input and sizes by dimension. An input's name comes first."""
    inputs, dimensions = [spec.name for spec in specs], dimension_names(specs)
    named = {name: entries[name] for name in dimensions if name in entries and name not in inputs}
    for name, shape in named.items():
        if len(shape) != 1:
            raise InputError(f"{name!r} is a dimension, so it takes one size, as in {name}:128.")
    rest = {name: shape for name, shape in entries.items() if name not in named}
    shapes = match_names(rest, inputs, dimensions)
    for spec in specs:
        if spec.name in shapes:
            check_shape(spec, shapes[spec.name], "--shapes")
    return shapes, {name: size for name, (size,) in named.items()}


def check_shape(spec: TensorSpec, shape: Shape, origin: str) -> None:
    check_dims(spec, shape, origin)
    if spec.bounds:
        low, high = spec.bounds
        if not is_within(shape, low, high):
            raise InputError(
                f"{origin} gives {spec.name!r} the shape {format_shape(shape)}, outside the "
                f"optimisation profile's range of {format_shape(low)} to {format_shape(high)}."
            )


def range_shapes(specs: list[TensorSpec]) -> list[dict[str, Shape]]:
    """Return the smallest, the usual and the largest shapes, if any input has a range."""
    ranges = {
        spec.name: (spec.bounds[0], spec.default_shape, spec.bounds[1])
        for spec in specs
        if spec.bounds and spec.default_shape
    }
    shapes = zip(*ranges.values(), strict=True)
    return [dict(zip(ranges, own, strict=True)) for own in dict.fromkeys(shapes)]


def symbol_sizes(
    specs: list[TensorSpec], known: dict[str, Shape], named: dict[str, int]
) -> dict[str, int]:
    """Return the size of each named dimension, from `named` or from the known input shapes."""
    sizes = dict(named)
    for spec in specs:
        for dim, size in zip(spec.dims or (), known.get(spec.name, ()), strict=False):
            if isinstance(dim, str):
                if (asked := size_of(dim, named)) not in (None, size):
                    raise InputError(
                        f"--shapes makes the dimension {dim!r} {asked}, but it is {size} in the "
                        f"shape of {spec.name!r}, {format_shape(known[spec.name])}."
                    )
                sizes[dim] = size
    return sizes


def complete_shape(spec: TensorSpec, symbols: dict[str, int]) -> tuple[Shape, list[int]]:
    """Return a shape for an input that was given none, and the axes that were filled with 1."""
    if spec.dims is None:
        if spec.default_shape is not None:
            return spec.default_shape, []
        raise InputError(
            f"The model declares no shape for {spec.name!r}. Pass --shapes {spec.name}:DIMS."
        )
    sizes = [size_of(dim, symbols) for dim in spec.dims]
    filled = [axis for axis, size in enumerate(sizes) if size is None]
    default = spec.default_shape or (1,) * len(sizes)
    shape = tuple(default[axis] if size is None else size for axis, size in enumerate(sizes))
    check_shape(spec, shape, "--shapes")
    return shape, [] if spec.default_shape else filled
