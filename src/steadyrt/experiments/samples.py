"""The samples that queries cycle through: given values, and random ones for the rest."""

from msgspec import structs

from steadyrt.errors import InputError
from steadyrt.experiments.given_inputs import Source, read_sources
from steadyrt.experiments.input_shapes import check_shape, complete_shape, symbol_sizes
from steadyrt.experiments.random_inputs import random_input, shuffled
from steadyrt.formats.shapes import format_shapes, match_names, parse_shapes
from steadyrt.formats.tensor_spec import TensorSpec
from steadyrt.records.build import Input
from steadyrt.records.columns import Tensors
from steadyrt.records.options import Options


def make_samples(
    specs: list[TensorSpec], sources: list[Source], options: Options, count: int = 1
) -> tuple[list[Tensors], list[Input]]:
    """There are `count` samples if no values are given."""
    shapes = match_names(parse_shapes(options.shapes), [spec.name for spec in specs])
    for spec in specs:
        if spec.name in shapes:
            check_shape(spec, shapes[spec.name], "--shapes")
    given = read_sources(sources, specs, shapes)
    counts = {name: len(found.arrays) for name, found in given.items()}
    if len(set(counts.values()) - {1}) > 1:
        listed = ", ".join(f"{count} for {name!r}" for name, count in counts.items())
        raise InputError(f"The inputs have different numbers of files: {listed}.")

    defaults = {spec.name: spec.default_shape for spec in specs if spec.default_shape}
    how = {name: found.source for name, found in given.items()}
    filled: dict[str, list[int]] = {}
    samples = []
    for index in range(max(counts.values(), default=count)):
        sample = {name: found.arrays[index % counts[name]] for name, found in given.items()}
        known = shapes | {name: array.shape for name, array in sample.items()}
        symbols = symbol_sizes(specs, defaults) | symbol_sizes(specs, known)
        for spec in (spec for spec in specs if spec.name not in given):
            if (shape := known.get(spec.name)) is None:
                shape, filled[spec.name] = complete_shape(spec, symbols)
            sample[spec.name], how[spec.name] = random_input(spec, shape, options.seed + index)
            if index and not given and spec.example is not None:
                sample[spec.name] = shuffled(sample[spec.name], options.seed + index)
        samples.append({spec.name: sample[spec.name] for spec in specs})

    return samples, [
        Input(
            name=spec.name,
            dtype=spec.dtype,
            shapes=[list(shape) for shape in sorted({s[spec.name].shape for s in samples})],
            samples=len(samples),
            source=how[spec.name],
            filled_axes=filled.get(spec.name, []),
        )
        for spec in specs
    ]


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
    return samples, [
        structs.replace(
            given,
            shapes=[list(shape) for shape in sorted({s[given.name].shape for s in samples})],
            samples=len(samples),
        )
        for given in made[0][1]
    ]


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
