"""Where in a user's file the times were found."""

from collections.abc import Iterable

from steadyrt.records.file_run import FileRun
from steadyrt.records.layers import Profile
from steadyrt.records.sampling import SampledBuild
from steadyrt.render.text import counted


def _what_was_read(part: FileRun | Profile) -> str:
    column = part.column or ""
    if "{" in column:
        return f"the pattern {column!r}"
    unit = part.unit and f"in {part.unit}"
    if not column:
        return f"times {unit}" if unit else ""
    return ", ".join(filter(None, (f"the column {column!r}", unit)))


def read_line(parts: Iterable[FileRun | Profile]) -> tuple[str, str]:
    """Name each column and its unit once."""
    return "read", _distinct(map(_what_was_read, parts))


def builds_read_line(builds: Iterable[SampledBuild]) -> tuple[str, str]:
    return read_line(run.read for build in builds for run in build.runs if run.read)


def origin_lines(*parts: FileRun | Profile) -> list[tuple[str, str]]:
    """Return the tool, the column, the unit and the rows left out, for parts of one file."""
    tool = _distinct(part.tool or "" for part in parts)
    # A record without a unit is of no table, or was saved before the rows were counted.
    left_out = _distinct(map(_left_out, parts)) or ("none" if parts[0].unit else "")
    return [("tool", tool), read_line(parts), ("left out", left_out)]


def _left_out(part: FileRun | Profile) -> str:
    counts = part.rows_left_out.items()
    return ", ".join(f"{counted(count, 'row')} ({reason})" for reason, count in counts if count)


def _distinct(texts: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(filter(None, texts)))
