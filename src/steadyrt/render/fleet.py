"""The devices of an experiment that was spread over several."""

from collections.abc import Sequence
from itertools import groupby

from steadyrt.records.fleet import Place
from steadyrt.render.conditions import short_name
from steadyrt.render.document import Column, Table, Title
from steadyrt.render.text import counted


def fleet_title(name: str, places: Sequence[Place], alone: Title) -> Title:
    """`alone` describes one of them."""
    if len(places) < 2:
        return alone
    devices, kinds = counted(len(places), "device"), len({place.kind for place in places})
    details = [*alone.details, devices] if kinds == 1 else [f"{devices} of {kinds} kinds"]
    return Title(short_name(name), details)


def table_by_kind(columns: list[Column], rows: list[tuple[Place, list[str]]]) -> Table | None:
    if len(rows) < 2:
        return None
    kinds, lines = list(dict.fromkeys(place.kind for place, _ in rows)), list[list[str]]()
    rows.sort(key=lambda row: kinds.index(row[0].kind))
    for kind, own in groupby(rows, key=lambda row: row[0].kind):
        lines += [[f"{kind}:"]] * (len(kinds) > 1) + [[place.name, *cells] for place, cells in own]
    return Table([Column("device", "name"), *columns], lines)
