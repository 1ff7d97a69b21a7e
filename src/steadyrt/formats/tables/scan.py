"""Reads a table's rows in one pass, and keeps those that are queries."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from itertools import count, islice, zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrt.errors import InputError
from steadyrt.formats.numbers import MAX_MS
from steadyrt.formats.tables.cells import MISSING, UNIT, NumberFormat, parse_cell
from steadyrt.formats.tables.headings import NAMES, TIMES, read_heading
from steadyrt.formats.tables.table import TOTAL, UNTIMED, UNUSABLE, RawTable
from steadyrt.records.columns import Column

# Few enough to stay in the processor's cache, and to be freed before Python looks for cycles.
_ROWS_AT_ONCE = 500
_NO_ROW, _REPEATED, CUT, _RAGGED = "", "repeated heading", "cut short", "other number of cells"
_FOOTER_ROWS, _MAX_RAGGED_SHARE = 12, 0.1
_WARM_UP_FLAG = re.compile(r"(?i)(is_?)?warm_?up")
_NUMBERED = re.compile(r"[\d.]")
_TOTAL_WORD = (
    r"(?:sub)?totale?s?|sum|mean|avg|average|median|min(?:imum)?|max(?:imum)?|std[a-z]*|count|fps|"
    r"throughput|p\d[\d.]+|\d\d%|summe|gesamt|mittelwert|moyenne|promedio|合计|合計|总计|平均值?"
)
_LABEL = re.compile(
    r"^[ *]*(?:(?P<untimed>warm[-_ ]?up[-_ \d]*|lead-in|idle)|"
    r".*_(?:mean|median|stddev|cv|BigO|RMS)|"
    rf"(?:grand )?(?:{_TOTAL_WORD})(?:[-_ .(]+(?:{_TOTAL_WORD}|dev|time|latency|{UNIT})){{0,4}})"
    r"[ *):.]*$",
    re.IGNORECASE | re.MULTILINE,
)


class Labels(NamedTuple):
    codes: NDArray[np.int32]
    names: list[str]


class QueryRows:
    """The rows that are queries: the columns in `formats` as numbers, and `labels` as text."""

    def __init__(
        self,
        name: str,
        table: RawTable,
        time: int,
        formats: dict[int, NumberFormat],
        labels: list[int],
    ) -> None:
        row_filter = _RowFilter(name, table, time)
        values: dict[int, list[Column]] = {column: [] for column in formats}
        codes: dict[int, list[NDArray[np.int32]]] = {column: [] for column in labels}
        names: dict[int, dict[str, int]] = {c: defaultdict(count().__next__) for c in codes}
        last: deque[Sequence[str]] = deque(maxlen=_FOOTER_ROWS)
        rows = table.rows()
        while chunk := list(islice(rows, _ROWS_AT_ONCE)):
            columns = list(islice(zip_longest(*chunk, fillvalue=""), len(table.headings) + 1))
            columns += [("",) * len(chunk)] * (len(table.headings) - len(columns))
            times = formats[time].to_ms(columns[time])
            if len(kept := row_filter.queries(chunk, columns, times)) < len(chunk):
                chunk, times = [chunk[i] for i in kept], times[kept]
                columns = [tuple(cells[i] for i in kept) for cells in columns]
            last.extend(chunk[-_FOOTER_ROWS:])
            for column, form in formats.items():
                values[column].append(times if column == time else form.to_ms(columns[column]))
            for column, known in names.items():
                cells = map(str.strip, columns[column])
                codes[column].append(np.fromiter(map(known.__getitem__, cells), np.int32))
        joined = {column: np.concatenate([[], *values.pop(column)]) for column in formats}
        end = len(joined[time]) - row_filter.footer(list(last), joined[time])
        self.left_out, self.example = row_filter.finish(end), row_filter.example
        self.values = {column: numbers[:end] for column, numbers in joined.items()}
        self.labels = {c: Labels(np.concatenate(codes[c])[:end], [*names[c]]) for c in codes if end}


class _RowFilter:
    """Leaves out the rows that are not queries: totals, warm-up, headings and damaged rows."""

    def __init__(self, name: str, table: RawTable, time: int) -> None:
        self._name, self._table, self._time = name, table, time
        self._width = len(table.headings)
        columns = [i for i in range(self._width) if i != time and any(table.sample[i])]
        self._texts = [i for i in columns if i not in table.numbers]
        counters = (i for i in columns if i < time and table.separator and table.rises(i))
        self._index = next((i for i in counters if _counts_queries(table, i)), None)
        full = [i for i in table.numbers if 2 * len(table.numbers[i]) >= len(table.sample[i])]
        self._min_width = max([time, *full]) + 1
        flags = (i for i in columns if _WARM_UP_FLAG.fullmatch(table.headings[i].text))
        self._warm_up = next(flags, None)
        self._left_out = Counter(table.left_out)
        self._other_heading = self.example = ""

    def queries(
        self, chunk: list[Sequence[str]], columns: list[tuple[str, ...]], times: Column
    ) -> Sequence[int]:
        """Return the positions of the queries. A fast check passes chunks with nothing else."""
        usable = (times >= 0) & (times <= MAX_MS)
        if (
            usable.all()
            and self._warm_up is None
            and not self._other_heading
            and not any(map(any, columns[self._width :]))
            and min(map(len, chunk)) >= self._min_width
            and (self._index is None or _all_numbers(columns[self._index]))
            and not any(_LABEL.search("\n".join({*columns[i]})) for i in self._texts)
            and (0 not in self._texts or "#" not in "".join(columns[0]))
        ):
            return range(len(chunk))
        kept = []
        for i, row in enumerate(chunk):
            reason = self._reason(row, bool(usable[i]), chunk[i - 1] if i else chunk[:2][-1])
            if reason is None and self._other_heading:
                raise InputError(
                    f"{self._name} has a second table, with the heading {self._other_heading!r}. "
                    "Save each table to a file of its own."
                )
            if reason is None:
                kept.append(i)
            elif reason in (UNUSABLE, _RAGGED):
                self.example = self.example or (self._table.separator or " ").join(row)[:60]
            self._left_out[reason or _NO_ROW] += 1
        return kept

    def _reason(self, row: Sequence[str], usable: bool, neighbour: Sequence[str]) -> str | None:
        cells = [cell.strip() for cell in row] + [""] * (self._width - len(row))
        if cells[self._time] in ("...", "…"):
            raise InputError(f"{self._name} is a shortened table, with '...' for most of its rows.")
        is_comment = cells[0].startswith("#") and not re.fullmatch(r"#\S*", cells[0])
        if is_comment or not re.search(r"\w", "".join(cells)):
            return _NO_ROW
        index = "0" if self._index is None else cells[self._index]
        for i in range(self._width):
            if found := _LABEL.fullmatch(cells[i]):
                # "idle" may also be what a model has predicted.
                role = self._table.headings[i].role
                if found["untimed"]:
                    if found[0].lower() != "idle" or role == "setting":
                        return UNTIMED
                    continue
                # A label that repeats is a name, such as that of the power mode MAX.
                is_name = neighbour is not row and neighbour[i : i + 1] == row[i : i + 1]
                is_layer = role in ("layer", "kernel")
                if not is_name and (not is_layer or "total" in cells[i].lower()):
                    return TOTAL
        if self._warm_up is not None and cells[self._warm_up].lower() in ("1", "true", "yes"):
            return UNTIMED
        if not usable and not any(map(parse_cell, cells)):
            return self._text_row(cells)
        if index.startswith("#") and not MISSING.fullmatch(index):
            return _NO_ROW
        if not re.search(r"\d", index) and not (index and MISSING.fullmatch(index)):
            return TOTAL
        if any(cells[self._width :]) or len(row) < self._min_width:
            return _RAGGED
        return None if usable else UNUSABLE

    def _text_row(self, cells: list[str]) -> str:
        text, heading = cells[self._time], self._table.headings[self._time]
        if text and heading.text.startswith(text):
            return _REPEATED
        other = read_heading(text)
        is_heading = self._width > 1 and all(cells[: self._width]) and not MISSING.fullmatch(text)
        if (other.role in TIMES and other.unit) or (is_heading and self._index is not None):
            self._other_heading = text
        return UNUSABLE

    def footer(self, last: list[Sequence[str]], times: Column) -> int:
        """Return how many of the last rows summarise the others, or were cut."""
        if last and self._is_cut(last[-1]):
            self._left_out[CUT] = 1
            return 1
        rows = 0
        while rows < len(last) - 1 and self._is_unlike(last[-1 - rows]):
            rows += 1
        for back in range(rows + 1, min(len(last), len(times) - 4) + 1):
            # A mean that has no more digits than the times could be one of them.
            usual = self._table.sample[self._time][: len(times) - back]
            is_long = len(last[-back][self._time].strip()) > min(max(map(len, usual)), 10)
            if _is_statistic(times[-back], times[:-back], is_long):
                rows = back
        self._left_out[TOTAL] += rows
        return rows

    def _is_cut(self, row: Sequence[str]) -> bool:
        """Return whether the text ends in a time that has fewer digits than all the others."""
        table, cell = self._table, parse_cell(row[self._time])
        if not table.last_line_open or len(row) != self._time + 1 or not cell:
            return False
        *usual, last = (
            len(re.sub(r"^[^.,]*", "", digits)) + 100 * bool(unit)
            for digits, unit in (*table.numbers[self._time][:-1], cell)
        )
        return len(usual) > 4 and last < min(usual) and (len(set(usual)) == 1 or last < 2)

    def _is_unlike(self, row: Sequence[str]) -> bool:
        """Return whether the row lacks a number that every row of the first half has."""
        table = self._table
        for i, (cell, cells) in enumerate(zip(row, table.sample, strict=False)):
            usual = cells[: len(cells) // 2 + 1]
            is_name = table.headings[i].role in NAMES and i not in table.numbers
            if not table.separator or len(usual) < 3 or not all(usual):
                continue
            if MISSING.fullmatch(cell):
                if i == 0 and not "".join(row[c] for c in (0, *self._texts) if c < len(row)):
                    return True
            elif not is_name and not _NUMBERED.search(cell) and all(map(_NUMBERED.search, usual)):
                return True
        return False

    def finish(self, queries: int) -> dict[str, int]:
        if (ragged := self._left_out.pop(_RAGGED, 0)) > max(_MAX_RAGGED_SHARE * queries, 3):
            raise InputError(
                f"The rows of {self._name} differ in their number of cells, as in "
                f"{self.example!r}. Its lines may be wrapped, or a cell may contain the separator."
            )
        self._left_out[UNUSABLE] += ragged
        return {reason: rows for reason, rows in self._left_out.items() if reason and rows}


def _counts_queries(table: RawTable, column: int) -> bool:
    role = table.headings[column].role
    never_falls = role != "setting" and not table.ups_and_downs(column)[1]
    return never_falls or role in ("query", "start", "repeat")


def _all_numbers(cells: Sequence[str]) -> bool:
    if "".join(cells).isdigit():
        return all(cells)
    with suppress(ValueError):
        return bool(np.array(cells, float).size)
    return all(map(parse_cell, cells))


def _is_statistic(value: float, above: Column, is_long: bool) -> bool:
    """Return whether a value is the sum, mean or standard deviation of the values above it."""
    if value <= 0 or (above == value).any():
        return False
    if abs(value - above.sum()) <= 2e-4 * value:
        return True
    figures = (above.mean(), above.std(), above.std(ddof=1)) if is_long else ()
    return any(abs(value - figure) <= 1e-7 * value for figure in figures)
