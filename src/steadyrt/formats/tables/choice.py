"""Which column holds the times, and in what unit and notation. Without evidence, the user says."""

import re
from typing import NamedTuple

from steadyrt.errors import InputError
from steadyrt.formats.tables.cells import UNIT, NumberFormat, proven_marks, unit_named
from steadyrt.formats.tables.groups import names_rows
from steadyrt.formats.tables.headings import NAMES, TIMES, is_plain
from steadyrt.formats.tables.log_table import suggest_patterns
from steadyrt.formats.tables.table import Table
from steadyrt.formats.text_file import UnknownFormatError

_BARE_COLUMNS, _BARE_TITLE_LINES, _SURELY_RISING, _MOST_LISTED = 3, 8, 8, 30
_UNIT_IN_TITLE = re.compile(
    r"(?i:\b(?:times?|timings?|latenc\w+|values|measured)\b[^\d:=]{0,40}(?: in | [(\[])"
    rf"|\bunits?\W{{1,3}})({UNIT})[)\]\s.,;\"]*$"
)


class Hints(NamedTuple):
    """What the user says of a file. It overrides what the file says."""

    column: str | None = None
    unit: str | None = None
    decimal: str | None = None
    pattern: str | None = None
    unit_is_default: bool = False
    """`unit` is only for the files that state none."""


class NoUnit(InputError):
    """The file does not state the unit of its times."""


_Place = tuple[Table, int]


def choose_column(name: str, tables: list[Table], wanted: str | None) -> _Place:
    numeric = [(table, column) for table in tables for column in table.numbers]
    if wanted is not None:
        for table, column in numeric:
            if wanted.lower() in (table.headings[column].text.lower(), str(column + 1)):
                return table, column
        raise InputError(
            f"{name} has no column of numbers called {wanted!r}. It has: {_listed(numeric)}."
        )

    def having(*roles: str | None) -> list[_Place]:
        return [place for place in numeric if _role(*place) in roles]

    for table in tables:
        if (named := table.columns_with("latency")) and not having("latency"):
            text = table.headings[named[0]].text
            raise InputError(f"The column {text!r} of {name} holds too few numbers.")
    means = [(t, c) for t, c in having("statistic") if t.headings[c].statistic == "mean"]
    found = [(table, column) for table, column in means if table.columns_with("layer")]
    found = found or _durations(having("latency", "compute", "time"), having("step"))
    # In a log, an average that is printed again and again is a running one.
    statistics = [(t, c) for t, c in having("statistic") if "{" not in t.headings[c].text]
    found = found or _statistic(statistics)
    if len(found) > 1:
        # JSON of any other kind may have times here and there.
        raise (UnknownFormatError if len(tables) > 1 else InputError)(
            f"{name} has several numbers that may be the latency{_how_to_choose(found)}"
        )
    has_units = any(table.headings[column].unit for table, column in having(*TIMES))
    if found := found or ([] if has_units else _bare(having(None))):
        return found[0]
    candidates = having(*TIMES) or numeric
    raise UnknownFormatError(
        f"{name} holds no timings that are named as latencies{_how_to_choose(candidates)}"
    )


def _role(table: Table, column: int) -> str | None:
    """A unit in the cells says as much as one in the heading."""
    role = table.headings[column].role
    has_unit = any(cell.unit for cell in table.numbers[column])
    return "time" if has_unit and role in (None, "label", "query") else role


def _durations(places: list[_Place], steps: list[_Place]) -> list[_Place]:
    """Return the likeliest columns. One that is named just "latency" goes before all others."""
    # Beside a loss, a mere "time" is that of a step of training.
    places = [
        (table, column)
        for table, column in places
        if _role(table, column) != "time" or not any("loss" in h.text for h in table.headings)
    ]
    places = [(t, c) for t, c in places if not t.rises(c)] or [
        (t, c) for t, c in places if _role(t, c) != "time" or _may_rise(t, c)
    ]
    for role in ("latency", "compute"):
        if named := [(t, c) for t, c in places if _role(t, c) == role]:
            plain = [(t, c) for t, c in named if is_plain(t.headings[c].text)]
            return plain or places
    return places and places + steps


def _may_rise(table: Table, column: int) -> bool:
    """A few times can rise by chance, and models or layers are often sorted by their time."""
    names = (table.sample[at] for at in table.columns_with(*NAMES))
    if any(len(set(cells)) == len(cells) for cells in names):
        return True
    # A lone column that ever falls holds times that drift, and not timestamps.
    if len(table.numbers) == 1 and table.ups_and_downs(column)[1]:
        return True
    others = [at for at in table.numbers if _role(table, at) is None and not table.rises(at)]
    return len(table.numbers[column]) < _SURELY_RISING and not others


def _statistic(places: list[_Place]) -> list[_Place]:
    """Different statistics of one table describe the same times, so they are no rivals."""
    names = [table.headings[column].statistic for table, column in places]
    if len(set(names)) < len(names) or len({id(table) for table, _ in places}) > 1:
        return places
    return [places[names.index("mean")]] if "mean" in names else places[:1]


def _bare(places: list[_Place]) -> list[_Place]:
    """Return the only column that can be meant. It is read only once its unit is known."""
    if len(places) > 1 or (places and len(places[0][0].numbers) > 1):
        places = [(table, column) for table, column in places if not table.rises(column)]
    if len(places) != 1:
        return []
    table = places[0][0]
    small = len(table.headings) <= _BARE_COLUMNS and len(table.title) <= _BARE_TITLE_LINES
    named = any(names_rows(table, column) for column in table.columns_with(None, "other"))
    return places if small and not named else []


def _how_to_choose(places: list[_Place]) -> str:
    headings = [table.headings[column] for table, column in places]
    if not headings:
        return "."
    if all("{" in heading.text for heading in headings):
        return f". {suggest_patterns(headings)}"
    return f". Its columns of numbers include: {_listed(places)}. Choose one with --column."


def _listed(places: list[_Place]) -> str:
    names = (
        (table.headings[column].text or str(column + 1))
        + " (rises like a timestamp)" * (_role(table, column) in TIMES and table.rises(column))
        for table, column in places[:_MOST_LISTED]
    )
    return ", ".join(names) or "none"


def number_format(name: str, table: Table, column: int, hints: Hints) -> NumberFormat:
    cells = table.numbers.get(column, [])
    in_cells = list(dict.fromkeys(cell.unit for cell in cells if cell.unit))
    stated = next(iter(in_cells), None) or _stated_unit(table, column)
    overrides = bool(hints.unit) and not (hints.unit_is_default and stated)
    if overrides and len(in_cells) > 1:
        raise InputError(f"The times in {name} each have their own unit. Leave out --unit.")
    if not (unit := hints.unit if overrides else stated):
        raise NoUnit(
            f"{name} does not say what unit its times have. Pass --unit with s, ms, us or ns."
        )
    mark = hints.decimal or table.decimal or _decimal_mark(name, table, column, unit)
    return NumberFormat(name, mark, unit, not overrides)


def _stated_unit(table: Table, column: int) -> str | None:
    in_column = (unit_named(cell) for at in table.columns_with("unit") for cell in table.sample[at])
    titled = {
        unit_named(at[1]) for line in table.title if (at := _UNIT_IN_TITLE.search(line[:300]))
    }
    in_title = titled.pop() if len(titled) == 1 else None
    return table.headings[column].unit or next(filter(None, in_column), in_title)


def _decimal_mark(name: str, table: Table, column: int, unit: str) -> str:
    cells = table.numbers.get(column, [])
    if len(marks := proven_marks(cells)) > 1:
        raise InputError(f"{name} has both a decimal point and a decimal comma. Make them alike.")
    if marks:
        return marks.pop()
    # Semicolons go with decimal commas. There, 1.250 us is more likely 1250 us than 1.25 us.
    european = table.separator == ";"
    doubts = [cell.digits for cell in cells if "," in cell.digits]
    if doubts and european:
        return ","
    if not doubts and european and unit in ("us", "ns"):
        doubts = [cell.digits for cell in cells if "." in cell.digits]
    if not doubts:
        return "."
    beside = proven_marks(cell for others in table.numbers.values() for cell in others)
    if table.separator and len(beside) == 1:
        return beside.pop()
    raise InputError(
        f"In {name}, {doubts[0]} could have a decimal mark or a thousands separator. "
        "Pass --decimal point or --decimal comma."
    )
