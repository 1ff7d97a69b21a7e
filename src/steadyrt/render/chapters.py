"""A record as a report tells it, in Markdown or as a page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from steadyrt.formats.record_file import AnyRecord
from steadyrt.render.document import Element, Section, Title, Topic
from steadyrt.render.provenance import environment_block, kind_of, repeat_block
from steadyrt.render.views import outline


@dataclass(frozen=True)
class Chapter:
    record: AnyRecord
    about: str
    """Its command, its date and its file."""
    sections: list[Section]
    closing: Section
    """The environment, and how to repeat it."""


def chapters(records: Sequence[tuple[str, AnyRecord]], most: int) -> list[Chapter]:
    """A long list gets `most` rows."""
    return [_chapter(record, name if len(records) > 1 else "", most) for name, record in records]


def _chapter(record: AnyRecord, name: str, most: int) -> Chapter:
    date = record.created.replace("T", " ").replace("+00:00", " UTC")
    sections = [one for one in outline(record, most) if one.titles or one.blocks or one.findings]
    for section in sections:
        section.titles = section.titles or [Title("These files together")]
    return Chapter(
        record,
        " · ".join(
            filter(
                None, (" ".join((record.command or ["steadyrt", kind_of(record)])[:2]), date, name)
            )
        ),
        sections,
        Section(blocks=[environment_block(record), repeat_block(record)]),
    )


def by_topic(section: Section) -> Iterator[tuple[Topic, list[Element]]]:
    """Every topic in order, with what the section has on it, which may be nothing."""
    for topic in Topic:
        blocks = (block for block in section.blocks if block.topic is topic)
        yield topic, [element for block in blocks for element in block.elements]
