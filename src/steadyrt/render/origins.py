"""Describes where the times in a file came from: the tool, the column, and the rows left out."""

from collections.abc import Iterable

from steadyrt.analysis.sampling.run_means import full_runs
from steadyrt.records.file_run import FileRun
from steadyrt.records.layers import Profile
from steadyrt.records.run import Run
from steadyrt.records.sampling import SampledBuild
from steadyrt.render.text import counted, joined


def read_line(parts: Iterable[Run | FileRun | Profile]) -> tuple[str, str]:
    """Return the line that names each column that was read, with its unit."""
    return "read", _distinct(map(_column_and_unit, parts))


def builds_read_line(builds: Iterable[SampledBuild]) -> tuple[str, str]:
    return read_line(full_runs(list(builds)))


def origin_lines(*parts: FileRun | Profile) -> list[tuple[str, str]]:
    """Return the tool, the column, the unit and the rows left out, for parts of one file."""
    tool = _distinct(part.tool for part in parts)
    # A part without a unit is not from a table, or was saved before the rows were counted.
    left_out = _distinct(map(_rows_left_out, parts)) or ("none" if parts[0].unit else "")
    return [("tool", tool), read_line(parts), ("left out", left_out)]


def _column_and_unit(part: Run | FileRun | Profile) -> str:
    if not part.column:
        return f"times in {part.unit}" if part.unit else ""
    if "{" in part.column:
        return f"the pattern {part.column!r}"
    return joined(f"the column {part.column!r}", part.unit and f"in {part.unit}")


def _rows_left_out(part: FileRun | Profile) -> str:
    counts = part.rows_left_out.items()
    return ", ".join(f"{counted(count, 'row')} ({reason})" for reason, count in counts if count)


def _distinct(texts: Iterable[str | None]) -> str:
    return joined(*dict.fromkeys(texts), separator="; ")
