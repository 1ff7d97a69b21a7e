"""The tables of other tools, where their headings alone do not say what the columns hold."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from steadyrt.formats.tables.headings import TIMES, Heading, Role, read_heading
from steadyrt.formats.tables.table import Table


class Layout(NamedTuple):
    tool: str
    marks: tuple[str, ...]
    """Text that stands among its headings, in this order."""
    roles: Mapping[str, Role]
    """By a regular expression for the heading."""
    unit: str | None = None


LAYOUTS = (
    Layout(
        "Nsight Systems",
        ("Total Time", "Instances", "Name"),
        {"Name": "kernel", "Total Time.*": "latency", ".*": "other"},
    ),
    Layout(
        "perf_analyzer",
        ("Inferences/Second", "Client Send", "p99 latency"),
        {
            "Concurrency|Request Rate": "setting",
            "Inferences/Second": "rate",
            "(Client|Server|Network).*": "other",
        },
        "us",
    ),
    Layout(
        "Google Benchmark",
        ("real_time", "cpu_time", "time_unit"),
        {"name|run_type": "setting", "real_time": "latency", "time_unit": "unit", ".*": "other"},
    ),
    Layout(
        "Google Benchmark",
        ("Benchmark", "Time", "CPU", "Iterations"),
        {"Benchmark": "setting", "Time": "latency", ".*": "other"},
    ),
    Layout("Ultralytics", ("Format", "Inference time (ms"), {"Status.*": "other"}),
    Layout("hyperfine", ("command", "results.times"), {"command": "setting"}, "s"),
)


def known_tables(text: str) -> Iterator[str]:
    """Yield the text of each table of a known layout, which may stand anywhere in a long log."""
    for layout in LAYOUTS:
        for found in re.finditer(re.escape(layout.marks[-1]), text):
            start = text.rfind("\n", max(found.start() - 2000, 0), found.start()) + 1
            if found.start() - start < 2000 and _has_marks(layout, text[start : found.end()]):
                end = re.compile(rf"\n(?:[ \t]*\n|.*{re.escape(found[0])})").search(
                    text, found.end()
                )
                yield text[start : end.start() + 1 if end else None]


def with_layout(table: Table) -> Table:
    names = " ".join(heading.text for heading in table.headings)
    for layout in LAYOUTS:
        if _has_marks(layout, names):
            headings = [_declared(layout, heading.text) for heading in table.headings]
            return replace(table, headings=headings, tool=layout.tool)
    return table


def _has_marks(layout: Layout, line: str) -> bool:
    at = 0
    return all((at := line.find(mark, at)) >= 0 for mark in layout.marks)


def _declared(layout: Layout, text: str) -> Heading:
    heading = read_heading(text)
    roles = (role for names, role in layout.roles.items() if re.fullmatch(names, text))
    role = next(roles, heading.role)
    unit = heading.unit or (layout.unit if role in (*TIMES, "other") else None)
    return heading._replace(role=role, unit=unit)
