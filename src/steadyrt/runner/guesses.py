"""Refusing inputs whose made-up shapes or values would decide the time."""

import math
import re
import shlex
from collections.abc import Sequence

from steadyrt.errors import InputError
from steadyrt.formats.dimensions import symbols_in
from steadyrt.formats.shapes import format_shape
from steadyrt.formats.tensor_spec import TensorSpec
from steadyrt.records.build import Input
from steadyrt.runner.input_shapes import is_empty_by_mistake

# These are only shown to the user, as examples.
_EXAMPLE_SIZE, _EXAMPLE_SIDE, _EXAMPLE_CHANNELS = 128, 224, 3


def refuse_empty(specs: list[TensorSpec], inputs: Sequence[Input]) -> None:
    for spec, made in zip(specs, inputs, strict=True):
        for shape in map(tuple, made.shapes):
            if is_empty_by_mistake(spec, shape, specs):
                raise InputError(
                    f"--shapes makes {spec.name!r} empty ({format_shape(shape)}), which leaves "
                    "no work to time. Give sizes of 1 or more, or an empty array with --inputs."
                )


def refuse_guesses(
    specs: list[TensorSpec],
    inputs: Sequence[Input],
    shapes_flag: str,
    trtexec_shapes: str | None,
) -> None:
    """The error ends with flags to copy. trtexec takes --shapes once, so its flag has them all."""
    by_name = {spec.name: spec for spec in specs}
    sizes, shapes = dict[str, int](), dict[str, str]()
    for made in (made for made in inputs if made.guessed_axes):
        dims = by_name[made.name].dims or ()
        open_dims = [dims[axis] for axis in made.guessed_axes]
        names = [name for dim in open_dims if isinstance(dim, str) for name in symbols_in(dim)]
        if None not in open_dims and all(_can_be_typed(name, by_name) for name in names):
            sizes |= {name: _example_size(name) for name in names}
        else:
            shapes[made.name] = format_shape(_example_shape(made))
    values = {made.name: _example_values(made, inputs) for made in inputs if made.guessed_values}
    causes = []
    if sizes or shapes:
        named = [*sizes, *(f"{name} ({format_shape(by_name[name].dims or ())})" for name in shapes)]
        causes.append(f"the open dimensions of the inputs: {', '.join(named)}")
    if values:
        causes.append(f"the values of these inputs: {', '.join(values)}")
    if not causes:
        return

    entries = [_entry(name, size) for name, size in (sizes | shapes).items()]
    literals = [_entry(name, value) for name, value in values.items()]
    if trtexec_shapes is None:
        words = [shapes_flag, ",".join(entries)] if entries else []
        words += [word for literal in literals for word in ("--inputs", literal)]
    else:
        words = (
            [f"--shapes={','.join(filter(None, [trtexec_shapes, *entries]))}"] if entries else []
        )
        words += [f"--loadInputs={','.join(literals)}"] if literals else []
    how = "Add this"
    if shapes_flag == "--at":
        how = "Give each --at all of the sizes, as here"
    elif trtexec_shapes and entries:
        how = "Use this in place of your --shapes"
    raise InputError(
        f"The amount of work depends on {'; and on '.join(causes)}. steadyrt does not guess "
        f"them. {how}, with your application's numbers: {shlex.join(words)}"
    )


def _can_be_typed(dimension: str, inputs: dict[str, TensorSpec]) -> bool:
    return dimension not in inputs and bool(re.fullmatch(r"[^\W\d][\w.]*", dimension))


def _entry(name: str, value: object) -> str:
    return f"'{name}':{value}" if re.search("[:,]", name) else f"{name}:{value}"


def _example_size(dimension: str) -> int:
    if re.search("height|width|^[hw]$", dimension, re.IGNORECASE):
        return _EXAMPLE_SIDE
    return _EXAMPLE_CHANNELS if "channel" in dimension.lower() else _EXAMPLE_SIZE


def _example_shape(made: Input) -> list[int]:
    shape = made.shapes[0]
    example = _EXAMPLE_SIDE if len(shape) == 4 else _EXAMPLE_SIZE
    return [example if axis in made.guessed_axes else size for axis, size in enumerate(shape)]


def _example_values(made: Input, inputs: Sequence[Input]) -> str:
    shape = made.shapes[0]
    count = shape[-1] if shape and made.batch_axis != len(shape) - 1 else 1
    if made.dtype == "bool":
        return "true"
    if "len" in made.name.lower():
        largest = max((_example_shape(other) for other in inputs), key=math.prod)
        return str(max(largest, default=1))
    is_size = "int" in made.dtype or re.search("size|shape", made.name, re.IGNORECASE)
    return ",".join([str(_EXAMPLE_SIZE if is_size else 1)] * (count if count <= 4 else 1))
