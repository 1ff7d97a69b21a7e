"""One request's part of a batched tensor, where nothing says which axis holds the batch."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from steadyrt.records.determinism import Difference, Tolerance
from steadyrt.stats.differences import Array, bits, difference, digest


class Rows(NamedTuple):
    places: Sequence[int]
    size: int
    """Of the batch that they are in."""


def batch_axes(a: Array, b: Array, sizes: tuple[int, int], usual: int) -> list[int]:
    """The axes along which two results of batches of these sizes could be their rows."""
    if a.ndim != b.ndim:
        return []
    return [
        axis
        for axis in range(a.ndim)
        if (a.shape[axis], b.shape[axis]) == sizes
        and np.array_equal(np.delete(a.shape, axis), np.delete(b.shape, axis))
        # The four corners of boxes are no batch of four.
        and (axis < a.ndim - 1 or axis in (0, usual))
    ]


def rows_difference(
    name: str,
    sides: tuple[Array, Array],
    rows: tuple[Rows, Rows],
    axes: list[int],
    tolerance: Tolerance | None,
) -> Difference | None:
    """Along whichever of `axes` they agree best."""
    found = []
    for axis in axes:
        a, b = (side.take(own.places, axis) for side, own in zip(sides, rows, strict=True))
        if not (one := difference(name, a, b, tolerance)):
            return None
        found.append(one)
    return min(found, key=lambda one: one.of_scale or one.share or 0)


def row_digests(values: Array, place: int, size: int) -> frozenset[str]:
    """Two tensors agree on a row if they share one of these."""
    whole = {digest(values)}
    likeliest = next((axis for axis, length in enumerate(values.shape) if length == size), None)
    return frozenset(whole).union(
        digest(part)
        for axis, part in _parts(values, place, size)
        # A constant slice along the wrong axis would agree with anything.
        if axis == likeliest or (bits(part) != bits(part)[0]).any()
    )


def _parts(values: Array, place: int, size: int) -> Iterator[tuple[int, Array]]:
    """A batch may have been folded into an axis, before or after the heads or tokens."""
    for axis, length in enumerate(values.shape):
        if size > 1 and values.size and length % size == 0:
            each = length // size
            yield axis, values.take(range(place * each, (place + 1) * each), axis)
            if each > 1:
                yield axis, values.take(range(place, length, size), axis)
