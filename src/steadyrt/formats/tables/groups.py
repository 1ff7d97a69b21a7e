"""Rows of different runs or models, which must not be pooled."""

import re

import numpy as np

from steadyrt.formats.sources import check_run_count
from steadyrt.formats.tables.table import Table
from steadyrt.formats.text_file import NotOurs
from steadyrt.records.columns import Mask

_FEWEST_ROWS = 3
_UNTIMED = {"warmup", "warm-up", "lead-in", "idle"}


def without_untimed(table: Table) -> Table:
    """A `phase` column, as `report --csv` writes one, marks the queries that do not count."""
    for column in (at for at, heading in enumerate(table.headings) if heading.text == "phase"):
        rows = [row for row in table.rows if _UNTIMED.isdisjoint(row[column : column + 1])]
        return table._replace(rows=rows or table.rows)
    return table


def group_rows(name: str, table: Table) -> list[tuple[str, Mask]]:
    """Each group's rows, and what to add to the file's name for it."""
    labels = [""] * len(table.rows)
    for column, heading in enumerate(table.headings):
        if heading.role != "group":
            continue
        values = [row[column] if column < len(row) else "" for row in table.rows]
        distinct = set(values) - {""}
        if 1 < len(distinct) <= len(values) / _FEWEST_ROWS:
            labels = [f"{a}, {heading.text} {b}" for a, b in zip(labels, values, strict=True)]
        # A column such as "run" may just count the queries.
        elif len({re.sub(r"\d+", "", value) for value in distinct}) > 1:
            raise NotOurs(f"{name} has a row for each {heading.text}, and not for each query.")
    numbers: dict[str, int] = {}
    keys = np.array([numbers.setdefault(label, len(numbers)) for label in labels])
    check_run_count(name, len(numbers))
    return [(label and f" ({label[2:]})", keys == key) for label, key in numbers.items()]
