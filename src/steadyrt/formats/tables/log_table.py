"""Times in a program's log: by the user's pattern, or in the one kind of line that has times."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from steadyrt.errors import InputError
from steadyrt.formats.tables.cells import UNIT, parse_cell
from steadyrt.formats.tables.headings import TIMES, Heading, read_heading
from steadyrt.formats.tables.table import MOST, TOTAL, UNTIMED, Table, lines_of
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
_LONGEST_LINE, _MOST_KINDS, _NARROWEST_TERMINAL = 1000, 200, 40
# Ultralytics prints each image's detections before its time, so that no two lines are alike.
_ULTRALYTICS = re.compile(r": \d{2,5}x\d{2,5} (?:[^\n]{0,2000}, )?(\d{1,9}\.\d)ms$", re.MULTILINE)

_Kind = tuple[str, ...]
"""The text of a line between its values."""


def read_pattern(name: str, text: str, pattern: str) -> Table:
    before, unit, after = PLACEHOLDER.split(pattern)
    before, after = (r"\s*".join(map(re.escape, part.split(" "))) for part in (before, after))
    start, end = (r"(?<![^\W_])" * pattern[0].isalnum(), r"(?![^\W_])" * pattern[-1].isalpha())
    edge = r"(?<![0-9.])" if pattern[0] != "{" else r"(?<![\w.])"
    regex = re.compile(rf"{start}{before}{edge}({_NUMBER})(?![.,]?[0-9]){after}{end}")
    counts = Counter(_marks(line) for line in lines_of(text) if regex.search(line))
    if not counts:
        raise UnknownFormatError(f"No line of {name} matches the pattern {pattern!r}.")
    _refuse_wrapped(name, text)
    usual, left_out = _usual_marks(counts)

    def rows() -> Iterator[Sequence[str]]:
        for line in lines_of(text):
            if len(found := regex.findall(line)) > 1:
                raise InputError(
                    f"The pattern {pattern!r} matches several numbers in a line of {name}: "
                    f"{line[:200]!r}. Add the text that stands beside the one that you want."
                )
            if found and _marks(line) == usual:
                yield found

    return Table([Heading(pattern, "latency", unit)], rows, left_out=left_out)


def read_known_log(text: str) -> Table | None:
    if not _ULTRALYTICS.search(text):
        return None
    heading = Heading(", {ms}ms", "latency", "ms")
    return Table([heading], lambda: zip(_ULTRALYTICS.findall(text)), tool="Ultralytics")


def read_log(name: str, text: str) -> Table | None:
    """Each value in the line that repeats is a column, with the words before it as its heading."""
    counts: Counter[_Kind] = Counter()
    examples: dict[_Kind, list[str]] = {}
    # A last line that is the start of the one above was cut, unless it has the same values.
    above, last = (["", *text[-2 * _LONGEST_LINE :].split("\n")])[-2:]
    shapes = [re.sub(r"[\d.]+", "0", line) for line in (above, last)]
    cut = (
        bool(last)
        and shapes[0].startswith(shapes[1])
        and (shapes[0] != shapes[1] or last[-1] == ".")
    )
    text = text[: -len(last)] if cut else text
    for kind, values in _timed_lines(text):
        counts[kind] += 1
        examples.setdefault(kind, values)
    headings = {
        kind: _headings(kind, examples[kind]) for kind, _ in counts.most_common(_MOST_KINDS)
    }
    times = {kind: [one for one in own if one.role in TIMES] for kind, own in headings.items()}
    timed = [kind for kind in times if times[kind]]
    if not timed:
        return None
    marks = {kind: _marks(" ".join(kind)) for kind in timed}
    usual, left_out = _usual_marks(sum((Counter({marks[k]: counts[k]}) for k in timed), Counter()))
    kind, *others = (kind for kind in timed if marks[kind] == usual)
    words = {_last_word(heading) for heading in times[kind]}
    rivals = [o for o in others if counts[o] > 1 or words & set(map(_last_word, times[o]))]
    lines = sum(bool(line.strip()) for line in lines_of(text))
    evident = counts[kind] >= MOST * lines or all(_SAYS_LATENCY.search(h.text) for h in times[kind])
    if rivals or counts[kind] < 2 or not evident:
        raise UnknownFormatError(
            f"{name} holds no timings that are clearly the latencies of one model. "
            + suggest_patterns([heading for one in (kind, *timed) for heading in times[one]])
        )
    left_out["other lines"] = lines - counts[kind] - left_out.total()

    def rows() -> Iterator[Sequence[str]]:
        return (values for found, values in _timed_lines(text) if found == kind)

    _refuse_wrapped(name, text)
    is_open = not text.endswith("\n")
    return Table(headings[kind], rows, left_out=left_out, damaged=cut, last_line_open=is_open)


def suggest_patterns(headings: list[Heading]) -> str:
    patterns = list(dict.fromkeys(heading.text for heading in headings))[:6]
    flags = " or ".join(f"--pattern {shlex.quote(one.replace('{}', '{ms}'))}" for one in patterns)
    unknown = any("{}" in pattern for pattern in patterns)
    return f"To read some, pass {flags}." + " Change {ms} if the unit is s, us or ns." * unknown


def _refuse_wrapped(name: str, text: str) -> None:
    lines = text[:HEAD_LENGTH].split("\n")
    width = max(map(len, lines))
    for above, line in pairwise(lines):
        splits_number = re.match(r"[\d.]\n[\d.]+(?![\d:/.-])", f"{above[-1:]}\n{line}")
        if len(above) == width >= _NARROWEST_TERMINAL and splits_number and len(line) < width - 9:
            raise InputError(
                f"The lines of {name} seem to be wrapped within a number, after {above[-30:]!r}. "
                "Save the output straight to a file, and not from a terminal."
            )


def _marks(line: str) -> frozenset[str]:
    """Return the words by which a line may say that its time is not that of a timed query."""
    return frozenset(["warm"] if _WARM_UP.search(line) else _SUMMARY.findall(line.lower()))


def _usual_marks(counts: Counter[frozenset[str]]) -> tuple[frozenset[str], Counter[str]]:
    """Return the marks of the queries' lines, and how many lines have others."""
    usual = max(counts, key=lambda marks: ("warm" not in marks, counts[marks], -len(marks)))
    left_out: Counter[str] = Counter()
    for marks in set(counts) - {usual}:
        left_out[UNTIMED if "warm" in marks else TOTAL] += counts[marks]
    return usual, left_out


def _timed_lines(text: str) -> Iterator[tuple[_Kind, list[str]]]:
    for line in lines_of(text):
        if len(line) <= _LONGEST_LINE and _HAS_TIME.search(line):
            parts = _VALUE.split(" ".join(line.split()))
            yield tuple(parts[::2]), parts[1::2]


def _headings(kind: _Kind, values: list[str]) -> list[Heading]:
    """A time's heading is the pattern that finds it."""
    headings, earlier = [], ""
    for piece, value, after in zip(kind, values, kind[1:], strict=False):
        # In "latency (batch 8): 12", the label goes on after the first number.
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
