"""Reads the runs or the profile in a table, a JSON file or a log."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np

from steadyrt.errors import InputError
from steadyrt.formats import damage
from steadyrt.formats.dates import date_from_numbers
from steadyrt.formats.json_text import JSON_START, check_depth
from steadyrt.formats.numbers import MAX_MS
from steadyrt.formats.sources import MAX_RUNS, run_names
from steadyrt.formats.tables.cells import UNITS_MS, parse_unit
from steadyrt.formats.tables.choice import Hints, NoUnitError, choose_column, number_format
from steadyrt.formats.tables.groups import RowGroup, group_rows, label_columns
from steadyrt.formats.tables.json_table import read_json_tables, read_list
from steadyrt.formats.tables.layouts import likely_tables, with_layout
from steadyrt.formats.tables.log_table import read_known_log, read_log, read_pattern
from steadyrt.formats.tables.scan import CUT, QueryRows
from steadyrt.formats.tables.table import UNTIMED, UNUSABLE, RawTable
from steadyrt.formats.tables.text_table import read_text_table
from steadyrt.formats.text_file import TextFile, UnknownFormatError
from steadyrt.formats.trtexec.times import FIELDS, trace_run, usable_rows
from steadyrt.records.columns import Column, Queries
from steadyrt.records.explanation import Explanation
from steadyrt.records.file_run import FileRun, Stated
from steadyrt.records.finding import Finding
from steadyrt.records.layers import LayerTime, Profile

__all__ = ["Hints", "lacks_unit", "read_latencies"]
_MAX_SUMMARIES, _PERCENT_TOLERANCE = 50, 3
_NOT_TIMES = ("rate", "launches", "share")


def read_latencies(file: TextFile, hints: Hints) -> Explanation:
    found = Explanation()
    for name, table, column in _columns(file, hints):
        part = _TableReader(name, table, column, hints).read()
        if part.runs:
            part.runs[0].date = date_from_numbers(table)
        found.include(part)
    return found


def lacks_unit(file: TextFile, hints: Hints) -> bool:
    try:
        for name, table, column in _columns(file, hints):
            number_format(name, table, column, hints._replace(unit=None))
    except InputError as error:
        return isinstance(error, NoUnitError)
    return False


def _columns(file: TextFile, hints: Hints) -> Iterator[tuple[str, RawTable, int]]:
    """Yield each table's name and column of times. Only known tables can share one file."""
    text = file.text[: file.text.rfind("\n") + 1] if file.cut_short else file.text
    if is_json := JSON_START.match(text):
        check_depth(file)
    if hints.pattern:
        found = [[read_pattern(file.name, text, hints.pattern)]]
    elif is_json:
        found = [list(map(with_layout, read_json_tables(file)))]
    else:
        found = [[table] for table in _text_tables(file.name, text, hints)]
    for name, tables in zip(run_names(file.name, len(found)), found, strict=True):
        if tables:
            wanted = hints.column or ("computeMs" if _is_trace(tables[0]) else None)
            table, column = choose_column(name, tables, wanted)
            table.damaged |= file.cut_short
            yield name, table, column


def _text_tables(name: str, text: str, hints: Hints) -> list[RawTable]:
    def read(part: str) -> RawTable | None:
        table = read_text_table(name, part, hints.decimal, hints.column)
        return table and with_layout(table)

    known = []
    for part in islice(likely_tables(text), MAX_RUNS + 1):
        with suppress(UnknownFormatError):
            if (table := read(part)) and table.tool:
                known.append(table)
    if known:
        return known
    table = read_list(name, text) or read_known_log(text) or read(text) or read_log(name, text)
    return [table] if table else []


def _is_trace(table: RawTable) -> bool:
    """Return whether these are trtexec's times, as its tracer.py prints them."""
    return {"computeMs", "startComputeMs"} <= {heading.text for heading in table.headings}


class _TableReader:
    def __init__(self, name: str, table: RawTable, time: int, hints: Hints) -> None:
        self._name, self._table, self._time, self._hints = name, table, time, hints
        self._heading = table.headings[time]
        self._is_trace = _is_trace(table) and not hints.column
        self._formats = {time: number_format(name, table, time, hints)}
        for column in self._other_columns():
            # A rate or a count is not a time, so "ms" leaves it as it is.
            unit = "ms" if table.headings[column].role in _NOT_TIMES else None
            self._formats[column] = number_format(name, table, column, hints._replace(unit=unit))
        labels = label_columns(name, table, time, hints.column is not None)
        self._rows = QueryRows(name, table, time, self._formats, labels)
        self._times, self._unit = self._rows.values[time], self._formats[time].unit
        if not self._times.any():
            counts = ", ".join(f"{n:,} ({why})" for why, n in self._rows.left_out.items())
            detail = f" Rows left out: {counts}." if counts else ""
            raise InputError(f"{name} has no query with a time above zero.{detail}")
        if self._formats[time].cells_have_units and not self._heading.unit:
            self._apply_units_of_rows()

    def _apply_units_of_rows(self) -> None:
        for column in self._table.columns_with("unit"):
            codes, names = self._rows.labels[column]
            factors = np.array([UNITS_MS.get(parse_unit(unit) or "", math.nan) for unit in names])
            self._times[:] = self._times * factors[codes] / UNITS_MS[self._unit]
            if np.isnan(self._times).any():
                raise InputError(f"Some rows of {self._name} have no unit of time: {names[:12]}.")

    def _other_columns(self) -> list[int]:
        """Return the other columns to read as numbers."""
        table = self._table
        if self._is_trace:
            return [c for c, heading in enumerate(table.headings) if heading.text in FIELDS]
        if table.columns_with("kernel"):
            return table.columns_with("launches")[:1] + table.columns_with("share")
        known = [c for c in table.numbers if table.headings[c].unit and c != self._time]
        if self._heading.statistic and not self._hints.column:
            statistics = [c for c in known if table.headings[c].role == "statistic"]
            return statistics + table.columns_with("rate")
        roles = [table.headings[c].role for c in known]
        return [known[roles.index(role)] for role in ("compute", "start") if roles.count(role) == 1]

    def read(self) -> Explanation:
        name, table, rows = self._name, self._table, self._rows
        found = Explanation()
        found.findings += damage.skipped(name, rows.left_out.get(UNUSABLE, 0), repr(rows.example))
        if untimed := rows.left_out.get(UNTIMED):
            message = f"Rows marked as warm-up, lead-in or idle were left out: {untimed:,}."
            found.findings.append(Finding("rows-untimed", "info", message, "", name))
        if self._is_trace:
            fields = usable_rows({table.headings[c].text: rows.values[c] for c in rows.values})
            found.runs = [trace_run(name, fields)] if len(fields["computeMs"]) else []
        else:
            self._add_groups(found)
        if table.damaged or CUT in rows.left_out:
            found.findings.append(damage.truncated(name, f"{len(self._times):,} rows"))
        return found

    def _add_groups(self, found: Explanation) -> None:
        name, table, rows = self._name, self._table, self._rows
        statistic = self._heading.statistic
        groups = group_rows(name, table, rows.labels, self._times, bool(statistic))
        if parts := [c for c in table.columns_with("layer", "kernel") if c not in table.numbers]:
            found.profiles = [self._profile(group, parts[0]) for group in groups]
        elif len(groups) == len(self._times) and (statistic or groups[0].label):
            found.runs = [self._summary(group) for group in groups]
        elif statistic and not self._hints.column:
            found.runs = [self._summary(group) for group in self._single_rows(groups)]
        else:
            found.runs = [self._series(group) for group in groups]
        read: list[FileRun | Profile] = [*found.runs, *found.profiles]
        for part in read:
            part.tool, part.unit, part.rows_left_out = table.tool, self._unit, rows.left_out
            part.column = self._heading.text.replace("{}", f"{{{self._unit}}}") or None

    def _single_rows(self, groups: list[RowGroup]) -> list[RowGroup]:
        """Make a group of each summary row. Refuse rows that look like running averages."""
        table, rows = self._table, np.arange(len(self._times))
        if len(rows) > _MAX_SUMMARIES or any(map(table.rises, table.columns_with("query"))):
            raise UnknownFormatError(
                f"The rows of {self._name} are summaries, not queries, and no column distinguishes "
                f"them. To read each as a query, pass --column {self._heading.text!r}."
            )
        return [
            RowGroup(f"{group.label} row {row + 1}", group.configuration, np.array([row]))
            for group in groups
            for row in rows[group.rows]
        ]

    def _series(self, group: RowGroup) -> FileRun:
        times = self._times[group.rows]
        compute = times if self._heading.role == "compute" else self._other_values("compute", group)
        start = self._other_values("start", group)
        if start is not None and not (np.diff(start) > 0).all():
            start = None
        starts = np.cumsum(times) - times if start is None else start - start[0]
        return FileRun(
            source=self._name + group.label,
            formats=["table"],
            configuration=group.configuration,
            has_start_times=start is not None,
            samples=Queries(start_ms=starts, latency_ms=times, compute_ms=compute),
        )

    def _other_values(self, role: str, group: RowGroup) -> Column | None:
        """Return the other column with this role, if it has a value in every row."""
        for column in {*self._table.columns_with(role)} & {*self._formats} - {self._time}:
            values = self._rows.values[column][group.rows]
            if ((values >= 0) & (values < (math.inf if role == "start" else MAX_MS))).all():
                return values
        return None

    def _summary(self, group: RowGroup) -> FileRun:
        figures, rate = {}, self._other_values("rate", group)
        for column, values in self._rows.values.items():
            key = self._table.headings[column].statistic or ("mean" if column == self._time else "")
            if key and 0 <= (value := float(values[group.rows][0])) <= MAX_MS:
                figures[key] = value
        return FileRun(
            source=self._name + group.label,
            formats=["summary"],
            configuration=group.configuration,
            latency_ms=Stated.of(figures),
            throughput_qps=None if rate is None else float(rate[0]),
        )

    def _profile(self, group: RowGroup, column: int) -> Profile:
        codes, names = self._rows.labels[column]
        codes, times = codes[group.rows], self._times[group.rows]
        distinct, counts = np.unique(codes, return_counts=True)
        is_kernel = self._table.headings[column].role == "kernel"
        if is_kernel and (self._heading.statistic or self._heading.role == "other"):
            launches = self._other_values("launches", group)
            if launches is None or self._heading.statistic != "mean":
                raise InputError(
                    f"The column {self._heading.text!r} of {self._name} does not give each "
                    "kernel's total time. That needs a total, or a mean and a count of calls."
                )
            times = times * launches
        iterations = None
        if self._table.columns_with("launches"):
            # Each row is a kernel of its own, even where long names were cut to the same text.
            self._check_shares(times, self._other_values("share", group))
        elif is_kernel or counts.min() == counts.max() > 1:
            iterations = None if is_kernel else int(counts[0])
            codes, times = distinct, np.bincount(codes, times)[distinct] / (iterations or 1)
        elif len(distinct) < len(codes) / 2:
            raise InputError(
                f"{self._name} lists some layers more often than others, so the time of one query "
                "is unknown. Keep one row for each layer, or the same number of rows."
            )
        total = times.sum() or 1
        layers = [
            LayerTime(names[code], float(ms), percent=float(100 * ms / total))
            for code, ms in zip(codes, times, strict=True)
        ]
        return Profile(
            source=self._name + group.label,
            iterations=iterations,
            layers=layers,
            complete=not self._table.damaged,
            kind="kernel" if is_kernel else "layer",
        )

    def _check_shares(self, times: Column, percents: Column | None) -> None:
        """Check, by the file's own percentages, that its rows are exactly one table."""
        if percents is None or not times.any() or percents.max() < _PERCENT_TOLERANCE:
            return
        total = percents.max() * times.sum() / times.max()
        if total > 100 + _PERCENT_TOLERANCE:
            raise InputError(
                f"The shares in {self._name} add up to {total:.0f}%, so it has several tables. "
                "Give each its heading, or save each to a file of its own."
            )
        self._table.damaged |= bool(total < 100 - _PERCENT_TOLERANCE)
