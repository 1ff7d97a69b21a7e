"""The samples that queries cycle through: given values, and random ones for the rest."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from steadyrt.errors import InputError
from steadyrt.formats.dimensions import batch_axis, size_of
from steadyrt.formats.input_sources import Source
from steadyrt.formats.shapes import Shape, format_shapes, parse_shapes
from steadyrt.formats.tensor_spec import TensorSpec
from steadyrt.records.build import Input
from steadyrt.records.columns import Tensors
from steadyrt.records.options import Options
from steadyrt.runner.given_inputs import format_literal, from_literal, read_literals, read_sources
from steadyrt.runner.input_shapes import complete_shape, match_shapes, symbol_sizes
from steadyrt.runner.random_inputs import random_input, shuffled
from steadyrt.stats.differences import whole_digest


def make_samples(
    specs: list[TensorSpec], sources: list[Source], options: Options, count: int = 1
) -> tuple[list[Tensors], list[Input]]:
    """There are `count` samples if no files or arrays are given."""
    asked = match_shapes(parse_shapes(options.shapes), specs)
    given = read_sources(sources, specs, asked.shapes)
    literals = read_literals(sources, specs, given)
    counts = {name: len(found.arrays) for name, found in given.items()}
    if len(set(counts.values()) - {1}) > 1:
        listed = ", ".join(f"{count} for {name!r}" for name, count in counts.items())
        raise InputError(f"The inputs have different numbers of files: {listed}.")

    defaults = {spec.name: spec.default_shape for spec in specs if spec.default_shape}
    how = {name: found.source for name, found in given.items()}
    how |= {name: format_literal(values) for name, values in literals.items()}
    filled: dict[str, list[int]] = {}
    samples = []
    for index in range(max(counts.values(), default=count)):
        sample = {name: found.arrays[index % counts[name]] for name, found in given.items()}
        known = asked.shapes | {name: array.shape for name, array in sample.items()}
        symbols = symbol_sizes(specs, defaults, {}) | symbol_sizes(specs, known, asked.sizes)
        open_specs = [
            _sized(s, literals.get(s.name), symbols) for s in specs if s.name not in known
        ]
        for spec in open_specs:
            known[spec.name], filled[spec.name] = complete_shape(spec, symbols)
        for spec in (spec for spec in specs if spec.name not in given):
            name, seed = spec.name, options.seed + index
            if name in literals:
                sample[name] = from_literal(spec, literals[name], known[name])
                continue
            sample[name], how[name] = random_input(spec, known[name], seed)
            if index and not given and spec.example is not None:
                sample[name] = shuffled(sample[name], seed)
        samples.append({spec.name: sample[spec.name] for spec in specs})

    inputs = []
    for spec in specs:
        axes, batch = filled.get(spec.name, []), batch_axis(spec, specs)
        has_values = spec.name in given or spec.name in literals or spec.default_values
        shapes = _distinct_shapes(samples, spec.name)
        inputs.append(
            Input(
                name=spec.name,
                dtype=spec.dtype,
                shapes=shapes,
                samples=len(samples),
                source=how[spec.name],
                filled_axes=axes,
                batch_axis=batch if batch in axes else None,
                guessed_values=spec.use in ("size", "work") and not has_values,
                shape_of_sample=_places(samples, spec.name, shapes),
                values_sha256=_digest(given[spec.name].arrays) if spec.name in given else None,
            )
        )
    return samples, inputs


def _digest(arrays: Iterable[NDArray[Any]]) -> str:
    """In any order of the samples."""
    return hashlib.sha256(repr(sorted(map(whole_digest, arrays))).encode()).hexdigest()[:16]


def _sized(spec: TensorSpec, row: NDArray[Any] | None, symbols: dict[str, int]) -> TensorSpec:
    """A row of numbers gives an open last dimension its length, which is added to `symbols`."""
    if row is None:
        return spec
    if spec.dims is None:
        shape: Shape = row.shape if row.size > 1 else spec.default_shape or ()
        return spec._replace(dims=shape)
    if row.size == 1 or not spec.dims or size_of(last := spec.dims[-1], symbols) is not None:
        return spec
    if isinstance(last, str):
        symbols[last] = row.size
    return spec._replace(dims=(*spec.dims[:-1], row.size))


def _distinct_shapes(samples: list[Tensors], name: str) -> list[list[int]]:
    return [list(shape) for shape in sorted({sample[name].shape for sample in samples})]


def _places(samples: list[Tensors], name: str, shapes: list[list[int]]) -> list[int]:
    places = {tuple(shape): place for place, shape in enumerate(shapes)}
    return [places[sample[name].shape] for sample in samples] if len(shapes) > 1 else []


def samples_at(
    shape_sets: list[str], specs: list[TensorSpec], sources: list[Source], options: Options
) -> tuple[list[Tensors], list[Input]]:
    """A sample for each set of shapes: those given, or else an optimisation profile's three."""
    if not (shape_sets or options.shapes or sources):
        shape_sets = _profile_shapes(specs)
    made = [
        make_samples(specs, sources, structs.replace(options, shapes=shapes))
        for shapes in shape_sets or [options.shapes or ""]
    ]
    distinct: dict[object, Tensors] = {}
    for sample in (sample for samples, _ in made for sample in samples):
        distinct.setdefault(tuple(array.shape for array in sample.values()), sample)
    samples = list(distinct.values())
    inputs = []
    for by_set in zip(*(described for _, described in made), strict=True):
        worst = max(by_set, key=lambda one: (len(one.guessed_axes), len(one.filled_axes)))
        shapes = _distinct_shapes(samples, worst.name)
        places = _places(samples, worst.name, shapes)
        inputs.append(
            structs.replace(worst, shapes=shapes, samples=len(samples), shape_of_sample=places)
        )
    return samples, inputs


def with_trtexec_values(
    specs: list[TensorSpec], sources: list[Source], options: Options
) -> tuple[list[Source], Options]:
    """For an input that holds sizes, trtexec's --shapes gives the values and not the shape."""
    entries = parse_shapes(options.shapes)
    sizes = [
        Source(spec.name, np.array(entries.pop(spec.name)), is_literal=True)
        for spec in specs
        if entries.get(spec.name) and _holds_sizes(spec, entries[spec.name])
    ]
    if not sizes:
        return sources, options
    return sources + sizes, structs.replace(options, shapes=format_shapes(entries))


def _holds_sizes(spec: TensorSpec, values: Shape) -> bool:
    fits = spec.dims == (len(values),) or (spec.dims == () and len(values) == 1)
    return fits and spec.use in ("size", "work")


def _profile_shapes(specs: list[TensorSpec]) -> list[str]:
    ranges = {
        spec.name: (spec.bounds[0], spec.default_shape, spec.bounds[1])
        for spec in specs
        if spec.bounds and spec.default_shape
    }
    return [
        format_shapes({name: shapes[at] for name, shapes in ranges.items()})
        for at in range(3 if ranges else 0)
    ]
