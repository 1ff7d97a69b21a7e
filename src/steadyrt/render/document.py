"""What is said of a record, before it takes the form of a terminal, Markdown or a page.

Every string here is plain text, unescaped and unwrapped.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from itertools import pairwise
from typing import Literal, NamedTuple

from steadyrt.records.finding import Finding
from steadyrt.render.text import shell_word


class Topic(Enum):
    """The headings of a report, in their order. A terminal shows none."""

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
    """Its section's title says what it is."""
    ENVIRONMENT = "Environment"
    REPEAT = "To repeat it"


class Title(NamedTuple):
    name: str
    details: Sequence[str | None] = ()
    label: str = ""
    """A or B, where a section has several subjects."""


@dataclass(frozen=True)
class Paragraph:
    text: str

    def __bool__(self) -> bool:
        return bool(self.text)


class Column(NamedTuple):
    heading: str = ""
    kind: Literal["text", "number", "unit", "name"] = "text"
    """A unit follows its number closely. A name loses its middle where space runs out."""


@dataclass(frozen=True)
class Table:
    """A row of one cell spans the table. A column that no row fills is left out."""

    columns: Sequence[Column]
    rows: Sequence[Sequence[str]]
    flagged: Collection[int] = ()
    """The rows that deserve a second look. Their text has to say so too."""

    def __bool__(self) -> bool:
        return bool(self.rows)

    def filled(self) -> "Table":
        full = [row for row in self.rows if len(row) > 1]
        kept = [index for index in range(len(self.columns)) if any(row[index] for row in full)]
        rows = [[row[index] for index in kept] if len(row) > 1 else row for row in self.rows]
        return Table([self.columns[index] for index in kept], rows, self.flagged)

    def without_units(self) -> "Table":
        """Each unit in the cell of its number."""
        kept = [index for index, column in enumerate(self.columns) if column.kind != "unit"]
        spans = list(pairwise([*kept, len(self.columns)]))
        rows = [
            [" ".join(row[start:end]).rstrip() for start, end in spans] if len(row) > 1 else row
            for row in self.rows
        ]
        return Table([self.columns[index] for index in kept], rows, self.flagged)


class Facts:
    """Labelled lines. One with no text is left out, and one with no label continues the last."""

    def __init__(self, rows: Iterable[tuple[str, str]], heading: str = "") -> None:
        self.rows = [(label, text) for label, text in rows if text]
        self.heading = heading

    def __bool__(self) -> bool:
        return bool(self.rows or self.heading)

    @property
    def lettered(self) -> bool:
        """Labels of one letter, A and B, stand under their heading like a list."""
        return bool(self.heading) and all(len(label) == 1 for label, _ in self.rows)


@dataclass(frozen=True)
class Code:
    text: str
    language: Literal["sh", "python"] = "sh"


@dataclass(frozen=True)
class Command:
    label: str
    words: Sequence[str]
    """Unquoted."""

    def __bool__(self) -> bool:
        return bool(self.words)

    @property
    def code(self) -> Code:
        return Code(" ".join(map(shell_word, self.words)))


Element = Paragraph | Table | Facts | Command | Code


class Block:
    """Elements that stand together. Empty ones are left out."""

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
    findings: Sequence[Finding] = field(default_factory=list)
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
    def tells(self) -> bool:
        """Whether a summary has anything to say of it."""
        return bool(self.answer or self.findings)


def finding_label(finding: Finding) -> str:
    return "note" if finding.severity == "info" else finding.severity


def finding_message(finding: Finding, with_source: bool) -> str:
    source = finding.source if with_source else None
    named = f"{source}: " if source and source not in finding.message else ""
    return named + finding.message
