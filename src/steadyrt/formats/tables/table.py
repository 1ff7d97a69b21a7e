"""The table in a text file: its headings and rows, without titles, rulers and totals."""

import re
from collections import Counter
from typing import NamedTuple

from steadyrt.errors import InputError
from steadyrt.formats.tables.cells import parse_cell, unit_named
from steadyrt.formats.tables.headings import TIMES, Heading, read_heading
from steadyrt.formats.tables.rows import MOST, find_separator, sample, split_cells
from steadyrt.formats.text_file import TextFile

_TITLE_ROWS = 50
_ODD_SHARE = 0.1
_ONE_ROW = re.compile(r"\[?\s*(?:[-+0-9.eE]{1,30}\s*[,; \t]\s*){4}")
_MISSING = re.compile(r"(?i)-?(nan|inf|infinity)|n/?a|null|none|#\S+")
_TOTAL = re.compile(
    r"(?i)(grand |sub)?(total|sum|mean|avg|average|median|min|max|std|stdev|count|p[0-9][0-9.]*)\b"
)


class Table(NamedTuple):
    separator: str
    title: list[str]
    headings: list[Heading]
    numeric: list[int]
    """The columns that hold numbers."""
    rows: list[list[str]]


def read_table(file: TextFile) -> Table | None:
    lines = _lines(file)
    separator = find_separator(lines)
    rows = [split_cells(line, separator) for line in lines]
    sampled = sample(rows)
    some = [row for row in sampled if any(map(parse_cell, row[:200]))]
    if not some or len(some) < min(MOST * len(sampled), len(sampled) - 4):
        return None
    ((width, _),) = Counter(map(len, some)).most_common(1)
    numeric = [
        column
        for column in range(min(width, 200))
        if sum(len(row) > column and bool(parse_cell(row[column])) for row in some)
        >= MOST * len(some)
    ]
    start = _first_row(rows, numeric)
    if not numeric or start is None:
        return None
    headings, above = _headings(rows[:start], width, numeric)
    names = [heading.text for heading in headings]
    body = [row for row in rows[start:] if row != names and not _is_total(row, rows[start])]
    if not _is_regular(body, numeric, separator == " "):
        return None
    if separator == " " and start and len(rows[start - 1]) != width:
        headings = [Heading()] * width
    _refuse_a_second_table(file.name, body, headings)
    return Table(separator, lines[:above], headings, numeric, body)


def _lines(file: TextFile) -> list[str]:
    lines = [line for line in file.lines if re.search(r"\w", line) and not line.startswith("sep=")]
    if len(lines) == 1 and _ONE_ROW.match(lines[0]):
        return re.split(r"[;\t]" if ";" in lines[0] else r"[,\s]+", lines[0].strip("[] "))
    # The last comment before the data may be their heading.
    first = next((i for i, line in enumerate(lines) if not line.lstrip().startswith("#")), 0)
    kept = [line for line in lines[first:] if not line.lstrip().startswith("#")]
    return [re.sub(r"^\s*# ?(?![,;\t])", "", line) for line in lines[:first]] + kept


def _first_row(rows: list[list[str]], numeric: list[int]) -> int | None:
    """A title can hold numbers and a first row lack them, so a time's heading goes first."""
    top = [[row[c] if c < len(row) else "" for c in numeric] for row in rows[:_TITLE_ROWS]]
    data = [index for index, cells in enumerate(top) if all(map(parse_cell, cells))]
    named = [index for index, cells in enumerate(top) if _names_a_time(cells)]
    start = next((index for index in data if named and index > named[0]), None)
    if start is not None:
        return max(index for index in named if index < start) + 1
    start = data[0] if data else None
    while start and all(parse_cell(c) or _MISSING.fullmatch(c) for c in top[start - 1]):
        start -= 1
    return start


def _names_a_time(cells: list[str]) -> bool:
    """An index has no heading in pandas's files, and no unit in a row of units."""
    headings = all(cells[1:]) and not any(map(parse_cell, cells))
    return headings and any(read_heading(cell).role in TIMES for cell in cells)


def _headings(above: list[list[str]], width: int, numeric: list[int]) -> tuple[list[Heading], int]:
    """The headings, and how many rows of title come before them."""
    fitting = [row for row in above[-2:] if len(row) > numeric[-1] and len(row) <= width + 1]
    if not above or not fitting or fitting[-1] is not above[-1]:
        return [Heading()] * width, len(above)
    names = [*above[-1], *[""] * width][:width]
    if len(fitting) == 2 and all(not cell or unit_named(cell.strip("()[]")) for cell in names):
        names = [
            f"{name} {unit}".strip() for name, unit in zip([*above[-2], ""], names, strict=False)
        ]
        return [*map(read_heading, names), *[Heading()] * width][:width], len(above) - 2
    return list(map(read_heading, names)), len(above) - 1


def _is_regular(body: list[list[str]], numeric: list[int], spaced: bool) -> bool:
    """Any program's output has some lines with numbers. In a table, nearly all lines are alike."""
    some = sample(body)
    forms = Counter(
        tuple(re.sub(r"[-+.,\d]+", "", cell) for cell in row) if spaced else ()
        for row in some
        if any(parse_cell(row[column]) for column in numeric if column < len(row))
    )
    odd = len(some) - max(forms.values(), default=0)
    return odd <= max(_ODD_SHARE * len(some), min(3, len(some) / 3))


def _is_total(row: list[str], first: list[str]) -> bool:
    return row[0] != first[0] and row[0][:1].isalpha() and bool(_TOTAL.match(row[0]))


def _refuse_a_second_table(name: str, body: list[list[str]], headings: list[Heading]) -> None:
    timed = [column for column, heading in enumerate(headings) if heading.role in TIMES]
    for row in body[:-1]:
        for column in timed:
            if len(row) > column and row[column][:1].isalpha():
                other = read_heading(row[column])
                if other.role in TIMES and other.unit not in (None, headings[column].unit):
                    raise InputError(
                        f"{name} holds a second table, headed {other.text!r}. Save each to a "
                        "file of its own."
                    )
