"""Finds how a record is shown, in the folder of the command that made it.

A command's `view.py` has `sections(record, most)`, and `traces(record)` if the record holds
samples. If the record has charts, its `charts.py` has `charts(subject, record)`.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from steadyrt.records.any_record import AnyRecord
from steadyrt.render.document import Section
from steadyrt.render.traces import Trace

if TYPE_CHECKING:
    from steadyrt.render.charts.canvas import Chart


def outline(record: AnyRecord, most: int | None = None) -> list[Section]:
    """Return the record's sections. A long list gets `most` rows; with None, as in a terminal."""
    sections: list[Section] = _function(record, "view", "sections")(record, most)
    return sections


def traces(record: AnyRecord) -> list[Trace]:
    """Return the runs whose samples the record holds."""
    return list(filter(None, _function(record, "view", "traces")(record)))


def lacks_samples(record: AnyRecord) -> bool:
    """Return whether the record counts queries that it does not hold, as after `--json`."""
    return any(trace is None for trace in _function(record, "view", "traces")(record))


def charts_of(section: Section, record: AnyRecord) -> "list[Chart]":
    """Return a section's charts, which are not drawn yet."""
    charts = _function(record, "charts", "charts")
    return list(filter(None, charts(section.subject or record, record)))


def _function(record: AnyRecord, module: str, name: str) -> Any:
    """Return the command's function, or one that returns an empty list if it has none."""
    path = f"steadyrt.commands.{record.__struct_config__.tag}.{module}"
    return getattr(find_spec(path) and import_module(path), name, lambda *_: [])
