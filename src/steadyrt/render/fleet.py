"""The title and the table for the results of several devices."""

from collections.abc import Sequence

from steadyrt.analysis.grouping import group_by
from steadyrt.records.bench import Environment
from steadyrt.records.machine import Place
from steadyrt.render.conditions import short_name
from steadyrt.render.document import Heading, Table, Title
from steadyrt.render.text import counted

Machines = list[tuple[Place, Environment | None]]
"""What a view's `machines` returns."""


def fleet_title(name: str, places: Sequence[Place], alone: Title) -> Title:
    """Return the title for several devices. `alone` is the title for one of them."""
    if len(places) < 2:
        return alone
    devices, kinds = counted(len(places), "device"), len({place.kind for place in places})
    details = [*alone.details, devices] if kinds == 1 else [f"{devices} of {kinds} kinds"]
    return Title(short_name(name), details)


def table_by_kind(columns: list[Heading], rows: list[tuple[Place, list[str]]]) -> Table | None:
    if len(rows) < 2:
        return None
    kinds, lines = group_by(rows, lambda row: row[0].kind), []
    for kind, own in kinds.items():
        if len(kinds) > 1:
            lines.append([f"{kind}:"])
        lines += [[place.name, *cells] for place, cells in own]
    return Table([Heading("device", "name"), *columns], lines)
