"""Splits a table's rows by run, model or setting, since those must not be pooled."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrt.formats.sources import check_run_count
from steadyrt.formats.tables.headings import NAMES
from steadyrt.formats.tables.scan import Labels
from steadyrt.formats.tables.table import MAJORITY, RawTable
from steadyrt.formats.text_file import UnknownFormatError
from steadyrt.records.columns import Column

_MIN_ROWS, _MAX_NAMES, _F_RATIO = 3, 50, 30
_Keys = NDArray[np.int64]
_QUERY_NAME = re.compile(
    r"(?i)^\W*\d|\d:\d\d|[0-9a-f]{8}|(ima?ge?|frame|req\w*|query|sample|iter\w*|run)\W?_?\d|"
    r"\.(?!onnx|engine|plan|trt|pth?|tflite)[a-z]\w{1,3}$"
)


class RowGroup(NamedTuple):
    label: str
    """What to add to the file's name."""
    configuration: dict[str, str]
    rows: NDArray[np.intp] | slice


def label_columns(name: str, table: RawTable, time: int, chosen_by_user: bool) -> list[int]:
    """Return the columns that may distinguish groups of rows, with run numbers last."""
    columns = table.columns_with(*NAMES, "unit")
    is_profile = bool(table.columns_with("layer", "kernel"))
    for column, cells in enumerate(() if is_profile else table.sample):
        role = table.headings[column].role
        if role != "label" and (column in table.numbers or role not in (None, "time")):
            continue
        if len(set(cells)) <= _MAX_NAMES:
            columns.append(column)
        elif not columns and not chosen_by_user and names_rows(table, column):
            raise UnknownFormatError(
                f"Each row of {name} has its own name, such as {cells[0]!r}. If the rows are "
                f"queries of one model, pass --column {table.headings[time].text or time + 1!r}."
            )
    return [column for column in (*columns, *table.columns_with("repeat")) if column != time]


def names_rows(table: RawTable, column: int) -> bool:
    """Return whether a column names the rows, in a table whose rows are not marked as queries."""
    cells = [cell for cell in table.sample[column] if cell]
    serial = sum(bool(_QUERY_NAME.search(cell[:200])) for cell in cells) >= MAJORITY * len(cells)
    named = bool(cells) and column not in table.numbers and len(set(cells)) >= MAJORITY * len(cells)
    return named and not serial and not _has_queries(table)


def _has_queries(table: RawTable) -> bool:
    columns = table.columns_with("query", "start")
    return any(len(set(table.sample[column])) > 1 for column in columns)


def group_rows(
    name: str, table: RawTable, labels: dict[int, Labels], times: Column, summaries: bool
) -> list[RowGroup]:
    """Split the rows into groups. `summaries` means that each row describes a whole run."""
    keys, used = np.zeros(len(times), np.int64), {}
    for column, (codes, names) in labels.items():
        if "" in names and table.separator and table.headings[column].role != "unit":
            # A spreadsheet saves merged cells as one label and then empty cells.
            filled = np.where(codes != names.index(""), np.arange(len(codes)), 0)
            codes = codes[np.maximum.accumulate(filled)]
        role = table.headings[column].role
        names_the_only_row = len(codes) == 1 and role == "setting"
        if role in ("layer", "kernel", "unit") or not (np.ptp(codes) or names_the_only_row):
            continue
        finer = np.unique(keys * len(names) + codes, return_inverse=True)[1]
        if _splits(table, column, keys, finer, times, summaries):
            keys, used[column] = finer, Labels(codes, names)
    check_run_count(name, int(keys.max()) + 1)
    if not used:
        return [RowGroup("", {}, slice(None))]
    groups = []
    members = np.split(np.argsort(keys, kind="stable"), np.bincount(keys).cumsum()[:-1])
    for rows in sorted(members, key=lambda rows: rows[0]):
        pairs = [(table.headings[c], names[codes[rows[0]]]) for c, (codes, names) in used.items()]
        label = ", ".join(f"{heading.text} {value}".strip() for heading, value in pairs)
        settings = {heading.text: value for heading, value in pairs if heading.role != "repeat"}
        groups.append(RowGroup(f" ({label})", settings, rows))
    return groups


def _splits(
    table: RawTable, column: int, keys: _Keys, finer: _Keys, times: Column, summaries: bool
) -> bool:
    """Return whether the column splits the groups `keys` into the groups `finer`."""
    heading, groups = table.headings[column], int(finer.max()) + 1
    several_rows = groups <= len(times) / _MIN_ROWS
    if heading.role == "setting":
        return several_rows or summaries or column not in table.numbers or not _has_queries(table)
    if groups == keys.max() + 1:
        return False
    if heading.role == "repeat":
        # "run" may just count the queries. "batch" may too, unless it goes 1, 2, 4.
        numbers = sorted({int(c) for c in table.sample[column] if c.isdecimal() and len(c) < 9})
        sizes = "batch" in heading.text.lower() and numbers and np.diff(numbers).max(initial=1) > 1
        return several_rows or summaries or bool(sizes and not _has_queries(table))
    if not several_rows:
        is_sweep = heading.role == "label" and table.rises(column) and not _has_queries(table)
        return summaries or is_sweep or names_rows(table, column)
    # A label of unknown meaning splits the rows if each of its values has one block of rows,
    if heading.role is None and np.count_nonzero(np.diff(finer)) < groups:
        return True
    # or if it explains most of their variation, by far more than chance would.
    logs = np.log(times + times.mean() * 1e-3 + 1e-12)
    before, after = (logs - (np.bincount(k, logs) / np.bincount(k))[k] for k in (keys, finer))
    within, between = after @ after, before @ before - after @ after
    new_groups, spare_rows = groups - keys.max() - 1, len(times) - groups
    return bool(between > within and between / new_groups > _F_RATIO * within / spare_rows)
