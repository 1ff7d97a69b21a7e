"""The tables of other tools whose headings alone do not say what the columns contain."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from steadyrt.formats.tables.headings import TIMES, Heading, Role, read_heading
from steadyrt.formats.tables.table import RawTable

_MAX_HEADING_LENGTH = 2000


class _KnownTable(NamedTuple):
    tool: str
    marks: tuple[str, ...]
    """Regular expressions for the headings that the table always has."""
    roles: Mapping[str, Role]
    """The roles of columns, by a regular expression for the heading."""
    unit: str | None = None


_LAYOUTS = (
    _KnownTable(
        "Nsight Systems",
        ("Total Time.*", "Name", "Instances"),
        {
            "Name": "kernel",
            "Total Time.*": "latency",
            "Instances": "launches",
            r"Time ?\(%\)": "share",
            ".*": "other",
        },
    ),
    _KnownTable(
        "perf_analyzer",
        ("Inferences/Second", "p99 latency", "Client Send"),
        {
            "Concurrency|Request Rate": "setting",
            "Inferences/Second": "rate",
            "(Client|Server|Network).*": "other",
        },
        "us",
    ),
    _KnownTable(
        "Google Benchmark",
        ("real_time", "cpu_time", "time_unit"),
        {"name|run_type": "setting", "real_time": "latency", "time_unit": "unit", ".*": "other"},
    ),
    _KnownTable(
        "Google Benchmark",
        ("Benchmark", "Time", "CPU", "Iterations"),
        {"Benchmark": "setting", "Time": "latency", ".*": "other"},
    ),
    _KnownTable("Ultralytics", ("Format", r"Inference time \(ms(/im)?\)"), {"Status.*": "other"}),
    _KnownTable("hyperfine", ("command", "results.times"), {"command": "setting"}, "s"),
)


def likely_tables(text: str) -> Iterator[str]:
    """Yield each text that starts like a known table, which may be anywhere in a long log."""
    for layout in _LAYOUTS:
        last = layout.marks[-1]
        end = re.compile(rf"\n(?:[ \t]*\n(?!\s*(?:\d|(?:[^,;\t\n]*[,;\t]){{3}}))|.*{last})")
        for found in re.finditer(last, text):
            earliest = max(found.start() - _MAX_HEADING_LENGTH, 0)
            start = text.rfind("\n", earliest, found.start()) + 1 or earliest
            line = text[start : start + _MAX_HEADING_LENGTH].partition("\n")[0]
            if all(re.search(mark, line) for mark in layout.marks):
                stop = end.search(text, found.end())
                yield text[start : stop.start() + 1 if stop else None]


def with_layout(table: RawTable) -> RawTable:
    names = [heading.text for heading in table.headings]
    for layout in _LAYOUTS:
        if all(any(re.fullmatch(f"(?i){mark}", name) for name in names) for mark in layout.marks):
            headings = [_declared(layout, name) for name in names]
            return replace(table, headings=headings, tool=layout.tool)
    return table


def _declared(layout: _KnownTable, text: str) -> Heading:
    heading = read_heading(text)
    roles = (role for names, role in layout.roles.items() if re.fullmatch(f"(?i){names}", text))
    role = next(roles, heading.role)
    unit = heading.unit or (layout.unit if role in (*TIMES, "other") else None)
    return heading._replace(role=role, unit=unit)
