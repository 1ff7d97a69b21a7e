"""One pass over a table's rows, which gives the values of its queries."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from itertools import count, islice, zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrt.formats.tables.cells import NumberFormat
from steadyrt.formats.tables.row_filter import FOOTER_ROWS, RowFilter
from steadyrt.formats.tables.table import Table
from steadyrt.records.columns import Column

# Few enough to stay in the processor's cache, and to be freed before Python looks for cycles.
_ROWS_AT_ONCE = 500


class Labels(NamedTuple):
    codes: NDArray[np.int32]
    names: list[str]


class Rows(NamedTuple):
    """The rows that are queries."""

    values: dict[int, Column]
    labels: dict[int, Labels]
    left_out: dict[str, int]
    example: str
    """A row that was unusable."""


def scan(
    name: str, table: Table, time: int, formats: dict[int, NumberFormat], labels: Iterable[int]
) -> Rows:
    """Read the columns in `formats` as numbers, and those in `labels` as text."""
    row_filter = RowFilter(name, table, time)
    values: dict[int, list[Column]] = {column: [] for column in formats}
    codes: dict[int, list[NDArray[np.int32]]] = {column: [] for column in labels}
    names: dict[int, dict[str, int]] = {column: defaultdict(count().__next__) for column in codes}
    last: deque[Sequence[str]] = deque(maxlen=FOOTER_ROWS)
    rows = table.rows()
    while chunk := list(islice(rows, _ROWS_AT_ONCE)):
        columns = list(islice(zip_longest(*chunk, fillvalue=""), len(table.headings) + 1))
        columns += [("",) * len(chunk)] * (len(table.headings) - len(columns))
        times = formats[time].to_ms(columns[time])
        if len(kept := row_filter.queries(chunk, columns, times)) < len(chunk):
            chunk, times = [chunk[at] for at in kept], times[kept]
            columns = [tuple(cells[at] for at in kept) for cells in columns]
        last.extend(chunk[-FOOTER_ROWS:])
        for column, format_ in formats.items():
            values[column].append(times if column == time else format_.to_ms(columns[column]))
        for column, known in names.items():
            cells = map(str.strip, columns[column])
            codes[column].append(np.fromiter(map(known.__getitem__, cells), np.int32))
    whole = {column: np.concatenate([[], *values.pop(column)]) for column in formats}
    end = len(whole[time]) - row_filter.footer(list(last), whole[time])
    left_out = row_filter.finish(end)
    return Rows(
        {column: numbers[:end] for column, numbers in whole.items()},
        {at: Labels(np.concatenate(codes[at])[:end], list(names[at])) for at in codes if end},
        left_out,
        row_filter.example,
    )
