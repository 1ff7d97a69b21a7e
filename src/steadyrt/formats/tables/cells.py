"""Parses the numbers in cells, which may have a unit, a decimal comma or thousands separators."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from steadyrt.errors import InputError
from steadyrt.records.columns import Column

UNITS_MS = {"s": 1e3, "ms": 1.0, "us": 1e-3, "ns": 1e-6}
_UNIT_WORDS = {
    "s": "s|secs?|seconds?",
    "ms": "ms|msec(?:ond)?s?|millis|milliseconds?",
    "us": "[u\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}]s|usec(?:ond)?s?|micros|microseconds?",
    "ns": "ns|nsec(?:ond)?s?|nanos|nanoseconds?",
}
UNIT = "|".join(_UNIT_WORDS.values())
_UNIT = re.compile("|".join(f"(?P<{unit}>{words})" for unit, words in _UNIT_WORDS.items()))
_SPACES = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_NO_SPACES = str.maketrans("", "", _SPACES)
_CELL = re.compile(
    rf"[\s'*]{{0,99}}([-+]?(?=[.,]?[0-9])(?:[1-9][0-9]{{0,2}}(?:[{_SPACES}.,][0-9]{{3}}){{1,6}}"
    rf"|[0-9]{{0,25}})(?:[.,][0-9]{{0,60}})?(?:e[-+]?[0-9]{{1,3}})?)"
    rf"(?: ?± ?[0-9.,]{{1,30}})?\s?({UNIT})?[\s*]{{0,99}}",
    re.IGNORECASE,
)
_LIKE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
MISSING = re.compile(r"(?i)\s{0,99}(-?(nan|inf|infinity)|n/?a|null|none|-*|#[A-Z/0]+[!?]|#N/A)\s*")
_OTHER_MARK = {".": ",", ",": "."}


class Cell(NamedTuple):
    digits: str
    unit: str | None


def parse_unit(word: str) -> str | None:
    found = _UNIT.fullmatch(word.lower())
    return found.lastgroup if found else None


def parse_cell(text: str) -> Cell | None:
    if not (found := _CELL.fullmatch(text)):
        return None
    return Cell(found[1].translate(_NO_SPACES), parse_unit(found[2]) if found[2] else None)


def proven_mark(digits: str) -> str | None:
    """Return the decimal mark of a number, or None if its digits do not determine it."""
    last = "," if digits.rfind(",") > digits.rfind(".") else "."
    if last not in digits or _LIKE_THOUSANDS.fullmatch(digits):
        return None
    return last if digits.count(last) == 1 else _OTHER_MARK[last]


def proven_marks(cells: Iterable[Cell]) -> set[str]:
    return {mark for cell in cells if (mark := proven_mark(cell.digits))}


class NumberFormat(NamedTuple):
    """How to turn one column's cells into milliseconds."""

    source: str
    mark: str
    unit: str
    cells_have_units: bool = True
    """False where a flag overrides them."""

    def to_ms(self, cells: Sequence[str]) -> Column:
        """Convert cells to milliseconds. A cell that is not a number gives NaN."""
        plain = cells
        if self.mark == ",":
            plain = [cell.replace(".", "?").replace(",", ".") for cell in cells]
        with suppress(ValueError):
            values: Column = np.array(plain, float)
            return values * UNITS_MS[self.unit]
        return np.array([self._cell_to_ms(cell) for cell in cells])

    def _cell_to_ms(self, text: str) -> float:
        if not (cell := parse_cell(text)):
            return math.nan
        if proven_mark(cell.digits) == _OTHER_MARK[self.mark]:
            marks = {".": "point", ",": "comma"}
            raise InputError(
                f"{self.source} has a decimal {marks[_OTHER_MARK[self.mark]]} in {cell.digits}, "
                f"but is read with a decimal {marks[self.mark]}. Use one mark for all numbers."
            )
        digits = cell.digits.replace(_OTHER_MARK[self.mark], "").replace(",", ".")
        with suppress(ValueError):
            return float(digits) * UNITS_MS[(self.cells_have_units and cell.unit) or self.unit]
        return math.nan
