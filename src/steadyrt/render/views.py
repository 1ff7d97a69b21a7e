"""Finds the functions that show a record, in the folder of the command that made it.

A command's `view.py` has `sections(record, most)`. It may also have `traces(record)` for its raw
samples, `csv_traces(record)` for more samples that only CSV shows, and `machines(record)` for the
devices of a fleet. Its `charts.py`, if there is one, has `charts(subject, record)`. Its
`results.py`, if there is one, has `results(record)` for the main figures.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from steadyrt.records.any_record import AnyRecord
from steadyrt.render.document import Section
from steadyrt.render.results import Result
from steadyrt.render.traces import Trace


def call_view(record: AnyRecord, module: str, name: str, *arguments: object) -> list[Any]:
    """Call a function of the record's command. Return an empty list if it has no such function."""
    path = f"steadyrt.commands.{record.__struct_config__.tag}.{module}"
    function = getattr(find_spec(path) and import_module(path), name, None)
    return list(function(*arguments)) if function else []


def sections_of(record: AnyRecord, most: int | None = None) -> list[Section]:
    """Return the record's sections. A long list gets `most` rows; with None, as in a terminal."""
    return call_view(record, "view", "sections", record, most)


def results(record: AnyRecord) -> list[Result]:
    """Return the record's main figures. A command that times nothing has none."""
    return call_view(record, "results", "results", record)


def traces(record: AnyRecord) -> list[Trace]:
    """Return the runs whose samples the record contains."""
    return list(filter(None, call_view(record, "view", "traces", record)))


def lacks_samples(record: AnyRecord) -> bool:
    """Return whether the record counts queries that it does not contain, as after `--json`."""
    return not all(call_view(record, "view", "traces", record))
