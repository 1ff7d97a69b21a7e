"""Finds a table in text: where it starts, what separates its cells, and its headings."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby, islice, pairwise
from typing import NamedTuple

from steadyrt.errors import InputError
from steadyrt.formats.tables.cells import MISSING, UNIT, parse_cell, parse_unit
from steadyrt.formats.tables.headings import TIMES, read_heading
from steadyrt.formats.tables.table import MAJORITY, MAX_COLUMNS, RawTable, lines_of
from steadyrt.formats.text_file import UnknownFormatError

_ALIGNED, _SPACED, _WHOLE_LINE = "  ", " ", ""
_SEPARATORS = ("\t", ";", "|", ",", _ALIGNED, _SPACED, _WHOLE_LINE)
_HEAD_LINES, _MAX_LINE_LENGTH, _OTHER_LINES, _SAME_WIDTH_SHARE = 300, 20_000, 12, 0.7
_BARS = str.maketrans("│┃┆┊", "||||")
_GAPS = {_ALIGNED: re.compile(r"\s{2,}|\t"), _SPACED: re.compile(rf"\s+(?![\s(\[]|(?:{UNIT})\b)")}
_LOG_PREFIX = re.compile(
    r"^(?:[^\t;|\n]{0,80}?(?:\b(?:INFO|DEBUG)(?::\w+:|[\]: -]+)|\[\d+\]: )|\[[^\]\n]{1,40}\] )",
    re.MULTILINE,
)
_SEVERAL_NAMES = re.compile(rf"[\t;|]|,(?! (?:in )?(?:{UNIT})$)")


class _Start(NamedTuple):
    """One guess at how the table begins."""

    separator: str
    names: list[str]
    title: list[str]
    first_row: int
    rank: tuple[bool, int, int, float]
    """The best is the first under a time's heading, or else the one with the most rows."""


def read_text_table(
    name: str, text: str, decimal: str | None, column: str | None
) -> RawTable | None:
    # Lines of words and numbers are a log, unless the user counts them as columns.
    any_words = (column or "").isdigit()
    prefixes = [_LOG_PREFIX.match(line) for line in islice(lines_of(text), 40) if line][-20:-1]
    shapes = {re.sub(r"[\d\s]+", "", prefix[0]) for prefix in prefixes if prefix}
    if len(shapes) == 1 and prefixes[-1]:
        text = _LOG_PREFIX.sub("", text)
    lines, offsets, offset = [], [], 0
    for line in islice(lines_of(text), _HEAD_LINES):
        if re.search(r"\w", line) and not line.startswith("sep="):
            lines.append(line[:_MAX_LINE_LENGTH])
            offsets.append(offset)
        offset += len(line) + 1
    head = [line.translate(_BARS) for line in lines]
    present = (mark for mark in _SEPARATORS if any(_has_separator(line, mark) for line in head))
    separators = [mark for mark in present if mark != "," or _commas_split(lines, decimal)]
    starts = [start for mark in separators for start in _starts(lines, mark, any_words)]
    if not starts:
        return None
    separator, names, title, first_row, rank = max(starts, key=lambda start: start.rank)
    numeric = sum(any(map(parse_cell, _cells(line, separator))) for line in lines)
    if not column and numeric < min(MAJORITY * len(lines), len(lines) - _OTHER_LINES):
        if not rank[0]:
            return None
        raise UnknownFormatError(
            f"{name} is mostly text, with a table headed {', '.join(names)[:200]}. To read that, "
            "name its times with --column."
        )

    def rows() -> Iterator[Sequence[str]]:
        try:
            yield from _split(lines_of(text, offsets[first_row]), separator, strict=True)
        except csv.Error as error:
            message = f"{name} is damaged: a quoted cell does not end where it should ({error})."
            raise InputError(message) from None

    headings = [read_heading(cell) for cell in names[:MAX_COLUMNS]]
    return RawTable(headings, rows, title, separator, last_line_open=not text.endswith("\n"))


def _has_separator(line: str, separator: str) -> bool:
    return bool(_GAPS[separator].search(line)) if separator in _GAPS else separator in line


def _split(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[Sequence[str]]:
    if separator == _WHOLE_LINE:
        return ([line.strip().strip('",;')] for line in lines)
    if separator in _GAPS:
        gap = _GAPS[separator]
        return ([cell.strip("\"',") for cell in gap.split(line.strip(" \t|"))] for line in lines)
    if separator == "|":
        lines = (line.translate(_BARS).strip().removeprefix("|") for line in lines)
        return csv.reader(lines, delimiter="|", quoting=csv.QUOTE_NONE)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _cells(line: str, separator: str) -> list[str]:
    """Split a line. Remove a comment sign first, since NumPy writes the heading as a comment."""
    line = re.sub(r"^\s*# ?(?![,;\t]|N/A|[A-Z/0]+[!?])", "", line)
    cells = [cell.strip().strip("*") for cell in next(_split([line], separator), [])]
    while cells and not cells[-1]:
        cells.pop()
    return cells[: MAX_COLUMNS + 1]


def _commas_split(lines: list[str], decimal: str | None) -> bool:
    """Return whether 1,25 is two cells: under two headings, or with a count or timestamp first."""
    pairs = [re.fullmatch(r"\s*([0-9]{1,25})(,[0-9]+)?,?\s*", line) for line in lines]
    firsts = [int(pair[1]) for pair in pairs if pair]
    if (
        len(firsts) < MAJORITY * sum(bool(re.match(r"\s*[0-9]", line)) for line in lines)
        or not firsts
    ):
        return True
    start = next(i for i, pair in enumerate(pairs) if pair)
    above = lines[start - 1].rstrip(", ") if start else ""
    if "," in above:
        return bool(_SEVERAL_NAMES.search(above))
    if decimal or read_heading(above).role in TIMES:
        return decimal == "." and not above
    steps = [b - a for a, b in pairwise(firsts)]
    return len(steps) > 1 and (set(steps) == {1} or (len(steps) > 5 and min(steps) > 0))


def _starts(lines: list[str], separator: str, any_words: bool) -> Iterator[_Start]:
    """Yield a possible start for each block of lines with numbers."""
    rows = [_cells(line, separator) for line in lines]
    for data, group in groupby(range(len(rows)), partial(_is_data, lines, rows, separator)):
        first, *others = group
        body = rows[first : first + 1 + len(others)]
        ((width, same_width),) = Counter(map(len, body)).most_common(1)
        if not data or (separator in _GAPS and same_width < _SAME_WIDTH_SHARE * len(body)):
            continue
        names, above = _names(lines[: first + 1], rows[: first + 1], separator, width)
        # One column of numbers may be all that is filled under several headings.
        several = len(names) > 1 if separator else _SEVERAL_NAMES.search("".join(names))
        if (several and not separator) or (width < 2 and separator and not several):
            continue
        if width < 2 and separator == "," and not _SEVERAL_NAMES.search(lines[first - 1]):
            continue
        numeric = [i for row in body for i, cell in enumerate(row) if parse_cell(cell)]
        timed = _has_time([names[i] for i in {*numeric} if i < len(names)])
        share = len(numeric) / max(sum(map(len, body)), 1)
        labelled = separator in _GAPS and all(any(c.endswith(":") for c in row) for row in body)
        is_log = labelled or (not timed and _is_log(body, separator, bool(names), share))
        if not numeric or (is_log and not any_words):
            continue
        width = width if separator in _GAPS else max(map(len, body))
        rank = timed, -first if timed else len(body), bool(names), 0 if timed else share
        yield _Start(separator, names or [""] * width, lines[:above], first, rank)


def _is_data(lines: list[str], rows: list[list[str]], separator: str, i: int) -> bool:
    cells = rows[i]
    # pandas names its columns 0, 1, ... if they have no names.
    if not i and (cells == ["0"] or cells == ["", *map(str, range(len(cells) - 1))]):
        return False
    is_comment = re.match(r"\s*#(?!\d)", lines[i]) and not MISSING.fullmatch(cells[0])
    if not is_comment and any(map(parse_cell, cells)):
        return True
    # The first row under a time's heading may have no number.
    under_heading = i and len(cells) <= len(rows[i - 1]) and _has_time(rows[i - 1])
    looks_like_row = any(MISSING.fullmatch(c) or re.search(r"\d", c) for c in cells if c)
    looks_like_row &= bool(separator) or not _SEVERAL_NAMES.search("".join(cells))
    missing = i and all(map(MISSING.fullmatch, cells))
    return bool(missing or (under_heading and looks_like_row and not _has_time(cells)))


def _has_time(cells: list[str]) -> bool:
    """Return whether a cell is a time's heading, and not a value like "Duration (s): 30"."""
    with_letters = (cell for cell in cells if any(map(str.isalpha, cell)))
    names = (cell for cell in with_letters if not parse_cell(re.split("[:=]", cell)[-1]))
    return any(read_heading(name).role in TIMES for name in names)


def _is_log(body: list[list[str]], separator: str, has_names: bool, numeric_share: float) -> bool:
    if separator in _GAPS:
        return numeric_share < 0.9
    phrases = sum(any(re.search(r"[A-Za-z][:=]? |=", cell) for cell in row) for row in body)
    return not has_names and phrases >= MAJORITY * len(body)


def _names(
    lines: list[str], rows: list[list[str]], separator: str, width: int
) -> tuple[list[str], int]:
    """Return the headings above the last of the rows, and how many lines of title precede them."""
    if (i := len(rows) - 2) < 0:
        return [], 0
    names = rows[i]
    units = [parse_unit(cell) or re.fullmatch(r"([(\[].*[)\]])?", cell) for cell in names]
    if i and all(units) and len(rows[i - 1]) >= width and separator not in _GAPS:
        i, units_below = i - 1, [*names, *[""] * MAX_COLUMNS]
        names = [
            f"{name} ({unit.strip('()[]')})" if unit else name
            for name, unit in zip(rows[i], units_below, strict=False)
        ]
    if separator in _GAPS and len(names) != width:
        after_index = ["", *names] if rows[-1][0].isdigit() and separator == _ALIGNED else []
        splits = _right_aligned(lines[i], lines[-1]), _cells(lines[i], _SPACED)
        names = next(
            (split for split in (splits[0], after_index, splits[1]) if len(split) == width), []
        )
    # Too few headings still name their columns, so that rows with too many cells are noticed.
    timed = len(names) > 1 and _has_time(names)
    return (names, i) if len(names) >= width or timed else ([], i + 1)


def _right_aligned(heading: str, row: str) -> list[str]:
    """Split the heading where the row's cells end, as pandas prints them."""
    ends = [cell.end() for cell in re.finditer(r"\S+(?: \S+)*", row)]
    if not {word.end() for word in re.finditer(r"\S+", heading)} >= set(ends[1:]):
        return []
    return [heading[start:end].strip() for start, end in pairwise([0, *ends])]
