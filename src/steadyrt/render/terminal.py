"""Shows a record as plain text in 80 columns."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from steadyrt.records.any_record import AnyRecord
from steadyrt.render.document import Code, Element, Facts, Section, ShellCommand, Table
from steadyrt.render.text import printable, shell_word, shortened, text_width
from steadyrt.render.views import sections_of

if TYPE_CHECKING:
    from rich.console import ConsoleOptions, RenderResult

_WIDTH = 80
_INDENT = "  "
_LABEL_WIDTH = 12
_MIN_NAME_WIDTH = 12


def to_text(record: AnyRecord) -> str:
    """Return the text that the record's command prints."""
    groups = (lines for section in sections_of(record) for lines in _line_groups(section))
    return "\n\n".join("\n".join(lines) for lines in groups if lines)


def _line_groups(section: Section) -> Iterator[list[str]]:
    yield list(_titles(section))
    yield [line for text in section.answer for line in _wrap(text, _INDENT)]
    for block in section.blocks:
        yield [line for element in block.elements for line in _element(element)]
    for label, message, finding in section.labelled_findings():
        yield _wrap(f"{message} {finding.remedy}", f"{_INDENT}{label}: ", _INDENT * 2)


def _wrap(text: str, first_prefix: str, prefix: str | None = None) -> list[str]:
    """Break text at spaces. textwrap would count a wide character as one column."""
    lines: list[str] = []
    for spaces, word in re.findall("( *)([^ ]+)", printable(text).rstrip()):
        if not lines:
            lines.append(printable(first_prefix) + spaces + word)
        elif text_width(lines[-1] + spaces + word) <= _WIDTH:
            lines[-1] += spaces + word
        else:
            lines.append((prefix or " " * text_width(first_prefix)) + word)
    return lines


def _titles(section: Section) -> Iterator[str]:
    for title in section.titles:
        label = title.label and f"{title.label}  "
        details = (", " if label else "   ").join(filter(None, title.details))
        lines = _wrap(f"{title.name}   {details}", label)
        if len(lines) > 1:
            lines = _wrap(title.name, label) + _wrap(details, " " * len(label))
        yield from lines


def _element(element: Element) -> Iterable[str]:
    match element:
        case str():
            return _wrap(element, _INDENT)
        case Table():
            return _table(element.compact())
        case Facts():
            return _facts(element)
        case ShellCommand():
            return _command(element)
        case Code():
            return [_INDENT + printable(element.text)]


def _facts(facts: Facts) -> list[str]:
    lines = _wrap(facts.heading, _INDENT, _INDENT * 3)
    for label, text in facts.rows:
        if facts.is_lettered:
            lines += _wrap(text, f"{_INDENT * 2}{label}  ")
        else:
            lines += _wrap(text, _padded_label(label), _padded_label(""))
    return lines


def _padded_label(label: str) -> str:
    return _INDENT + label + " " * max(_LABEL_WIDTH - text_width(label), 1)


def _command(command: ShellCommand) -> list[str]:
    """Break a command's lines with backslashes, so that it can still be pasted."""
    first, *words = map(shell_word, command.words)
    lines = [_padded_label(command.label) + first]
    for number, word in enumerate(words, 1):
        continuation = " \\" if number < len(words) else ""
        if text_width(f"{lines[-1]} {word}{continuation}") <= _WIDTH:
            lines[-1] += f" {word}"
        else:
            lines[-1] += " \\"
            lines.append(_padded_label("") + word)
    return lines


class _Cell(NamedTuple):
    """A cell for rich, with the gap before it. rich's own `Text` cannot shorten in the middle."""

    text: str
    kind: str
    gap: int

    def __rich_measure__(self, *_: object) -> Any:
        from rich.measure import Measurement

        width = text_width(self.text)
        least = min(width, _MIN_NAME_WIDTH) if self.kind == "name" else width
        return Measurement(self.gap + least, self.gap + width)

    def __rich_console__(self, _: object, options: "ConsoleOptions") -> "RenderResult":
        from rich.segment import Segment

        text = shortened(self.text, options.max_width - self.gap)
        indent = options.max_width - text_width(text) if self.kind == "number" else self.gap
        yield Segment(" " * indent + text)


def _table(table: Table) -> Iterator[str]:
    """Draw a table. To fit 80 columns, narrow the gaps and then the names, but never a number."""
    # These imports take 30 ms, so only a table pays for them.
    from rich.console import Console
    from rich.table import Column
    from rich.table import Table as Grid

    headings = [column.text for column in table.columns]
    rows = [headings, *table.rows] if any(headings) else table.rows
    kinds = [column.kind for column in table.columns]
    console = Console(width=10**6, height=1)
    for gap in (3, 2):
        gaps = [len(_INDENT), *(1 if kind == "unit" else gap for kind in kinds[1:])]
        grid = Grid.grid(*(Column(no_wrap=kind != "name") for kind in kinds))
        for row in rows:
            if len(row) == len(kinds):
                grid.add_row(*map(_Cell, map(printable, row), kinds, gaps))
        if (size := console.measure(grid)).maximum <= _WIDTH:
            break
    options = console.options.update_width(max(size.minimum, _WIDTH))
    drawn = ("".join(part.text for part in line) for line in console.render_lines(grid, options))
    # rich has no cell that spans the table, so such rows are put between its lines.
    for row in rows:
        if len(row) == len(kinds):
            yield next(drawn).rstrip()
        else:
            text = row[0].lstrip(" ")
            yield from _wrap(text, _INDENT + row[0].removesuffix(text))
