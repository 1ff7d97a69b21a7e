"""Lines as rows of cells, whatever separates them."""

import csv
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import TypeVar

from steadyrt.formats.tables.cells import UNIT, parse_cell

T = TypeVar("T")

MOST = 0.6
_SAMPLE = 60
_LONGEST_LINE = 100_000
_BEFORE_UNIT = re.compile(rf"(?<=[0-9]) (?=(?:{UNIT})\b)|(?<=\w) (?=[(\[])")


def sample(items: Sequence[T]) -> Sequence[T]:
    """Some items from all over, so that titles and totals are a small part of them."""
    return items[:: len(items) // _SAMPLE + 1]


def split_cells(line: str, separator: str) -> list[str]:
    """An empty separator leaves the line whole, and a space stands for any white space."""
    if separator == " ":
        return [cell.strip("\"',") for cell in _BEFORE_UNIT.sub("", line).split()]
    if not separator:
        return [line.strip().strip('",;')]
    if '"' in line and len(line) < _LONGEST_LINE:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(separator)
    return [cell.strip() for cell in cells]


def find_separator(lines: Sequence[str]) -> str:
    data = [line.strip(" ") for line in sample(lines) if re.search(r"[0-9]", line)]

    def most(pattern: str) -> bool:
        return sum(bool(re.search(pattern, line)) for line in data) >= MOST * len(data)

    for separator in "\t;|":
        if most(re.escape(separator)):
            return separator
    if sum(bool(parse_cell(line.strip('",'))) for line in data) >= MOST * len(data):
        return "," if most(r"^[0-9]+,[0-9.]*$") and _two_columns(lines) else ""
    heading = next((line for line in lines if not re.search(r"(?<![\w.])[0-9]", line)), "")
    # In "3  1,25" the comma is a decimal one.
    if most(r"^[^.]*[0-9]\s+[0-9]+,[0-9]") and "," not in heading:
        return " "
    return "," if most(",") else " "


def _two_columns(lines: Sequence[str]) -> bool:
    """Whether 1,250 is two cells: under two headings, or with a count in the first."""
    firsts = [re.match(r"\s*([0-9]{1,18})(?:,|\s*$)", line) for line in lines[:200]]
    start = next((index for index, first in enumerate(firsts) if first), 0)
    if start and re.fullmatch(r'[^,]*,(?! )"?[^,]+', lines[start - 1].strip()):
        return True
    counts = [int(first[1]) for first in firsts if first]
    return len(counts) > 2 and all(b == a + 1 for a, b in pairwise(counts))
