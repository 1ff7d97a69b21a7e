"""Numbers in cells: with a unit, a decimal comma, or marks between the thousands."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from steadyrt.errors import InputError

UNITS_MS = {"s": 1e3, "ms": 1.0, "us": 1e-3, "ns": 1e-6}
_UNIT_WORDS = {
    "s": "s|secs?|seconds?",
    "ms": "ms|msecs?|millis|milliseconds?",
    "us": "[u\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}]s|usecs?|micros|microseconds?",
    "ns": "ns|nsecs?|nanos|nanoseconds?",
}
UNIT = "|".join(_UNIT_WORDS.values())
_SPACES = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_NO_SPACES = str.maketrans("", "", _SPACES)
_CELL = re.compile(
    rf"'?([-+]?(?:[0-9]{{1,3}}(?:[{_SPACES}.,][0-9]{{3}}){{1,6}}|[0-9]{{0,25}})"
    rf"(?:[.,][0-9]{{0,30}})?(?<!^[.,])(?:[eE][-+]?[0-9]{{1,3}})?)\s?({UNIT})?",
    re.IGNORECASE,
)
_LIKE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")


class Cell(NamedTuple):
    digits: str
    unit: str | None


class Decimal(NamedTuple):
    mark: str
    doubt: str | None = None
    """A value that could be read either way, where nothing in the column settles it."""


def unit_named(word: str) -> str | None:
    named = (unit for unit, words in _UNIT_WORDS.items() if re.fullmatch(words, word.lower()))
    return next(named, None)


def parse_cell(text: str) -> Cell | None:
    if text.replace(".", "", 1).isdigit() and text.isascii():
        return Cell(text, None)
    found = _CELL.fullmatch(text)
    if not found or not re.match(r"[-+.,]{0,2}[0-9]", found[1]):
        return None
    return Cell(found[1].translate(_NO_SPACES), unit_named(found[2]) if found[2] else None)


def find_decimal(name: str, cells: Sequence[Cell], small_unit: bool, european: bool) -> Decimal:
    """`european` says that the file's separator is the one that goes with decimal commas."""
    proofs: dict[str, str] = {}
    doubt = None
    for digits, _ in cells:
        last = "," if digits.rfind(",") > digits.rfind(".") else "."
        if _LIKE_THOUSANDS.fullmatch(digits):
            doubt = digits if doubt is None or last == "," else doubt
        elif last in digits:
            other = "." if last == "," else ","
            proofs.setdefault(last if digits.count(last) == 1 else other, digits)
    if len(proofs) > 1:
        raise InputError(
            f"{name} has both a decimal point ({proofs['.']}) and a decimal comma "
            f"({proofs[',']}). Make them alike."
        )
    if proofs or doubt is None:
        return Decimal(next(iter(proofs), "."))
    if "," not in doubt:
        return Decimal(".", doubt if european and small_unit else None)
    if european:
        return Decimal(",")
    return Decimal(",", doubt)


def to_float(digits: str, mark: str) -> float:
    try:
        return float(digits.replace("," if mark == "." else ".", "").replace(",", "."))
    except ValueError:
        return math.nan
