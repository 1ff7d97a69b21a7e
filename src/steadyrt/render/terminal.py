"""A record in 80 columns, the answer first."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence

from steadyrt.formats.record_file import AnyRecord
from steadyrt.render.document import (
    Code,
    Command,
    Element,
    Facts,
    Paragraph,
    Section,
    Table,
    Title,
    finding_label,
    finding_message,
)
from steadyrt.render.text import printable, shell_word, shortened
from steadyrt.render.views import outline

WIDTH = 80
_INDENT = "  "
_LABEL_WIDTH = 12
_NARROWEST_NAME = 12


def to_text(record: AnyRecord) -> str:
    """The text that the record's command prints."""
    return format_sections(outline(record))


def format_sections(sections: Iterable[Section]) -> str:
    groups = (lines for section in sections for lines in _groups(section))
    return "\n\n".join("\n".join(lines) for lines in groups if lines)


def _groups(section: Section) -> Iterator[list[str]]:
    yield [line for title in section.titles for line in _title(title)]
    yield [line for text in section.answer for line in _wrap(text, _INDENT)]
    for block in section.blocks:
        yield [line for element in block.elements for line in _element(element)]
    for finding in section.findings:
        text = f"{finding_message(finding, section.names_sources)} {finding.remedy}"
        yield _wrap(text, f"{_INDENT}{finding_label(finding)}: ", _INDENT * 2)


def _wrap(text: str, first: str = "", rest: str | None = None) -> list[str]:
    return textwrap.wrap(
        printable(text),
        WIDTH,
        initial_indent=printable(first),
        subsequent_indent=" " * len(first) if rest is None else rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _title(title: Title) -> list[str]:
    """The name gets a line of its own if the details do not fit beside it."""
    label = title.label and f"{title.label}  "
    details = (", " if label else "   ").join(filter(None, title.details))
    lines = _wrap(f"{title.name}   {details}", label)
    if len(lines) == 1:
        return lines
    return _wrap(title.name, label) + _wrap(details, " " * len(label))


def _element(element: Element) -> list[str]:
    match element:
        case Paragraph():
            return _wrap(element.text, _INDENT)
        case Table():
            return _table(element.filled())
        case Facts():
            return _facts(element)
        case Command():
            return _command(element)
        case Code():
            return [_INDENT + printable(element.text)]


def _facts(facts: Facts) -> list[str]:
    listed = facts.lettered
    lines = _wrap(facts.heading, _INDENT, _INDENT * 3)
    for label, text in facts.rows:
        start = f"{_INDENT}{label}  " if listed else f"{label:<{_LABEL_WIDTH - 1}} "
        lines += _wrap(text, _INDENT + start, None if listed else _INDENT + " " * _LABEL_WIDTH)
    return lines


def _command(command: Command) -> list[str]:
    """Broken with backslashes, so that it can still be pasted."""
    first, *words = map(shell_word, command.words)
    lines = [f"{_INDENT}{command.label:<{_LABEL_WIDTH - 1}} {first}"]
    for number, word in enumerate(words, 1):
        if len(lines[-1]) + 1 + len(word) <= WIDTH - 2 * (number < len(words)):
            lines[-1] += f" {word}"
        else:
            lines[-1] += " \\"
            lines.append(f"{_INDENT}{'':<{_LABEL_WIDTH}}{word}")
    return lines


def _table(table: Table) -> list[str]:
    headings = [column.heading for column in table.columns]
    rows = [list(map(printable, row)) for row in [headings] * any(headings) + list(table.rows)]
    full = [row for row in rows if len(row) == len(headings)]
    widths = [max(map(len, cells)) for cells in zip(*full, strict=True)]
    gaps = _fit(table, widths)

    def line(row: Sequence[str]) -> str:
        cells = (
            " " * gap + (str.rjust if column.kind == "number" else str.ljust)(cell, width)
            for cell, column, width, gap in zip(
                map(shortened, row, widths), table.columns, widths, gaps, strict=True
            )
        )
        return (_INDENT + "".join(cells)).rstrip()

    return [
        text
        for row in rows
        for text in ([line(row)] if len(row) == len(headings) else _wrap(row[0], _INDENT))
    ]


def _fit(table: Table, widths: list[int]) -> list[int]:
    """The gap before each column. Narrows the widest names in `widths` until the table fits."""
    names = [index for index, column in enumerate(table.columns) if column.kind == "name"]
    for gap in (3, 2):
        gaps = [0, *(1 if column.kind == "unit" else gap for column in table.columns[1:])]
        room = WIDTH - len(_INDENT) - sum(gaps)
        if sum(widths) <= room:
            return gaps
    for index in names:
        widths[index] = min(widths[index], WIDTH)
    while names and sum(widths) > room:
        widest = max(names, key=widths.__getitem__)
        if widths[widest] <= _NARROWEST_NAME:
            break
        widths[widest] -= 1
    return gaps
