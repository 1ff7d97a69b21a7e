"""A lock's generated samples. They verify a range of shapes, or replace the user's data."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec import structs

from steadyrt.errors import InputError
from steadyrt.formats.input_sources import Source
from steadyrt.formats.shapes import Shape
from steadyrt.formats.tensor_spec import TensorSpec
from steadyrt.records.build import Input
from steadyrt.records.columns import Tensors
from steadyrt.records.lock import Entry, Expected
from steadyrt.records.options import Options
from steadyrt.runner.input_shapes import range_shapes
from steadyrt.runner.samples import make_samples
from steadyrt.stats.differences import digests


class Generated(NamedTuple):
    in_range: list[Tensors]
    """At the smallest, the usual and the largest shapes."""
    probe: Tensors | None
    """At the first sample's shapes, if that has the user's values. Typed sizes are kept."""

    def known_to(self, entry: Entry) -> "Generated":
        """Return those whose outputs the entry has. A probe that failed then is not run again."""
        known = [query.inputs for query in entry.in_range]
        has_probe = self.probe and entry.probe and digests(self.probe) == entry.probe.inputs
        in_range = [sample for sample in self.in_range if digests(sample) in known]
        return Generated(in_range, self.probe if has_probe else None)


NONE_GENERATED = Generated([], None)


class SampleGenerator:
    def __init__(
        self, specs: list[TensorSpec], sources: list[Source], options: Options, has_own_inputs: bool
    ) -> None:
        # A typed size is needed to run the model at all. Any other value may be private.
        sizes = {spec.name for spec in specs if spec.use in ("size", "work")}
        self._specs = specs
        self._literals = [one for one in sources if one.is_literal and one.name in sizes]
        self._options = structs.replace(options, shapes=None, batch=None)
        self._has_sources = bool(sources) or has_own_inputs
        self.has_users_values = len(self._literals) < len(sources)

    def _at(self, shapes: Mapping[str, Shape]) -> tuple[Tensors, list[Input]]:
        specs = [spec._replace(dims=shapes[spec.name], default_shape=None) for spec in self._specs]
        (sample,), inputs = make_samples(specs, self._literals, self._options)
        return sample, inputs

    def like(self, queries: Iterable[Expected]) -> tuple[list[Tensors], list[Input]]:
        """Return a sample with the shapes of each query, and a description of the first."""
        shapes = [tuple(query.shapes().items()) for query in queries]
        made = {own: self._at(dict(own)) for own in set(shapes)}
        return [made[own][0] for own in shapes], made[shapes[0]][1]

    def beside(self, first: Tensors) -> Generated:
        """Return the samples to run besides the timed ones, of which `first` is the first."""
        own = {name: values.shape for name, values in first.items()}
        if not (self._has_sources or any(spec.bounds for spec in self._specs)):
            return NONE_GENERATED
        try:
            probe, inputs = self._at(own)
        except InputError:  # A typed size does not fit the batch.
            return NONE_GENERATED
        # A made-up length or size may not fit the other inputs.
        if any(one.guessed_values for one in inputs):
            return NONE_GENERATED
        is_tied_to_values = self._literals or any(spec.default_values for spec in self._specs)
        in_range = [] if is_tied_to_values else range_shapes(self._specs)
        samples = [self._at(own | shapes)[0] for shapes in in_range]
        return Generated(samples, probe if self._has_sources else None)
