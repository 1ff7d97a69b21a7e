"""Removes the prefixes from a log's lines, and splits the lines into runs."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from steadyrt.formats.numbers import NUMBER, parse_time

BANNER = re.compile(
    r"&&&& (RUNNING|PASSED|FAILED)(?: \S+)?(?: \[TensorRT\S* v([0-9]{4,7})\])?[^#]*(?:# ?(.*))?"
)
_PREFIX = re.compile(
    r"(?:\[(\d\d/\d\d/\d{4}-\d\d:\d\d:\d\d)\] ?)?(\[TRT\] )?\[([IWEVF])\](?: |$)(\[TRT\] ?)?"
)
# CI systems and containers put text of their own before a line.
_MAX_PREFIX_END = 160
# A run prints these once, in this order. An earlier stage means that a new run has begun.
_STAGES = (
    "&&&& RUNNING",
    "=== Model Options|(?:deploy|onnx|uff): ",
    "Warmup completed ",
    "Timing trace (?:has|of) ",
    "Average o(?:ver|n) [0-9]",
    "=== Performance summary|Host [Ll]atency$",
    f"Throughput: {NUMBER} qps",
    "Latency: min ",
    "GPU Compute Time: min |GPU Compute$",
    r"=== Profile \(",
    "&&&& (?:PASSED|FAILED)",
)
_STAGE = re.compile("|".join(f"({pattern})" for pattern in _STAGES))
_AVERAGES, _END = 5, len(_STAGES)


class Line(NamedTuple):
    text: str
    level: str | None
    """trtexec's letter for the severity. None for a continued line or another program's."""
    stamp: str | None
    from_library: bool

    @property
    def time(self) -> datetime | None:
        return parse_time(self.stamp or "", "%m/%d/%Y-%H:%M:%S")


def _parse_line(text: str) -> Line:
    if (banner := text.find("&&&& ")) >= 0:
        return Line(text[banner:].strip(), None, None, False)
    prefix = _PREFIX.search(text, 0, _MAX_PREFIX_END)
    if not prefix:
        return Line(text.strip(), None, None, False)
    # stdout and stderr can interleave, which leaves two prefixes on one line.
    while following := _PREFIX.match(text, prefix.end()):
        prefix = following
    return Line(text[prefix.end() :].strip(), prefix[3], prefix[1], bool(prefix[2] or prefix[4]))


def split_runs(texts: Iterable[str]) -> Iterator[list[Line]]:
    lines: list[Line] = []
    reached = 0
    for line in map(_parse_line, filter(None, texts)):
        found = _STAGE.match(line.text)
        stage = found.lastindex or 0 if found else 0
        if stage and (stage < reached or stage == reached != _AVERAGES):
            yield lines
            lines = []
        lines.append(line)
        reached = stage or reached
        if reached == _END:
            yield lines
            lines, reached = [], 0
    if lines:
        yield lines
