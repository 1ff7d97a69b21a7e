"""The shape of each input: given, shared through a symbol, or filled in."""

from steadyrt.errors import InputError
from steadyrt.formats.shapes import Shape, format_shape
from steadyrt.formats.tensor_spec import TensorSpec, check_dims

FILL_SIZE = 1


def check_shape(spec: TensorSpec, shape: Shape, origin: str) -> None:
    check_dims(spec, shape, origin)
    if spec.bounds:
        low, high = spec.bounds
        inside = (a <= size <= b for a, size, b in zip(low, shape, high, strict=True))
        if len(low) != len(shape) or not all(inside):
            raise InputError(
                f"{origin} gives {spec.name!r} the shape {format_shape(shape)}, outside the "
                f"optimisation profile's range of {format_shape(low)} to {format_shape(high)}."
            )


def symbol_sizes(specs: list[TensorSpec], known: dict[str, Shape]) -> dict[str, int]:
    """The size of each named dimension, from the inputs whose shape is known."""
    return {
        dim: size
        for spec in specs
        for dim, size in zip(spec.dims or (), known.get(spec.name, ()), strict=False)
        if isinstance(dim, str)
    }


def complete_shape(spec: TensorSpec, symbols: dict[str, int]) -> tuple[Shape, list[int]]:
    """A shape for an input that was given none, and the axes whose size is arbitrary."""
    if spec.default_shape is not None:
        return spec.default_shape, []
    if spec.dims is None:
        raise InputError(
            f"The model declares no shape for {spec.name!r}. Pass --shapes {spec.name}:DIMS."
        )
    sizes = [symbols.get(dim) if isinstance(dim, str) else dim for dim in spec.dims]
    filled = [axis for axis, size in enumerate(sizes) if size is None]
    return tuple(FILL_SIZE if size is None else size for size in sizes), filled
