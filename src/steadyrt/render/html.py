"""Records as one page, which needs no other file, no network and no script."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from steadyrt.formats.record_file import AnyRecord
from steadyrt.records.profiling import Profiling
from steadyrt.render.chapters import Chapter, by_topic, chapters
from steadyrt.render.charts.canvas import Chart, to_svg
from steadyrt.render.document import Element, Section, Topic, finding_label, finding_message
from steadyrt.render.text import printable
from steadyrt.render.views import charts_of, lacks_samples

_MOST_ROWS = 200
# A record can hold a thousand runs or many devices, and each chart takes time and room.
_MOST_CHARTS = 32
_LEFT_OUT = f"Some charts are left out here: a record gets {_MOST_CHARTS}."
_NO_SAMPLES = "This record lacks its raw samples, so some charts are missing. -o keeps them."


class _Part(NamedTuple):
    topic: Topic
    charts: list[Chart]
    elements: list[Element]


class _Laid(NamedTuple):
    section: Section
    anchor: str
    parts: list[_Part]
    note: str = ""


def to_html(records: Sequence[tuple[str, AnyRecord]]) -> str:
    laid = [
        (chapter, _lay_out(chapter, f"record-{number}"), _parts(chapter.closing, []))
        for number, chapter in enumerate(chapters(records, _MOST_ROWS), 1)
    ]
    numbers = count(1)

    def svg(chart: Chart, narrow: bool) -> Markup:
        return Markup(to_svg(chart, f"chart-{next(numbers)}", narrow=narrow))

    page = _templates().get_template("page.html")
    return page.render(
        chapters=laid,
        svg=svg,
        finding_label=finding_label,
        finding_message=finding_message,
        element_kind=lambda element: type(element).__name__,
    )


def _templates() -> Environment:
    return Environment(
        loader=PackageLoader("steadyrt.render"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )


def _lay_out(chapter: Chapter, anchor: str) -> list[_Laid]:
    laid, room, record = [], _MOST_CHARTS, chapter.record
    for number, section in enumerate(chapter.sections, 1):
        charts, note = charts_of(section, record), ""
        if len(charts) > room:
            charts, note = charts[:room], _LEFT_OUT
        elif number == 1 and lacks_samples(record) and not isinstance(record, Profiling):
            note = _NO_SAMPLES
        room -= len(charts)
        laid.append(_Laid(section, f"{anchor}-{number}", _parts(section, charts), note))
    return laid


def _parts(section: Section, charts: list[Chart]) -> list[_Part]:
    parts = (
        _Part(topic, [chart for chart in charts if chart.topic is topic], elements)
        for topic, elements in by_topic(section)
    )
    return [part for part in parts if part.charts or part.elements]
