"""Findings on a file that was only partly read."""

from steadyrt.records.finding import Finding


def truncated(source: str, held: str) -> Finding:
    message = f"It stops short, or is damaged. What it holds was read: {held}."
    remedy = "Copy it again, or check whether the program that wrote it was killed."
    return Finding("truncated", "warning", message, remedy, source)


def cut_lines(source: str, example: str) -> Finding:
    message = f"Its lines are cut or wrapped, so figures are missing. One ends `{example[-40:]}`."
    remedy = "Save the output straight to a file, and not from a terminal or a pager."
    return Finding("truncated", "warning", message, remedy, source or None)


def skipped(source: str, count: int, example: str) -> list[Finding]:
    if not count:
        return []
    rows = "1 row was" if count == 1 else f"{count:,} rows were"
    message = f"{rows} left out as unusable, such as {example}."
    return [
        Finding("rows-skipped", "warning", message, "Check that they held no measurements.", source)
    ]
