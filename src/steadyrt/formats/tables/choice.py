"""Which column of a table holds the queries' times."""

from itertools import pairwise

from steadyrt.errors import InputError
from steadyrt.formats.tables.cells import parse_cell, to_float
from steadyrt.formats.tables.headings import TIMES
from steadyrt.formats.tables.rows import sample
from steadyrt.formats.tables.table import Table
from steadyrt.formats.text_file import NotOurs

_BARE_COLUMNS, _BARE_TITLE_ROWS = 3, 8


def columns_with(table: Table, role: str | None) -> list[int]:
    return [column for column in table.numeric if table.headings[column].role == role]


def choose_column(name: str, table: Table, wanted: str | None) -> int | None:
    """None where nothing suggests that the table holds times."""
    if wanted is not None:
        return _find(name, table, wanted)
    several = len(table.numeric) > 1
    for role in (*TIMES, None):
        columns = columns_with(table, role)
        named = [heading.text for heading in table.headings if heading.role == role]
        if role == "latency" and named and not columns:
            raise InputError(f"The column {named[0]!r} of {name} holds too few numbers.")
        if several and role in ("time", None):
            columns = [column for column in columns if not _counts_up(table, column)]
        if role is None:
            columns = [c for c in columns if _has_units(table, c)] or _bare(name, table, columns)
        if len(columns) > 1:
            raise InputError(
                f"{name} has several columns that may hold the latency: {_listed(table, columns)}. "
                "Choose one with --column."
            )
        if columns:
            return columns[0]
    return None


def _bare(name: str, table: Table, columns: list[int]) -> list[int]:
    """Numbers that nothing calls times pass for them only where there is little else."""
    width = len(table.headings)
    if len(table.title) > _BARE_TITLE_ROWS or (
        table.separator == " " and width > len(table.numeric)
    ):
        return []
    if columns and width > _BARE_COLUMNS:
        raise NotOurs(
            f"{name} has no column that is named like a time: {_listed(table, columns)}. "
            "If one is, choose it with --column."
        )
    return columns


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
