"""Which column of a table holds the queries' times."""

from itertools import pairwise

from steadyrt.errors import InputError
from steadyrt.formats.tables.cells import parse_cell, to_float
from steadyrt.formats.tables.headings import TIMES
from steadyrt.formats.tables.rows import sample
from steadyrt.formats.tables.table import Table


def columns_with(table: Table, role: str | None) -> list[int]:
    return [column for column in table.numeric if table.headings[column].role == role]


def choose_column(name: str, table: Table, wanted: str | None) -> int | None:
    """None where nothing suggests that the table holds times."""
    if wanted is not None:
        return _find(name, table, wanted)
    several = len(table.numeric) > 1
    for role in (*TIMES, None):
        columns = columns_with(table, role)
        if several and role in ("time", None):
            columns = [column for column in columns if not _counts_up(table, column)]
        if role is None:
            with_units = [column for column in columns if _has_units(table, column)]
            # Numbers among words are times only if they say so.
            wordy = len(table.headings) > len(table.numeric) and table.separator == " "
            columns = with_units or ([] if wordy else columns)
        if len(columns) > 1:
            raise InputError(
                f"{name} has several columns that may hold the latency: {_listed(table, columns)}. "
                "Choose one with --column."
            )
        if columns:
            return columns[0]
    return None


def _find(name: str, table: Table, wanted: str) -> int:
    for column in table.numeric:
        if wanted.lower() in (table.headings[column].text.lower(), str(column + 1)):
            return column
    raise InputError(
        f"{name} has no column of numbers called {wanted!r}. It has: "
        f"{_listed(table, table.numeric)}."
    )


def _listed(table: Table, columns: list[int]) -> str:
    return ", ".join(table.headings[column].text or str(column + 1) for column in columns[:12])


def _has_units(table: Table, column: int) -> bool:
    cells = (parse_cell(row[column]) for row in sample(table.rows) if column < len(row))
    return any(cell and cell.unit for cell in cells)


def _counts_up(table: Table, column: int) -> bool:
    """Whether it is an index or a timestamp."""
    cells = (parse_cell(row[column]) for row in table.rows[:200] if column < len(row))
    values = [to_float(c.digits, "," if "," in c.digits else ".") for c in cells if c]
    return len(values) > 2 and all(b > a for a, b in pairwise(values))
