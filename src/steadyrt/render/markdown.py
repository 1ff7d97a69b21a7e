"""Shows records as Markdown, for a pull request or a forum."""

import re
from collections.abc import Iterator, Sequence

from steadyrt.records.any_record import AnyRecord
from steadyrt.render.chapters import chapters
from steadyrt.render.document import (
    Code,
    Facts,
    LabelledFinding,
    ReportElement,
    Section,
    Table,
    Topic,
)
from steadyrt.render.text import joined, printable

_MAX_ROWS = 20
# Markup, and what sites make into mentions, links, emoji, formulas or dashes. A backslash does not
# stop those, so a word with any of it is set as code.
_NOT_PROSE = re.compile(r"[\\`*_\[\]<>|~$@#&^{}]|--|://|:(?!\d\d:)[\w+-]+:|\w\.[A-Za-z]{2}")
_WORD = re.compile(r"(\(?)(.*?)([.,;:)]{0,3})")
# A finding quotes a log's line or a command in backticks.
_QUOTE_OR_WORD = re.compile(r"(\(?`[^`]+`[.,;:)]{0,3})(?!\S)|(\S+)")
_LIST_MARK = re.compile(r"^([-+=]|\d+[.)](?= |$))")


def to_markdown(records: Sequence[tuple[str, AnyRecord]], title: str | None = None) -> str:
    texts = []
    for chapter in chapters(records, _MAX_ROWS):
        parts = (part for one in (*chapter.sections, chapter.closing) for part in _section(one))
        texts.append(joined(*parts, _line(chapter.byline), separator="\n\n"))
    heading = f"## {_text(title)}\n\n" if title else ""
    return heading + "\n\n---\n\n".join(texts) + "\n"


def _section(section: Section) -> Iterator[str]:
    for title in section.titles:
        yield f"### {title.label and f'{_text(title.label)}: '}{_text(title.name)}"
        yield _line(" · ".join(filter(None, title.details)))
    yield from map(_line, section.answer)
    before, after = section.findings_around_result()
    yield _findings(before)
    for topic, elements in section.by_topic().items():
        if elements:
            yield topic.value and f"#### {topic.value}"
            yield from map(_element, elements)
        if topic is Topic.RESULT:
            yield _findings(after)


def _findings(findings: Sequence[LabelledFinding]) -> str:
    return "\n".join(
        f"- **{label.capitalize()}:** " + _text_with_quotes(f"{message} {finding.remedy}")
        for label, message, finding in findings
    )


def _element(element: ReportElement) -> str:
    match element:
        case str():
            return _line(element)
        case Table():
            return _table(element)
        case Facts():
            rows = (
                f"- **{_text(label)}:** {_text(text)}" if label.strip() else f"  - {_line(text)}"
                for label, text in element.rows
            )
            return (f"{_line(element.heading)}\n\n" + "\n".join(rows)).strip()
        case Code():
            fence = "`" * max(_longest_ticks(element.text) + 1, 3)
            return f"{fence}{element.language}\n{printable(element.text)}\n{fence}"


def _table(table: Table) -> str:
    def line(cells: Sequence[str]) -> str:
        padded = [*cells, *[""] * (len(table.columns) - len(cells))]
        return f"| {' | '.join(padded)} |"

    def cell(text: str) -> str:
        return ("&emsp;" if text.startswith("  ") else "") + _text(text).replace("|", "\\|")

    rules = ["--:" if column.kind == "number" else ":--" for column in table.columns]
    headings = [cell(column.text) for column in table.columns]
    return "\n".join(map(line, [headings, rules, *(list(map(cell, row)) for row in table.rows)]))


def _line(text: str) -> str:
    """Escape text that starts a line, where some characters would start a list."""
    return _LIST_MARK.sub(lambda mark: f"{mark[0][:-1]}\\{mark[0][-1]}", _text(text))


def _text(text: str) -> str:
    return " ".join(map(_word, printable(text).split()))


def _text_with_quotes(text: str) -> str:
    """Escape text, but keep what is in backticks as one piece of code."""
    parts = _QUOTE_OR_WORD.findall(printable(text))
    return " ".join(quote or _word(word) for quote, word in parts)


def _word(word: str) -> str:
    parts = _WORD.fullmatch(word)
    if not (parts and _NOT_PROSE.search(word)):
        return word
    before, name, after = parts.groups()
    ticks = "`" * (_longest_ticks(name) + 1)
    space = " " if len(ticks) > 1 else ""
    return f"{before}{ticks}{space}{name}{space}{ticks}{after}"


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
