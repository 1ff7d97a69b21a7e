"""Batches that hold the same request at another place, among other rows, or with fewer."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from steadyrt.errors import InputError
from steadyrt.formats.tensor_spec import TensorSpec, is_floating
from steadyrt.records.columns import Tensors
from steadyrt.records.determinism import LevelName
from steadyrt.runner.random_inputs import shuffled
from steadyrt.stats.rows import Rows

_NAMED = re.compile(r".*batch.*|n|b|bs", re.IGNORECASE)
_MADE_UP_SIZE = 4


class NoBatch(Exception):
    """Says why."""


class Pair(NamedTuple):
    """`rows` of a base batch should come out as `other_rows` of `other` do."""

    level: LevelName
    other: Tensors
    rows: Rows
    other_rows: Rows


class Batching(NamedTuple):
    axes: dict[str, int]
    low: int
    high: float
    """The sizes that the model takes."""
    assumed: bool

    @property
    def axis(self) -> int:
        return next(iter(self.axes.values()))

    def size(self, sample: Tensors) -> int:
        return int(sample[next(iter(self.axes))].shape[self.axis])

    def base(self, sample: Tensors) -> Tensors:
        """The sample itself, or a batch round it if it is a single request."""
        if self.size(sample) > 1:
            return sample
        # A size that no other axis has cannot be mistaken for one.
        taken = {length for values in sample.values() for length in values.shape}
        size = next(n for n in range(_MADE_UP_SIZE, 1000) if n not in taken)
        return self.resized(sample, int(min(size, self.high)))

    def resized(self, sample: Tensors, size: int) -> Tensors:
        own = self.size(sample)
        repeated = self.taken(sample, [place % own for place in range(size)])
        return self._among_strangers(repeated, range(min(own, size)), 0)

    def other_sizes(self, size: int, asked: Sequence[int]) -> list[int]:
        smaller = {max(self.low, 1), max(self.low, size // 2)} - {size}
        usual = smaller or {int(min(self.high, 2 * size))}
        return sorted((set(asked) or usual) - {size})

    def next_size(self, size: int) -> int | None:
        return next((n for n in (size - 1, size + 1) if max(self.low, 1) <= n <= self.high), None)

    def moves(self, base: Tensors, number: int) -> Iterator[Pair]:
        """`number` is the sample's, and decides which rows are followed."""
        size = self.size(base)
        for place in {number % size, (-1 - number) % size}:
            row = Rows([place], size)
            yield Pair("batch_neighbours", self._among_strangers(base, [place], place), row, row)
        for shift in {1, size // 2}:
            order = np.roll(range(size), shift).tolist()
            everyone = Rows(range(size), size)
            yield Pair("batch_position", self.taken(base, order), Rows(order, size), everyone)
        # A request that lands elsewhere in a server's batch has other company too.
        last = self._among_strangers(self.taken(base, [0] * size), [size - 1], size)
        yield Pair("batch_position", last, Rows([0], size), Rows([size - 1], size))

    def resizes(self, base: Tensors, asked: Sequence[int]) -> Iterator[Pair]:
        size = self.size(base)
        for other in self.other_sizes(size, asked):
            shared = range(min(size, other))
            rows = Rows(shared, size), Rows(shared, other)
            yield Pair("batch_size", self.resized(base, other), *rows)

    def taken(self, sample: Tensors, places: Sequence[int]) -> Tensors:
        return sample | {n: sample[n].take(places, axis) for n, axis in self.axes.items()}

    def _among_strangers(self, sample: Tensors, kept: Sequence[int], seed: int) -> Tensors:
        """The other rows get values of another range, which a shared scale would pass on."""
        changed = {}
        for name, axis in self.axes.items():
            values = shuffled(sample[name], seed)
            if is_floating(values.dtype):
                with np.errstate(over="ignore"):
                    wider = (values * (2.0 if seed % 2 else 1.5)).astype(values.dtype)
                values = np.where(np.isfinite(wider), wider, values)
            np.moveaxis(values, axis, 0)[kept] = np.moveaxis(sample[name], axis, 0)[kept]
            changed[name] = values
        return sample | changed


def find_batching(specs: list[TensorSpec], sample: Tensors, axis: int | None) -> Batching:
    """By the name of a dimension if the model has one, and else along the first axis."""
    named = {} if axis is not None else _by_name(specs)
    axes = named or _by_place(specs, sample, axis or 0)
    if not axes and axis is not None:
        raise InputError(f"No input has an axis {axis} for --batch-axis.")
    sizes = {sample[name].shape[at] for name, at in axes.items()}
    if len(sizes) != 1 or 0 in sizes:
        raise NoBatch("the inputs share no batch axis")
    low, high, (size,) = 1, math.inf, sizes
    for spec in (spec for spec in specs if spec.name in axes):
        at = axes[spec.name]
        if spec.dims is not None and not _is_open(spec, at):
            low = high = size
        elif spec.bounds:
            low, high = max(low, spec.bounds[0][at]), min(high, spec.bounds[1][at])
    if high < 2:
        raise NoBatch("the batch is fixed at 1")
    return Batching(axes, low, high, assumed=not named and axis is None)


def _by_place(specs: list[TensorSpec], sample: Tensors, axis: int) -> dict[str, int]:
    """A plain vector joins in if its length is open, or is the batch's, as that of lengths is."""
    axes = {spec.name: axis for spec in specs if sample[spec.name].ndim > max(axis, 1)}
    sizes = {sample[name].shape[axis] for name in axes} - {1}
    vectors = (spec for spec in specs if sample[spec.name].ndim == 1)
    return axes | {
        spec.name: 0
        for spec in vectors
        if len(sample[spec.name]) in sizes or (not axis and _is_open(spec, 0) and not spec.use)
    }


def _by_name(specs: list[TensorSpec]) -> dict[str, int]:
    axes = {
        spec.name: axis
        for spec in specs
        for axis, dim in reversed(list(enumerate(spec.dims or ())))
        if isinstance(dim, str) and _NAMED.fullmatch(dim)
    }
    # An input whose open first axis has no name may be part of the batch, or may not.
    unsure = any(spec.name not in axes and spec.dims and spec.dims[0] is None for spec in specs)
    return {} if unsure else axes


def _is_open(spec: TensorSpec, axis: int) -> bool:
    return bool(spec.dims) and not isinstance((spec.dims or ())[axis], int)
