"""Reads times from a program's log: by the user's pattern, or from its one kind of timed line."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from steadyrt.errors import InputError
from steadyrt.formats.tables.cells import UNIT, parse_cell
from steadyrt.formats.tables.headings import TIMES, Heading, read_heading
from steadyrt.formats.tables.table import MAJORITY, TOTAL, UNTIMED, RawTable, lines_of
from steadyrt.formats.text_file import HEAD_LENGTH, UnknownFormatError

PLACEHOLDER = re.compile(r"\{(s|ms|us|ns)\}")
_NUMBER = r"(?:(?<=[\s=:])-)?[0-9]{1,25}(?:[.,][0-9]{1,60}){0,6}(?:[eE][-+]?[0-9]{1,3})?"
_INPUT_FILE = r"(?<![\w/\\.-])[\w/\\.-]+\.(?i:jpe?g|png|bmp|tiff?|webp|wav|flac|mp[34]|npy)\b"
_WORD_VALUE = r"(?:(?<=\w=)[A-Za-z][\w.-]*|(?<=\w: )[A-Za-z][\w.-]*(?=,|$))"
_VALUE = re.compile(
    rf"({_INPUT_FILE}|{_WORD_VALUE}|(?<![^\W_])(?<![0-9]\.){_NUMBER}(?:\s?(?:{UNIT})\b)?)"
)
_HAS_TIME = re.compile(rf"(?<![a-z])(?:{UNIT})(?![a-z])|(?i:laten|time|took|elaps|durat|e2e)")
_SUMMARY = re.compile(r"(?<![a-z])(avg|average|mean|median|total|min|max|std|p\d\d)(?![a-z])")
_WARM_UP = re.compile(r"(?i)warm(ing)?[-_ ]?up")
_SAYS_LATENCY = re.compile(r"(?i)latency|infer")
_MAX_LINE_LENGTH, _MAX_KINDS, _MIN_TERMINAL_WIDTH = 1000, 200, 40
# Ultralytics prints each image's detections before its time, so that no two lines are alike.
_ULTRALYTICS = re.compile(r": \d{2,5}x\d{2,5} (?:[^\n]{0,2000}, )?(\d{1,9}\.\d)ms$", re.MULTILINE)

_Kind = tuple[str, ...]
"""The text of a line between its values."""


def read_pattern(name: str, text: str, pattern: str) -> RawTable:
    before, unit, after = PLACEHOLDER.split(pattern)
    before, after = (r"\s*".join(map(re.escape, part.split(" "))) for part in (before, after))
    start = r"(?<![^\W_])" if pattern[0].isalnum() else ""
    end = r"(?![^\W_])" if pattern[-1].isalpha() else ""
    edge = r"(?<![0-9.])" if pattern[0] != "{" else r"(?<![\w.])"
    regex = re.compile(rf"{start}{before}{edge}({_NUMBER})(?![.,]?[0-9]){after}{end}")
    counts = Counter(_keywords(line) for line in lines_of(text) if regex.search(line))
    if not counts:
        raise UnknownFormatError(f"No line of {name} matches the pattern {pattern!r}.")
    _refuse_wrapped(name, text)
    usual, left_out = _usual_keywords(counts)

    def rows() -> Iterator[Sequence[str]]:
        for line in lines_of(text):
            if len(found := regex.findall(line)) > 1:
                raise InputError(
                    f"The pattern {pattern!r} matches several numbers in a line of {name}: "
                    f"{line[:200]!r}. Add the text next to the number that you want."
                )
            if found and _keywords(line) == usual:
                yield found

    return RawTable([Heading(pattern, "latency", unit)], rows, left_out=left_out)


def read_known_log(text: str) -> RawTable | None:
    if not _ULTRALYTICS.search(text):
        return None
    heading = Heading(", {ms}ms", "latency", "ms")
    return RawTable([heading], lambda: zip(_ULTRALYTICS.findall(text)), tool="Ultralytics")


def read_log(name: str, text: str) -> RawTable | None:
    """Make a table of the line that repeats. The words before each value are its heading."""
    counts: Counter[_Kind] = Counter()
    examples: dict[_Kind, list[str]] = {}
    # A last line that is the start of the one above was cut, unless it has the same values.
    above, last = (["", *text[-2 * _MAX_LINE_LENGTH :].split("\n")])[-2:]
    shapes = [re.sub(r"[\d.]+", "0", line) for line in (above, last)]
    is_start = bool(last) and shapes[0].startswith(shapes[1])
    cut = is_start and (shapes[0] != shapes[1] or last[-1] == ".")
    text = text[: -len(last)] if cut else text
    for kind, values in _timed_lines(text):
        counts[kind] += 1
        examples.setdefault(kind, values)
    headings = {kind: _headings(kind, examples[kind]) for kind, _ in counts.most_common(_MAX_KINDS)}
    times = {kind: [h for h in headings[kind] if h.role in TIMES] for kind in headings}
    timed = [kind for kind in times if times[kind]]
    if not timed:
        return None
    keywords = {kind: _keywords(" ".join(kind)) for kind in timed}
    usual, left_out = _usual_keywords(
        sum((Counter({keywords[k]: counts[k]}) for k in timed), Counter())
    )
    kind, *others = (kind for kind in timed if keywords[kind] == usual)
    words = {_last_word(heading) for heading in times[kind]}
    competing = [o for o in others if counts[o] > 1 or words & set(map(_last_word, times[o]))]
    lines = sum(bool(line.strip()) for line in lines_of(text))
    is_named = all(_SAYS_LATENCY.search(heading.text) for heading in times[kind])
    if competing or counts[kind] < 2 or not (is_named or counts[kind] >= MAJORITY * lines):
        raise UnknownFormatError(
            f"{name} has no timings that are clearly the latencies of one model. "
            + suggest_patterns([heading for k in (kind, *timed) for heading in times[k]])
        )
    left_out["other lines"] = lines - counts[kind] - left_out.total()

    def rows() -> Iterator[Sequence[str]]:
        return (values for found, values in _timed_lines(text) if found == kind)

    _refuse_wrapped(name, text)
    is_open = not text.endswith("\n")
    return RawTable(headings[kind], rows, left_out=left_out, damaged=cut, last_line_open=is_open)


def suggest_patterns(headings: list[Heading]) -> str:
    patterns = list(dict.fromkeys(heading.text for heading in headings))[:6]
    flags = " or ".join(f"--pattern {shlex.quote(p.replace('{}', '{ms}'))}" for p in patterns)
    hint = " Change {ms} if the unit is s, us or ns." if "{}" in " ".join(patterns) else ""
    return f"To read some, pass {flags}.{hint}"


def _refuse_wrapped(name: str, text: str) -> None:
    lines = text[:HEAD_LENGTH].split("\n")
    width = max(map(len, lines))
    for above, line in pairwise(lines):
        splits_number = re.match(r"[\d.]\n[\d.]+(?![\d:/.-])", f"{above[-1:]}\n{line}")
        if len(above) == width >= _MIN_TERMINAL_WIDTH and splits_number and len(line) < width - 9:
            raise InputError(
                f"The lines of {name} seem to be wrapped within a number, after {above[-30:]!r}. "
                "Save the output directly to a file. Do not copy it from a terminal."
            )


def _keywords(line: str) -> frozenset[str]:
    """Return the words which suggest that a line is a warm-up or a summary, and not a query."""
    return frozenset(["warm"] if _WARM_UP.search(line) else _SUMMARY.findall(line.lower()))


def _usual_keywords(counts: Counter[frozenset[str]]) -> tuple[frozenset[str], Counter[str]]:
    """Return the keywords of the queries' lines, and how many lines have others."""
    usual = max(
        counts, key=lambda keywords: ("warm" not in keywords, counts[keywords], -len(keywords))
    )
    left_out: Counter[str] = Counter()
    for keywords in set(counts) - {usual}:
        left_out[UNTIMED if "warm" in keywords else TOTAL] += counts[keywords]
    return usual, left_out


def _timed_lines(text: str) -> Iterator[tuple[_Kind, list[str]]]:
    for line in lines_of(text):
        if len(line) <= _MAX_LINE_LENGTH and _HAS_TIME.search(line):
            parts = _VALUE.split(" ".join(line.split()))
            yield tuple(parts[::2]), parts[1::2]


def _headings(kind: _Kind, values: list[str]) -> list[Heading]:
    """Return a heading for each value. That of a time is the pattern that finds it."""
    headings, earlier = [], ""
    for piece, value, after in zip(kind, values, kind[1:], strict=False):
        # In "latency (batch 8): 12", the label continues after the first number.
        before = earlier + piece if re.match(r"\)(?!.*[A-Za-z]{3})", piece) else piece
        earlier = before + value
        before = re.sub(r"^.*(?:[,;|\]]:? | - )(?=.*\w)|^.*(?=[,;|] ?$)", "", before).lstrip()
        before, cell = " ".join(before.split(" ")[-5:]), parse_cell(value)
        if cell and cell.unit:
            after = "" if re.search(r"\w", before) else re.split(r"[,;|]", after)[0].rstrip()
            # Unlike "s", "sec" is a unit after any word.
            heading = read_heading(f"{before} {after} ({cell.unit}ec)")
            pattern = f"{before}{{{cell.unit}}}{value.lstrip('-+.,eE0123456789')}{after}"
        else:
            # In "time for batch 8", the number belongs to the last word.
            if (heading := read_heading(before)).role in TIMES:
                heading = read_heading(re.sub(r".*\b(?=[a-zA-Z]+ $)", "", before))
            pattern = f"{before}{{{heading.unit or ''}}}"
            # With more numbers right after it, it is part of a date or of a row of statistics.
            if heading.role in TIMES and (not cell or after in (":", "-", "/", " ")):
                heading = Heading(role="other")
        name = pattern if heading.role in TIMES else before.strip(" :=")
        headings.append(heading._replace(text=name))
    return headings


def _last_word(heading: Heading) -> str:
    return "".join(re.findall(r"[^\W\d_]+", heading.text.partition("{")[0].lower())[-1:])
