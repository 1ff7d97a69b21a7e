"""Which rows of a table are not queries: totals, warm-up, headings and damaged rows."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from steadyrt.errors import InputError
from steadyrt.formats.numbers import MAX_MS
from steadyrt.formats.tables.cells import MISSING, UNIT, parse_cell
from steadyrt.formats.tables.headings import NAMES, TIMES, read_heading
from steadyrt.formats.tables.table import TOTAL, UNTIMED, UNUSABLE, Table
from steadyrt.records.columns import Column

_NO_ROW, _REPEATED, CUT, _RAGGED = "", "repeated heading", "cut short", "other number of cells"
FOOTER_ROWS, _ODD_SHARE = 12, 0.1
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


class RowFilter:
    def __init__(self, name: str, table: Table, time: int) -> None:
        self._name, self._table, self._time = name, table, time
        self._width = len(table.headings)
        columns = [at for at in range(self._width) if at != time and any(table.sample[at])]
        self._texts = [at for at in columns if at not in table.numbers]
        counters = (at for at in columns if at < time and table.separator and table.rises(at))
        self._index = next((at for at in counters if _counts_queries(table, at)), None)
        full = [at for at, own in table.numbers.items() if 2 * len(own) >= len(table.sample[at])]
        self._narrowest = max([time, *full]) + 1
        flags = (at for at in columns if _WARM_UP_FLAG.fullmatch(table.headings[at].text))
        self._warm_up = next(flags, None)
        self._left_out = Counter(table.left_out)
        self._other_heading = self.example = ""

    def queries(
        self, chunk: list[Sequence[str]], columns: list[tuple[str, ...]], times: Column
    ) -> Sequence[int]:
        """Return the positions of the queries. Most chunks hold nothing else, and pass quickly."""
        usable = (times >= 0) & (times <= MAX_MS)
        if (
            usable.all()
            and self._warm_up is None
            and not self._other_heading
            and not any(map(any, columns[self._width :]))
            and min(map(len, chunk)) >= self._narrowest
            and (self._index is None or _all_numbers(columns[self._index]))
            and not any(_LABEL.search("\n".join({*columns[at]})) for at in self._texts)
            and (0 not in self._texts or "#" not in "".join(columns[0]))
        ):
            return range(len(chunk))
        kept = []
        for at, row in enumerate(chunk):
            reason = self._reason(row, bool(usable[at]), chunk[at - 1] if at else chunk[:2][-1])
            if reason is None and self._other_heading:
                raise InputError(
                    f"{self._name} holds a second table, headed {self._other_heading!r}. Save each "
                    "to a file of its own."
                )
            if reason is None:
                kept.append(at)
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
        for at in range(self._width):
            if found := _LABEL.fullmatch(cells[at]):
                # "idle" may also be what a model has predicted.
                role = self._table.headings[at].role
                if found["untimed"]:
                    if found[0].lower() != "idle" or role == "setting":
                        return UNTIMED
                    continue
                # A label that repeats is a name, such as that of the power mode MAX.
                is_name = neighbour is not row and neighbour[at : at + 1] == row[at : at + 1]
                is_layer = role in ("layer", "kernel")
                if not is_name and (not is_layer or "total" in cells[at].lower()):
                    return TOTAL
        if self._warm_up is not None and cells[self._warm_up].lower() in ("1", "true", "yes"):
            return UNTIMED
        if not usable and not any(map(parse_cell, cells)):
            return self._text_row(cells)
        if index.startswith("#") and not MISSING.fullmatch(index):
            return _NO_ROW
        if not re.search(r"\d", index) and not (index and MISSING.fullmatch(index)):
            return TOTAL
        if any(cells[self._width :]) or len(row) < self._narrowest:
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
        """Return how many of the last rows are figures about the others, or were cut."""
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
            if _sums_up(times[-back], times[:-back], is_long):
                rows = back
        self._left_out[TOTAL] += rows
        return rows

    def _is_cut(self, row: Sequence[str]) -> bool:
        """Whether the text ends in a time that lacks digits which all the others have."""
        table, cell = self._table, parse_cell(row[self._time])
        if not table.last_line_open or len(row) != self._time + 1 or not cell:
            return False
        *usual, own = (
            len(re.sub(r"^[^.,]*", "", digits)) + 100 * bool(unit)
            for digits, unit in (*table.numbers[self._time][:-1], cell)
        )
        return len(usual) > 4 and own < min(usual) and (len(set(usual)) == 1 or own < 2)

    def _is_unlike(self, row: Sequence[str]) -> bool:
        """Whether it lacks a number or a numbered name that the first half of the rows all have."""
        table = self._table
        for at, (cell, cells) in enumerate(zip(row, table.sample, strict=False)):
            usual = cells[: len(cells) // 2 + 1]
            is_name = table.headings[at].role in NAMES and at not in table.numbers
            if not table.separator or len(usual) < 3 or not all(usual):
                continue
            if MISSING.fullmatch(cell):
                if at == 0 and not "".join(row[one] for one in (0, *self._texts) if one < len(row)):
                    return True
            elif not is_name and not _NUMBERED.search(cell) and all(map(_NUMBERED.search, usual)):
                return True
        return False

    def finish(self, queries: int) -> dict[str, int]:
        if (ragged := self._left_out.pop(_RAGGED, 0)) > max(_ODD_SHARE * queries, 3):
            raise InputError(
                f"The rows of {self._name} differ in their number of cells, as in "
                f"{self.example!r}. Its lines may be wrapped, or a cell may hold the separator."
            )
        self._left_out[UNUSABLE] += ragged
        return {reason: rows for reason, rows in self._left_out.items() if reason and rows}


def _counts_queries(table: Table, column: int) -> bool:
    role = table.headings[column].role
    never_falls = role != "setting" and not table.ups_and_downs(column)[1]
    return never_falls or role in ("query", "start", "repeat")


def _all_numbers(cells: Sequence[str]) -> bool:
    if "".join(cells).isdigit():
        return all(cells)
    with suppress(ValueError):
        return bool(np.array(cells, float).size)
    return all(map(parse_cell, cells))


def _sums_up(value: float, above: Column, is_long: bool) -> bool:
    """Whether it is a spreadsheet's sum, mean or standard deviation of the values above it."""
    if value <= 0 or (above == value).any():
        return False
    if abs(value - above.sum()) <= 2e-4 * value:
        return True
    figures = (above.mean(), above.std(), above.std(ddof=1)) if is_long else ()
    return any(abs(value - figure) <= 1e-7 * value for figure in figures)
