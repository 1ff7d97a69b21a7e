"""Chooses the column of times, its unit and its decimal mark, or asks the user for a flag."""

import re
from typing import NamedTuple

from steadyrt.errors import InputError
from steadyrt.formats.tables.cells import UNIT, NumberFormat, parse_unit, proven_marks
from steadyrt.formats.tables.groups import names_rows
from steadyrt.formats.tables.headings import NAMES, TIMES, Heading, Role, is_plain
from steadyrt.formats.tables.log_table import suggest_patterns
from steadyrt.formats.tables.table import RawTable
from steadyrt.formats.text_file import UnknownFormatError

_MAX_UNNAMED_COLUMNS, _MAX_TITLE_LINES, _SURELY_RISING, _MAX_LISTED = 3, 8, 8, 30
_UNIT_IN_TITLE = re.compile(
    r"(?i:\b(?:times?|timings?|latenc\w+|values|measured)\b[^\d:=]{0,40}(?: in | [(\[])"
    rf"|\bunits?\W{{1,3}})({UNIT})[)\]\s.,;\"]*$"
)


class Hints(NamedTuple):
    """The user's flags for reading a file. They override what the file says."""

    column: str | None = None
    unit: str | None = None
    decimal: str | None = None
    pattern: str | None = None
    unit_is_default: bool = False
    """`unit` is only for the files that state none."""


class NoUnitError(InputError):
    """The file does not state the unit of its times."""


class _Candidate(NamedTuple):
    """A column of numbers."""

    table: RawTable
    column: int
    heading: Heading
    role: Role | None


def choose_column(name: str, tables: list[RawTable], wanted: str | None) -> tuple[RawTable, int]:
    numeric = [_candidate(table, column) for table in tables for column in table.numbers]
    if wanted is not None:
        for table, column, heading, _ in numeric:
            if wanted.lower() in (heading.text.lower(), str(column + 1)):
                return table, column
        raise InputError(
            f"{name} has no column of numbers called {wanted!r}. It has: {_listed(numeric)}."
        )

    def with_role(*roles: str | None) -> list[_Candidate]:
        return [c for c in numeric if c.role in roles]

    for table in tables:
        if (named := table.columns_with("latency")) and not with_role("latency"):
            text = table.headings[named[0]].text
            raise InputError(f"The column {text!r} of {name} has too few numbers.")
    means = [c for c in with_role("statistic") if c.heading.statistic == "mean"]
    found = [c for c in means if c.table.columns_with("layer")]
    found = found or _durations(with_role("latency", "compute", "time"), with_role("step"))
    # In a log, an average that is printed repeatedly is a running average.
    found = found or _statistic([c for c in with_role("statistic") if "{" not in c.heading.text])
    if len(found) > 1:
        # JSON of any other kind may contain unrelated times.
        raise (UnknownFormatError if len(tables) > 1 else InputError)(
            f"{name} has several numbers that may be the latency{_how_to_choose(found)}"
        )
    has_units = any(c.heading.unit for c in with_role(*TIMES))
    if found := found or ([] if has_units else _unnamed(with_role(None))):
        return found[0].table, found[0].column
    how = _how_to_choose(with_role(*TIMES) or numeric)
    raise UnknownFormatError(f"{name} has no timings that are named as latencies{how}")


def _candidate(table: RawTable, column: int) -> _Candidate:
    """Describe a column. For its role, a unit in the cells counts like one in the heading."""
    heading, has_unit = table.headings[column], any(cell.unit for cell in table.numbers[column])
    is_time = has_unit and heading.role in (None, "label", "query")
    return _Candidate(table, column, heading, "time" if is_time else heading.role)


def _durations(columns: list[_Candidate], steps: list[_Candidate]) -> list[_Candidate]:
    """Return the most likely columns. One that is named just "latency" has priority."""
    # Beside a loss, a column called just "time" is the time of a training step.
    with_loss = {id(c.table) for c in columns if any("loss" in h.text for h in c.table.headings)}
    columns = [c for c in columns if c.role != "time" or id(c.table) not in with_loss]
    level = [c for c in columns if not c.table.rises(c.column)]
    columns = level or [c for c in columns if c.role != "time" or _may_rise(c.table, c.column)]
    for role in ("latency", "compute"):
        if named := [c for c in columns if c.role == role]:
            return [c for c in named if is_plain(c.heading.text)] or columns
    return columns and columns + steps


def _may_rise(table: RawTable, column: int) -> bool:
    """Return whether a rising column may be times: few times, or rows sorted by their time."""
    names = (table.sample[col] for col in table.columns_with(*NAMES))
    if any(len(set(cells)) == len(cells) for cells in names):
        return True
    # A single column that ever falls contains times that drift, and not timestamps.
    if len(table.numbers) == 1 and table.ups_and_downs(column)[1]:
        return True
    others = [c for c in table.numbers if not _candidate(table, c).role and not table.rises(c)]
    return len(table.numbers[column]) < _SURELY_RISING and not others


def _statistic(columns: list[_Candidate]) -> list[_Candidate]:
    """Choose one of a table's different statistics, since they all describe the same times."""
    names = [c.heading.statistic for c in columns]
    if len(set(names)) < len(names) or len({id(c.table) for c in columns}) > 1:
        return columns
    return [columns[names.index("mean")]] if "mean" in names else columns[:1]


def _unnamed(columns: list[_Candidate]) -> list[_Candidate]:
    """Return the only column that can be meant in a small table without a time's heading."""
    if len(columns) > 1 or (columns and len(columns[0].table.numbers) > 1):
        columns = [c for c in columns if not c.table.rises(c.column)]
    if len(columns) != 1:
        return []
    table = columns[0].table
    small = len(table.headings) <= _MAX_UNNAMED_COLUMNS and len(table.title) <= _MAX_TITLE_LINES
    named = any(names_rows(table, column) for column in table.columns_with(None, "other"))
    return columns if small and not named else []


def _how_to_choose(columns: list[_Candidate]) -> str:
    if not columns:
        return "."
    if all("{" in c.heading.text for c in columns):
        return f". {suggest_patterns([c.heading for c in columns])}"
    return f". Its columns of numbers include: {_listed(columns)}. Choose one with --column."


def _listed(columns: list[_Candidate]) -> str:
    names = []
    for table, column, heading, role in columns[:_MAX_LISTED]:
        names.append(heading.text or str(column + 1))
        if role in TIMES and table.rises(column):
            names[-1] += " (rises like a timestamp)"
    return ", ".join(names) or "none"


def number_format(name: str, table: RawTable, column: int, hints: Hints) -> NumberFormat:
    cells = table.numbers.get(column, [])
    in_cells = list(dict.fromkeys(cell.unit for cell in cells if cell.unit))
    stated = next(iter(in_cells), None) or _stated_unit(table, column)
    overrides = bool(hints.unit) and not (hints.unit_is_default and stated)
    if overrides and len(in_cells) > 1:
        raise InputError(f"The times in {name} each have their own unit. Leave out --unit.")
    if not (unit := hints.unit if overrides else stated):
        raise NoUnitError(
            f"{name} does not say what unit its times have. Pass --unit with s, ms, us or ns."
        )
    mark = hints.decimal or table.decimal or _decimal_mark(name, table, column, unit)
    return NumberFormat(name, mark, unit, not overrides)


def _stated_unit(table: RawTable, column: int) -> str | None:
    in_column = (parse_unit(cell) for c in table.columns_with("unit") for cell in table.sample[c])
    titled = {parse_unit(m[1]) for line in table.title if (m := _UNIT_IN_TITLE.search(line[:300]))}
    in_title = titled.pop() if len(titled) == 1 else None
    return table.headings[column].unit or next(filter(None, in_column), in_title)


def _decimal_mark(name: str, table: RawTable, column: int, unit: str) -> str:
    cells = table.numbers.get(column, [])
    if len(marks := proven_marks(cells)) > 1:
        raise InputError(f"{name} has both a decimal point and a decimal comma. Use only one.")
    if marks:
        return marks.pop()
    # Semicolons go with decimal commas. There, 1.250 us is more likely 1250 us than 1.25 us.
    european = table.separator == ";"
    ambiguous = [cell.digits for cell in cells if "," in cell.digits]
    if ambiguous and european:
        return ","
    if not ambiguous and european and unit in ("us", "ns"):
        ambiguous = [cell.digits for cell in cells if "." in cell.digits]
    if not ambiguous:
        return "."
    in_table = proven_marks(cell for others in table.numbers.values() for cell in others)
    if table.separator and len(in_table) == 1:
        return in_table.pop()
    raise InputError(
        f"In {name}, {ambiguous[0]} could have a decimal mark or a thousands separator. "
        "Pass --decimal point or --decimal comma."
    )
