"""The content of a record's output, as plain text that the terminal, Markdown and HTML format."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Literal, NamedTuple

from steadyrt.records.finding import Finding
from steadyrt.render.text import more_in_json, shell_word


class Topic(Enum):
    """The headings of a report, in their order. A terminal shows none."""

    RESULT = "Result"
    """The main table. It stands before the notes and before every chart, even one of its own."""
    TIME = "Latency over time"
    DISTRIBUTION = "Distribution"
    FIGURES = "Figures"
    BUILDS = "Builds side by side"
    VARIATION = "Sources of variation"
    COMPARISON = "Comparison"
    WARMUP = "Warm-up"
    CLOCKS = "Clocks"
    IDLE = "After a pause"
    LAYERS = "Layers"
    TACTICS = "Tactic differences"
    DETERMINISM = "Determinism"
    MACHINE = "The machine"
    DETAILS = "Details"
    GUIDE = ""
    """It needs no heading, since its section has a title."""
    ENVIRONMENT = "Environment"
    REPEAT = "To repeat it"


class Title(NamedTuple):
    name: str
    details: Sequence[str | None] = ()
    label: str = ""
    """A or B, where a section has several subjects."""


class Heading(NamedTuple):
    text: str = ""
    kind: Literal["text", "number", "unit", "name"] = "text"
    """A unit stands close to its number. A name is shortened if the table is too wide."""

    @classmethod
    def numbers(cls, *texts: str) -> list["Heading"]:
        return [cls(text, "number") for text in texts]


@dataclass(frozen=True)
class Table:
    """A row of one cell spans the table. A column that no row fills is left out."""

    columns: Sequence[Heading]
    rows: Sequence[Sequence[str]]
    flagged: Collection[int] = ()
    """The rows that a page highlights. Their text must give the reason."""

    def __bool__(self) -> bool:
        return bool(self.rows)

    def first(self, most: int) -> "Table":
        """Return the first rows, and a row that counts the others."""
        rest = [[more_in_json(len(self.rows) - most)]] if self.rows[most:] else []
        return Table(self.columns, [*self.rows[:most], *rest], self.flagged)

    def compact(self, *, join_units: bool = False) -> "Table":
        """Return the table without its empty columns, and optionally each unit with its number."""
        groups: list[list[int]] = []
        for index, column in enumerate(self.columns):
            if join_units and groups and column.kind == "unit":
                groups[-1].append(index)
            elif any(row[index] for row in self.rows if len(row) > 1):
                groups.append([index])
        rows = [
            [" ".join(row[i] for i in group).rstrip() for group in groups] if len(row) > 1 else row
            for row in self.rows
        ]
        return Table([self.columns[group[0]] for group in groups], rows, self.flagged)


class Facts:
    """Labelled lines. One with no text is left out, and one with no label continues the last."""

    def __init__(self, rows: Iterable[tuple[str, str | None]], heading: str = "") -> None:
        self.rows = [(label, text) for label, text in rows if text]
        self.heading = heading

    def __bool__(self) -> bool:
        return bool(self.rows or self.heading)

    @property
    def is_lettered(self) -> bool:
        """Whether the labels are single letters, such as A and B, which are shown as a list."""
        return bool(self.heading) and all(len(label) == 1 for label, _ in self.rows)


@dataclass(frozen=True)
class Code:
    text: str
    language: Literal["sh", "python"] = "sh"


@dataclass(frozen=True)
class ShellCommand:
    label: str
    words: Sequence[str]

    def __bool__(self) -> bool:
        return bool(self.words)


ReportElement = str | Table | Facts | Code
"""A `str` is a paragraph."""
Element = ReportElement | ShellCommand
LabelledFinding = tuple[str, str, Finding]


class Block:
    """Elements that are shown together. Empty ones are left out."""

    def __init__(self, topic: Topic, *elements: Element | None) -> None:
        self.topic = topic
        self.elements = [element for element in elements if element]

    def __bool__(self) -> bool:
        return bool(self.elements)


@dataclass
class Section:
    """One subject. Most records have one; `explain` has one for each thing that it read."""

    titles: Sequence[Title] = ()
    answer: Sequence[str] = ()
    """Paragraphs, the main one first."""
    blocks: Sequence[Block] = ()
    findings: Sequence[Finding] = ()
    names_sources: bool = False
    """Whether a finding says which file or run it is about."""
    subject: object = None
    """The part of the record that a page draws charts of. None is the whole record."""

    def __post_init__(self) -> None:
        self.answer = list(filter(None, self.answer))
        self.blocks = list(filter(None, self.blocks))

    @property
    def name(self) -> str:
        return " against ".join(title.name for title in self.titles)

    @property
    def has_result(self) -> bool:
        return bool(self.answer or self.findings)

    def labelled_findings(self) -> Iterator[LabelledFinding]:
        """Yield each finding's label, its message as it is shown, and the finding."""
        for finding in self.findings:
            message = finding.message
            if self.names_sources and finding.source and finding.source not in message:
                message = f"{finding.source}: {message}"
            yield "note" if finding.severity == "info" else finding.severity, message, finding

    def findings_around_result(self) -> tuple[list[LabelledFinding], list[LabelledFinding]]:
        """Return the findings that a report shows before its main table, and those after it.

        A warning limits what the table means, so only notes come after it.
        """
        found = list(self.labelled_findings())
        if all(block.topic is not Topic.RESULT for block in self.blocks):
            return found, []
        notes = [one for one in found if one[2].severity == "info"]
        return [one for one in found if one not in notes], notes

    def by_topic(self) -> dict[Topic, list[ReportElement]]:
        """Return the elements for every topic, in the simpler forms that a report uses."""
        topics: dict[Topic, list[ReportElement]] = {topic: [] for topic in Topic}
        for block in self.blocks:
            for element in block.elements:
                if isinstance(element, Table):
                    element = element.compact(join_units=True)
                elif isinstance(element, ShellCommand):
                    topics[block.topic].append(f"{element.label.capitalize()}:")
                    element = Code(" ".join(map(shell_word, element.words)))
                topics[block.topic].append(element)
        return topics
