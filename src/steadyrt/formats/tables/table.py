"""The headings and rows of a table, from any kind of file."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, compress, islice, pairwise

from steadyrt.formats.tables.cells import MISSING, Cell, parse_cell
from steadyrt.formats.tables.headings import Heading

MAJORITY = 0.6
SAMPLE_ROWS = 1000
MAX_COLUMNS = 200
# Why a row is left out.
TOTAL, UNTIMED, UNUSABLE = "total or summary", "not timed", "no usable time"
_BLOCK_CHARACTERS = 1 << 16


@dataclass
class RawTable:
    headings: list[Heading]
    rows: Callable[[], Iterator[Sequence[str]]]
    """Each call reads them again, so that a large file's cells are never all in memory."""
    title: Sequence[str] = ()
    separator: str = ""
    decimal: str | None = None
    """The decimal mark, if the format fixes it."""
    tool: str | None = None
    left_out: dict[str, int] = field(default_factory=dict)
    """The number of rows that `rows` skips, by reason."""
    damaged: bool = False
    last_line_open: bool = False
    """No line break follows the last row, so it may have been cut."""

    @cached_property
    def sample(self) -> list[list[str]]:
        """Each column's cells in the first rows."""
        rows = [row for row in islice(self.rows(), SAMPLE_ROWS) if any(row)]
        columns = range(len(self.headings))
        return [[row[col].strip() if col < len(row) else "" for row in rows] for col in columns]

    @cached_property
    def numbers(self) -> dict[int, list[Cell]]:
        """The sample's numbers, for the columns that mostly contain numbers."""
        parsed = [list(map(parse_cell, cells)) for cells in self.sample]
        # Notes and rulers have no number in any column.
        counted = [any(row) for row in zip(*parsed, strict=True)]
        numbers = {}
        for column, cells in enumerate(self.sample):
            found = [cell for cell in parsed[column] if cell]
            filled = sum(not MISSING.fullmatch(cell) for cell in compress(cells, counted))
            if found and len(found) >= filled / 2:
                numbers[column] = found
        return numbers

    def columns_with(self, *roles: str | None) -> list[int]:
        return [col for col, heading in enumerate(self.headings) if heading.role in roles]

    def rises(self, column: int) -> bool:
        """Return whether a column rises like an index or a timestamp. It may restart."""
        ups, downs = self.ups_and_downs(column)
        return ups >= 2 and downs <= ups / 8

    def ups_and_downs(self, column: int) -> tuple[int, int]:
        digits = [cell.digits.replace(",", ".") for cell in self.numbers.get(column, ())]
        steps = [b - a for a, b in pairwise(float(d) for d in digits if d.count(".") < 2)]
        return sum(step > 0 for step in steps), sum(step < 0 for step in steps)


def blocks(text: str, start: int = 0, separator: str = "\n") -> Iterator[str]:
    """Yield the text in pieces that end at a separator, without that separator."""
    while start < len(text):
        end = text.find(separator, start + _BLOCK_CHARACTERS)
        end = len(text) if end < 0 else end
        yield text[start:end]
        start = end + 1


def lines_of(text: str, start: int = 0) -> Iterator[str]:
    return chain.from_iterable(block.split("\n") for block in blocks(text, start))
