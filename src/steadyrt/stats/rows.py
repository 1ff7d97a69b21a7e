"""Compares one request's rows of two tensors, when the batch axis is not known."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from steadyrt.records.determinism import Difference, Tolerance
from steadyrt.stats.differences import Array, bits, difference, digest


class BatchRows(NamedTuple):
    indices: Sequence[int]
    size: int
    """The size of their batch."""


def batch_axes(a: Array, b: Array, sizes: tuple[int, int], usual: int) -> list[int]:
    """Return the axes that could be the batch axis of two results with these batch sizes."""
    if a.ndim != b.ndim:
        return []
    return [
        axis
        for axis in range(a.ndim)
        if (a.shape[axis], b.shape[axis]) == sizes
        and np.array_equal(np.delete(a.shape, axis), np.delete(b.shape, axis))
        # A last axis of four, as the corners of boxes have, is not a batch of four.
        and (axis < a.ndim - 1 or axis in (0, usual))
    ]


def rows_difference(
    name: str,
    sides: tuple[Array, Array],
    rows: tuple[BatchRows, BatchRows],
    axes: list[int],
    tolerance: Tolerance | None,
) -> Difference | None:
    """Return the difference of the rows, along the one of `axes` where it is smallest."""
    found = []
    for axis in axes:
        a, b = (side.take(wanted.indices, axis) for side, wanted in zip(sides, rows, strict=True))
        if not (one := difference(name, a, b, tolerance)):
            return None
        found.append(one)
    return min(found, key=lambda one: one.of_scale or one.share or 0)


def row_digests(values: Array, row: int, size: int) -> frozenset[str]:
    """Return a digest for each way to take the row. Rows are equal if they share one."""
    whole = {digest(values)}
    likeliest = next((axis for axis, length in enumerate(values.shape) if length == size), None)
    return frozenset(whole).union(
        digest(part)
        for axis, part in _parts(values, row, size)
        # A constant slice along the wrong axis would agree with anything.
        if axis == likeliest or (bits(part) != bits(part)[0]).any()
    )


def _parts(values: Array, row: int, size: int) -> Iterator[tuple[int, Array]]:
    """Yield the row along each axis. A batch may be folded in before or after heads or tokens."""
    for axis, length in enumerate(values.shape):
        if size > 1 and values.size and length % size == 0:
            each = length // size
            yield axis, values.take(range(row * each, (row + 1) * each), axis)
            if each > 1:
                yield axis, values.take(range(row, length, size), axis)
