"""The queries in a table: which column, in which unit."""

import math
import re
from typing import NamedTuple

import numpy as np

from steadyrt.errors import InputError
from steadyrt.formats import damage
from steadyrt.formats.numbers import MAX_MS
from steadyrt.formats.tables.cells import (
    UNIT,
    UNITS_MS,
    Decimal,
    find_decimal,
    parse_cell,
    to_float,
    unit_named,
)
from steadyrt.formats.tables.choice import choose_column, columns_with
from steadyrt.formats.tables.groups import group_rows, without_untimed
from steadyrt.formats.tables.table import Table, read_table
from steadyrt.formats.text_file import TextFile
from steadyrt.formats.trtexec.trace import FIELDS, trace_run, usable_rows
from steadyrt.records.columns import Column, Mask, Queries
from steadyrt.records.explanation import Explanation
from steadyrt.records.file_run import FileRun
from steadyrt.records.finding import Finding

_UNIT_IN_TITLE = re.compile(rf"(?i)(?:\bin |\bunits?\W{{1,3}}|[(\[])({UNIT})\b")


class Hints(NamedTuple):
    """What the user says of a table that does not say it itself."""

    column: str | None = None
    unit: str | None = None
    decimal: str | None = None
    pattern: str | None = None


def read_latencies(file: TextFile, hints: Hints) -> Explanation:
    table = read_table(file)
    if table is None:
        return Explanation()
    reader = _Reader(file.name, timed := without_untimed(table), hints)
    if left_out := len(table.rows) - len(timed.rows):
        message = f"Rows whose phase says that they were not timed are left out: {left_out:,}."
        reader.findings.append(Finding("rows-untimed", "info", message, "", file.name))
    names = [heading.text for heading in table.headings]
    is_trace = {"computeMs", "startComputeMs"} <= set(names) and not hints.column
    runs = reader.trace(names) if is_trace else reader.plain()
    if file.cut_short:
        reader.findings.append(damage.truncated(file.name, f"{len(table.rows):,} rows"))
    return Explanation(runs=runs, findings=list(dict.fromkeys(reader.findings)) if runs else [])


class _Reader:
    def __init__(self, name: str, table: Table, hints: Hints) -> None:
        self._name, self._table, self._hints = name, table, hints
        self.findings: list[Finding] = []

    def trace(self, names: list[str]) -> list[FileRun]:
        """trtexec's times, as its tracer.py prints them."""
        fields = usable_rows({n: self._values_ms(i) for i, n in enumerate(names) if n in FIELDS})
        kept = len(fields["computeMs"])
        self.findings += damage.skipped(self._name, len(self._table.rows) - kept, "a short row")
        return [trace_run(self._name, fields)] if kept else []

    def plain(self) -> list[FileRun]:
        table = self._table
        column = choose_column(self._name, table, self._hints.column)
        if column is None:
            return []
        latency = self._values_ms(column)
        usable = (latency >= 0) & (latency <= MAX_MS)
        if not latency[usable].any():
            raise InputError(f"{self._name} holds no time above zero.")
        example = (table.separator or " ").join(table.rows[int(usable.argmin())])
        self.findings += damage.skipped(self._name, int((~usable).sum()), repr(example[:60]))

        heading = table.headings[column]
        compute = latency if heading.role == "compute" else self._beside("compute", usable)
        start = self._beside("start", usable)
        runs = []
        for label, chosen in group_rows(self._name, table):
            if not (chosen := chosen & usable).any():
                continue
            times = latency[chosen]
            timed = start is not None and bool((np.diff(start[chosen]) > 0).all())
            starts = start[chosen] if timed and start is not None else np.cumsum(times) - times
            samples = Queries(
                start_ms=starts - starts[0],
                latency_ms=times,
                compute_ms=None if compute is None else compute[chosen],
            )
            runs.append(
                FileRun(
                    source=self._name + label,
                    formats=["table"],
                    column=heading.text or None,
                    has_start_times=timed,
                    samples=samples,
                )
            )
        return runs

    def _beside(self, role: str, usable: Mask) -> Column | None:
        """The one other column with this role, if it has a unit and a value in every usable row."""
        columns = [c for c in columns_with(self._table, role) if self._table.headings[c].unit]
        if len(columns) != 1:
            return None
        values = self._values_ms(columns[0])
        limit = math.inf if role == "start" else MAX_MS
        return values if ((values >= 0) & (values < limit))[usable].all() else None

    def _values_ms(self, column: int) -> Column:
        table = self._table
        cells = [parse_cell(row[column]) if column < len(row) else None for row in table.rows]
        present = list(filter(None, cells))
        unit = self._unit(column, next((cell.unit for cell in present if cell.unit), None))
        decimal = Decimal(self._hints.decimal or "")
        if not decimal.mark:
            european = table.separator == ";"
            decimal = find_decimal(self._name, present, unit in ("us", "ns"), european)
        if decimal.doubt:
            raise InputError(
                f"In {self._name}, {decimal.doubt} could have a decimal mark or a thousands "
                "separator. Pass --decimal point or --decimal comma."
            )
        return np.array(
            [
                to_float(cell.digits, decimal.mark) * UNITS_MS[cell.unit or unit]
                if cell
                else math.nan
                for cell in cells
            ]
        )

    def _unit(self, column: int, in_cells: str | None) -> str:
        in_title = _UNIT_IN_TITLE.search(" ".join(self._table.title)[:2000])
        titled = unit_named(in_title[1]) if in_title else None
        if unit := self._table.headings[column].unit or in_cells or self._hints.unit or titled:
            return unit
        raise InputError(
            f"{self._name} does not say what unit its times have. Pass --unit with s, ms, us or ns."
        )
