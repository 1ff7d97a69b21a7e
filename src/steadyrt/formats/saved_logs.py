"""Recovers a program's lines from a notebook, a container, a logger or a terminal."""

import re
from itertools import pairwise

from steadyrt.formats.files import valid_unicode
from steadyrt.formats.json_text import Members, parse_json
from steadyrt.formats.text_file import TextFile

_NOTEBOOK = re.compile(r'\s*\{.*?"cells"\s*:\s*\[\s*\{.*?"cell_type"', re.DOTALL)
# docker's json-file driver, and journalctl -o json.
_LOG_RECORD = re.compile(r'\s*\{(?:\s*"(log)"\s*:\s*".*"stream"|(?=.*"__CURSOR").*"(MESSAGE)")')
# Between digits, it may be a thousands separator.
_NO_BREAK_SPACE = re.compile(r"\xa0(?:(?<!\d\xa0)|(?!\d{3}\b))")
_TERMINAL_WIDTHS = range(40, 300)
_LARGE_LENGTH = 1 << 20


def unpack(file: TextFile) -> list[TextFile]:
    """Return the output of each cell of a notebook, the lines in a JSON log, or else the file."""
    parts = [file]
    if _NOTEBOOK.match(file.head[:4096]):
        cells = enumerate(parse_json(file).get("cells", []), 1)
        parts = [TextFile(f"{file.name} (cell {i})", _cell_output(cell)) for i, cell in cells]
    elif start := _LOG_RECORD.match(file.head[:4096]):
        records = Members(file.text, 0)
        texts = [record.get(start[1] or start[2]) for record in records if isinstance(record, dict)]
        text = ("" if start[1] else "\n").join(text for text in texts if isinstance(text, str))
        cut_short = file.cut_short or bool(file.text[records.position :].strip())
        parts = [TextFile(file.name, valid_unicode(text) + "\n", cut_short)]
    return [_with_text(p, _NO_BREAK_SPACE.sub(" ", p.text)) for p in parts if p.text.strip()]


def restore(file: TextFile, first: str, starts: str, min_wrapped: int = 2) -> TextFile:
    """Remove the lines' prefix, and join them again if `min_wrapped` or more were wrapped.

    The prefix is the text before the pattern `first`. A line that matches `starts` does not
    continue the line above.
    """
    head = TextFile(file.name, file.head.rpartition("\n")[0])
    if len(file.text) > _LARGE_LENGTH and restore(head, first, starts, min_wrapped) is head:
        return file
    prefix, is_start = _prefix(file, first), re.compile(starts).search
    lines = file.text.split("\n")
    unprefixed = [prefix.sub("", line, 1) for line in lines] if prefix else lines
    # The lines may have been wrapped after they got the prefix, or before.
    for rows in (lines, unprefixed):
        width = max(map(len, rows))
        wrapped = {
            number: above
            for number, (above, row) in enumerate(pairwise(rows))
            if len(above) + 1 + len(row.partition(" ")[0]) >= width
            and row
            and row == unprefixed[number + 1]
            and not is_start(row)
        }
        if width in _TERMINAL_WIDTHS and len(wrapped) >= min_wrapped:
            # A terminal fills the line, and an editor ends it at a word. Both may drop a space.
            is_filled = all(len(above) >= width - 1 for above in wrapped.values())
            ends = ["\n"] * len(lines)
            for number, above in wrapped.items():
                is_split = len(above) == width and (is_filled or " " not in above)
                ends[number] = "" if is_split or above.endswith(" ") else " "
            return _with_text(file, "".join(map(str.__add__, unprefixed, ends))[:-1])
    return _with_text(file, "\n".join(unprefixed))


def _prefix(file: TextFile, first: str) -> re.Pattern[str] | None:
    """Return a pattern for the prefix, in which numbers, months and weekdays may vary."""
    found = re.search(rf"(?m)^(.{{0,160}}?)(?<!\S)(?:{first})", file.head)
    if not found or not found[1].strip():
        return None
    shape = re.sub(r"(?:\\ )*[0-9]+", r" *[0-9]+", re.escape(found[1].rstrip()))
    return re.compile("^" + re.sub(r"\b[A-Z][a-z]{2}\b", "[A-Z][a-z]{2}", shape) + r"(?:\s|$)")


def _cell_output(cell: object) -> str:
    match cell:
        case {"outputs": list(outputs)}:
            return valid_unicode("".join(map(_cell_output, outputs)))
        case {"text": list(parts) | str(parts)}:
            return "".join(map(str, parts))
    return ""


def _with_text(file: TextFile, text: str) -> TextFile:
    return file if text == file.text else TextFile(file.name, text, file.cut_short)
