"""Makes the samples that queries cycle through, and refuses to guess the amount of work."""

import hashlib
import math
import re
import shlex
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from msgspec import structs

from steadyrt.errors import InputError
from steadyrt.formats.input_sources import Source
from steadyrt.formats.shapes import format_shape, format_shapes, parse_shapes
from steadyrt.formats.tensor_spec import TensorSpec, batch_axis, size_of, symbols_in
from steadyrt.records.build import Input
from steadyrt.records.columns import Tensors
from steadyrt.records.options import Options
from steadyrt.runner.batching import batch_axes, batch_size, rebatched
from steadyrt.runner.input_shapes import complete_shape, match_shapes, range_shapes, symbol_sizes
from steadyrt.runner.input_values import Array, from_literal, random_input, read_sources, shuffled
from steadyrt.stats.differences import whole_digest

# These are only shown to the user, as examples.
_EXAMPLE_SIZE, _EXAMPLE_SIDE, _EXAMPLE_CHANNELS = 128, 224, 3
# A larger batch repeats its items.
_RANDOM_ITEMS = 256
# A decoder's first step has an empty cache.
_MAY_BE_EMPTY = re.compile(r"past|cache|kv", re.IGNORECASE)


def make_samples(
    specs: list[TensorSpec], sources: list[Source], options: Options, count: int = 1
) -> tuple[list[Tensors], list[Input]]:
    """Return the samples and their description. Without given arrays, there are `count`."""
    shapes, sizes = match_shapes(parse_shapes(options.shapes), specs)
    given, literals, labels = read_sources(sources, specs, shapes)
    counts = {name: len(arrays) for name, arrays in given.items()}
    if len(set(counts.values()) - {1}) > 1:
        listed = ", ".join(f"{count} for {name!r}" for name, count in counts.items())
        raise InputError(f"The inputs have different numbers of files: {listed}.")

    defaults = {spec.name: spec.default_shape for spec in specs if spec.default_shape}
    filled: dict[str, list[int]] = {}

    def make_sample(index: int) -> Tensors:
        sample = {name: arrays[index % len(arrays)] for name, arrays in given.items()}
        known = shapes | {name: array.shape for name, array in sample.items()}
        symbols = symbol_sizes(specs, defaults, {}) | symbol_sizes(specs, known, sizes)
        unknown = [_sized(s, literals.get(s.name), symbols) for s in specs if s.name not in known]
        for spec in unknown:
            known[spec.name], filled[spec.name] = complete_shape(spec, symbols)
        for spec in specs:
            name, seed = spec.name, options.seed + index
            if name in literals:
                sample[name] = from_literal(spec, literals[name], known[name])
            elif name not in given:
                sample[name], labels[name] = random_input(spec, known[name], seed)
                if index and not given and spec.example is not None:
                    sample[name] = shuffled(sample[name], seed)
        return {spec.name: sample[spec.name] for spec in specs}

    samples = list(map(make_sample, range(max(counts.values(), default=count))))
    if options.batch:
        axes = batch_axes(specs, samples[0])
        if given or any(spec.example is not None for spec in specs):
            samples = rebatched(specs, samples, options.batch)
        else:
            samples = [_random_batch(specs, make_sample, n, options.batch) for n in range(count)]
        filled = {n: [axis for axis in own if axis != axes.get(n)] for n, own in filled.items()}

    inputs = []
    for spec in specs:
        guessed, batch = filled.get(spec.name, []), batch_axis(spec, specs)
        has_values = spec.name in given or spec.name in literals or spec.default_values
        inputs.append(
            Input(
                name=spec.name,
                dtype=spec.dtype,
                source=labels[spec.name],
                filled_axes=guessed,
                batch_axis=batch if batch in guessed else None,
                guessed_values=spec.use in ("size", "work") and not has_values,
                values_sha256=_digest(given[spec.name]) if spec.name in given else None,
                **_shape_fields(samples, spec.name),
            )
        )
    return samples, inputs


def _random_batch(
    specs: list[TensorSpec], make_sample: Callable[[int], Tensors], number: int, size: int
) -> Tensors:
    """Return a batch of random items. A smaller batch has the first items of a larger one."""
    first = make_sample(start := number * _RANDOM_ITEMS)
    axes, count = (
        batch_axes(specs, first),
        min(size, _RANDOM_ITEMS) / (batch_size(specs, [first]) or 1),
    )
    others = map(make_sample, range(start + 1, start + math.ceil(count)))
    return rebatched(specs, [first, *(first | {n: one[n] for n in axes} for one in others)], size)[
        0
    ]


def _digest(arrays: list[Array]) -> str:
    """Return a digest that does not depend on the order of the arrays."""
    return hashlib.sha256(repr(sorted(map(whole_digest, arrays))).encode()).hexdigest()[:16]


def _sized(spec: TensorSpec, row: Array | None, symbols: dict[str, int]) -> TensorSpec:
    """Give a dynamic last dimension the length of the typed row, and add that to `symbols`."""
    if row is None:
        return spec
    if spec.dims is None:
        return spec._replace(dims=row.shape if row.size > 1 else spec.default_shape or ())
    if row.size == 1 or not spec.dims or size_of(last := spec.dims[-1], symbols) is not None:
        return spec
    if isinstance(last, str):
        symbols[last] = row.size
    return spec._replace(dims=(*spec.dims[:-1], row.size))


def _shape_fields(samples: list[Tensors], name: str) -> dict[str, Any]:
    """Return the fields of an `Input` that describe its shapes in these samples."""
    shapes = [sample[name].shape for sample in samples]
    index_of = {shape: index for index, shape in enumerate(sorted(set(shapes)))}
    indices = [index_of[shape] for shape in shapes] if len(index_of) > 1 else []
    return {"shapes": list(map(list, index_of)), "samples": len(shapes), "shape_of_sample": indices}


def samples_at(
    shape_sets: Sequence[str], specs: list[TensorSpec], sources: list[Source], options: Options
) -> tuple[list[Tensors], list[Input]]:
    """Return a sample for each set of shapes, or else for an engine's min, opt and max shapes."""
    if not (shape_sets or options.shapes or sources):
        shape_sets = list(map(format_shapes, range_shapes(specs)))
    made = [
        make_samples(specs, sources, structs.replace(options, shapes=shapes))
        for shapes in shape_sets or [options.shapes or ""]
    ]
    distinct: dict[object, Tensors] = {}
    for sample in (sample for samples, _ in made for sample in samples):
        distinct.setdefault(tuple(array.shape for array in sample.values()), sample)
    samples, inputs = list(distinct.values()), []
    for by_set in zip(*(described for _, described in made), strict=True):
        worst = max(by_set, key=lambda one: (len(one.guessed_axes), len(one.filled_axes)))
        inputs.append(structs.replace(worst, **_shape_fields(samples, worst.name)))
    return samples, inputs


def with_trtexec_values(
    specs: list[TensorSpec], sources: list[Source], options: Options
) -> tuple[list[Source], Options]:
    """Take a shape tensor's values from --shapes, as trtexec does."""
    entries, sizes = parse_shapes(options.shapes), []
    for spec in specs:
        count = len(entries.get(spec.name, ()))
        fits = spec.dims == (count,) or (spec.dims == () and count == 1)
        if count and fits and spec.use in ("size", "work"):
            sizes.append(Source(spec.name, np.array(entries.pop(spec.name)), is_literal=True))
    if not sizes:
        return sources, options
    return sources + sizes, structs.replace(options, shapes=format_shapes(entries))


def refuse_empty(specs: list[TensorSpec], inputs: Sequence[Input]) -> None:
    """Refuse a size of 0 for a dynamic dimension, unless that is the length of a cache."""
    for spec, one in zip(specs, inputs, strict=True):
        for shape in one.shapes:
            dims = spec.dims or [None] * len(shape)
            if any(
                axis == batch_axis(spec, specs) or not _MAY_BE_EMPTY.search(f"{spec.name} {dim}")
                for axis, dim in enumerate(dims)
                if shape[axis] == 0 and dim != 0
            ):
                raise InputError(
                    f"--shapes makes {spec.name!r} empty ({format_shape(shape)}), which leaves "
                    "no work to time. Give sizes of 1 or more, or an empty array with --inputs."
                )


def refuse_guesses(
    specs: list[TensorSpec], inputs: Sequence[Input], shapes_flag: str, trtexec_shapes: str | None
) -> None:
    """Refuse guessed shapes and values, with an error that ends in the flags to add."""
    by_name = {spec.name: spec for spec in specs}
    sizes, shapes = dict[str, int](), dict[str, str]()
    for one in (one for one in inputs if one.guessed_axes):
        dims = by_name[one.name].dims or ()
        dynamic = [dims[axis] for axis in one.guessed_axes]
        names = [name for dim in dynamic if isinstance(dim, str) for name in symbols_in(dim)]
        can_be_typed = (re.fullmatch(r"[^\W\d][\w.]*", n) and n not in by_name for n in names)
        if None not in dynamic and all(can_be_typed):
            sizes |= {name: _example_size(name) for name in names}
        else:
            shapes[one.name] = format_shape(_example_shape(one))
    values = {one.name: _example_values(one, inputs) for one in inputs if one.guessed_values}
    causes = []
    if sizes or shapes:
        named = [*sizes, *(f"{name} ({format_shape(by_name[name].dims or ())})" for name in shapes)]
        causes.append(f"the dynamic dimensions of the inputs: {', '.join(named)}")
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
        # trtexec takes --shapes only once, so the new flag repeats the user's shapes.
        all_shapes = ",".join(filter(None, [trtexec_shapes, *entries]))
        words = [f"--shapes={all_shapes}"] if entries else []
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


def _entry(name: str, value: object) -> str:
    return f"'{name}':{value}" if re.search("[:,]", name) else f"{name}:{value}"


def _example_size(dimension: str) -> int:
    if re.search("height|width|^[hw]$", dimension, re.IGNORECASE):
        return _EXAMPLE_SIDE
    return _EXAMPLE_CHANNELS if "channel" in dimension.lower() else _EXAMPLE_SIZE


def _example_shape(one: Input) -> list[int]:
    shape = one.shapes[0]
    example = _EXAMPLE_SIDE if len(shape) == 4 else _EXAMPLE_SIZE
    return [example if axis in one.guessed_axes else size for axis, size in enumerate(shape)]


def _example_values(one: Input, inputs: Sequence[Input]) -> str:
    shape = one.shapes[0]
    count = shape[-1] if shape and one.batch_axis != len(shape) - 1 else 1
    if one.dtype == "bool":
        return "true"
    if "len" in one.name.lower():
        largest = max((_example_shape(other) for other in inputs), key=math.prod)
        return str(max(largest, default=1))
    is_size = "int" in one.dtype or re.search("size|shape", one.name, re.IGNORECASE)
    return ",".join([str(_EXAMPLE_SIZE if is_size else 1)] * (count if count <= 4 else 1))
