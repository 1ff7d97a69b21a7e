"""Shows records as one page, which needs no other file, no network and no script."""

from collections.abc import Iterator, Sequence
from itertools import count

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from steadyrt.records.any_record import AnyRecord
from steadyrt.render.chapters import Chapter, chapters
from steadyrt.render.charts.canvas import Chart, to_svg
from steadyrt.render.document import Section
from steadyrt.render.text import printable
from steadyrt.render.views import call_view, lacks_samples

_MAX_ROWS = 200
# A record can contain a thousand runs or many devices, and each chart takes time and space.
_MAX_CHARTS = 32
_TEMPLATES = Environment(
    loader=PackageLoader("steadyrt.render"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: printable(value) if type(value) is str else value,
)


def to_html(records: Sequence[tuple[str, AnyRecord]], title: str | None = None) -> str:
    articles = [
        (chapter, list(_with_charts(chapter, f"record-{number}")))
        for number, chapter in enumerate(chapters(records, _MAX_ROWS), 1)
    ]
    numbers = count(1)

    def svg(chart: Chart, narrow: bool) -> Markup:
        return Markup(to_svg(chart, f"chart-{next(numbers)}", narrow=narrow))

    return _TEMPLATES.get_template("page.html").render(articles=articles, title=title, svg=svg)


def _with_charts(chapter: Chapter, anchor: str) -> Iterator[tuple[Section, str, list[Chart], str]]:
    """Yield each section with its anchor, its charts and a note on missing charts."""
    remaining, record = _MAX_CHARTS, chapter.record
    for number, section in enumerate(chapter.sections, 1):
        possible = call_view(record, "charts", "charts", section.subject or record, record)
        charts, note = list(filter(None, possible)), ""
        if len(charts) > remaining:
            charts = charts[:remaining]
            note = f"Some charts are left out here. A record gets at most {_MAX_CHARTS}."
        elif number == 1 and lacks_samples(record):
            note = "This record lacks its raw samples, so no chart can use them. -o saves them."
        remaining -= len(charts)
        yield section, f"{anchor}-{number}", charts, note
