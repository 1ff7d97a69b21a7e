"""Each request's part of a batch's outputs: a row of a tensor, or an entry of a list."""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from steadyrt.records.columns import Tensors
from steadyrt.records.determinism import ANY_REQUEST, Difference, Tolerance
from steadyrt.stats.differences import differences, worst
from steadyrt.stats.rows import Rows, batch_axes, rows_difference

_INDEX = re.compile(r"\.(\d+)(?=\.|$)")


def lists_of_length(outputs: Tensors, length: int) -> set[str]:
    """The names of the lists among the outputs that have so many entries."""
    lengths = defaultdict[str, int](int)
    for name in outputs:
        for index in _INDEX.finditer(name):
            start = name[: index.start()]
            lengths[start] = max(lengths[start], int(index[1]) + 1)
    return {name for name, found in lengths.items() if found == length}


def entry(outputs: Tensors, name: str, place: int) -> Tensors:
    """One entry of a list, under names such as `output.*.boxes`."""
    start = f"{name}.{place}"
    return {
        f"{name}.{ANY_REQUEST}{output.removeprefix(start)}": values
        for output, values in outputs.items()
        if output == start or output.startswith(f"{start}.")
    }


class Compared(NamedTuple):
    found: list[Difference]
    without_rows: set[str]
    """The outputs that have no part for each request."""


def compare_requests(
    sides: tuple[Tensors, Tensors],
    rows: tuple[Rows, Rows],
    lists: Collection[str],
    usual_axis: int,
    tolerance: Tolerance | None,
) -> Compared:
    """`lists` have an entry for each request."""
    found: list[Difference | None] = []
    for name in lists:
        for places in zip(rows[0].places, rows[1].places, strict=True):
            a, b = (entry(side, name, place) for side, place in zip(sides, places, strict=True))
            found += differences(a, b, tolerance)
    within = tuple(f"{name}." for name in lists)
    a, b = ({n: v for n, v in side.items() if not n.startswith(within)} for side in sides)
    without_rows = a.keys() ^ b.keys()
    for name in (name for name in a if name in b):
        if axes := batch_axes(a[name], b[name], (rows[0].size, rows[1].size), usual_axis):
            found.append(rows_difference(name, (a[name], b[name]), rows, axes, tolerance))
        else:
            without_rows.add(name)
    return Compared(worst(filter(None, found)), without_rows)
