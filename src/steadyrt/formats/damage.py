"""Findings on a file that was only partly read."""

from steadyrt.records.finding import Finding

DAMAGE_FINDINGS = {"unreadable-file", "truncated", "rows-skipped"}


def truncated(source: str, read_part: str) -> Finding:
    message = f"The file is incomplete or damaged. This much was read: {read_part}."
    remedy = "Copy it again, or check whether the program that wrote it was killed."
    return Finding("truncated", "warning", message, remedy, source)


def cut_lines(source: str, example: str) -> Finding:
    message = f"Lines are cut or wrapped, so figures are missing. One ends with `{example[-40:]}`."
    remedy = "Save the output directly to a file. Do not copy it from a terminal or a pager."
    return Finding("truncated", "warning", message, remedy, source or None)


def skipped(source: str, count: int, example: str) -> list[Finding]:
    rows = "1 row was" if count == 1 else f"{count:,} rows were"
    message = f"{rows} left out as unusable, such as {example}."
    remedy = "Check that those rows contain no measurements."
    return [Finding("rows-skipped", "warning", message, remedy, source)] if count else []


def unclear_column(source: str, name: str, cell: str) -> Finding:
    message = f"The column {name} was left out, because {cell} may have a thousands separator."
    remedy = "Save the file with whole numbers in that column, without separators."
    return Finding("rows-skipped", "warning", message, remedy, source)
