"""Reading the file that --exportTimes writes. It can hold millions of rows."""

import re
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from steadyrt.errors import InputError
from steadyrt.formats import damage
from steadyrt.formats.sources import MAX_RUNS, run_names
from steadyrt.formats.text_file import TextFile
from steadyrt.formats.trtexec.trace import FIELDS, trace_run, usable_rows
from steadyrt.records.columns import Column
from steadyrt.records.explanation import Explanation

# Small enough that a block's rows stay in the CPU's cache, and never add up in memory.
_BLOCK_LENGTH = 1 << 18
_ROW = re.compile(r"\{[^{}]*\}")
_ARRAY = re.compile(r"\[\s*[]{]")
_COMPUTE = re.compile(r'"computeMs"')


def read_times(file: TextFile) -> Explanation:
    """People append runs to one file, so each array is a run."""
    spans = list(_arrays(file))
    found = Explanation()
    for source, (start, stop) in zip(run_names(file.name, len(spans)), spans, strict=True):
        last = file.text.rfind("}", start, stop) + 1
        fields = _columns(file.text, start, last)
        kept = len(fields["computeMs"])
        if kept:
            found.runs.append(trace_run(source, fields))
        if file.text.startswith("[", start):
            closed = file.text.find("]", max(last, start), stop) >= 0
        else:
            closed = not file.text[last:stop].strip("] \r\n")
        if not closed or (file.cut_short and stop == len(file.text)):
            found.findings.append(damage.truncated(source, f"{kept:,} rows"))
        lost = file.text.count("{", start, stop if closed else last) - kept
        found.findings += damage.skipped(source, lost, "a row with inf, nan or a gap")
    if not found.runs:
        raise InputError(f"{file.name} starts like trtexec's times, but holds no whole row.")
    return found


def _arrays(file: TextFile) -> Iterator[tuple[int, int]]:
    """Rows hold no brackets, so an array reaches from the one before a row to the next."""
    data, position = file.text, 0
    for _ in range(MAX_RUNS + 1):
        if not (row := _COMPUTE.search(data, position)):
            return
        start = max(data.rfind("[", position, row.start()), position)
        following = _ARRAY.search(data, row.end())
        position = following.start() if following else len(data)
        yield start, position


def _columns(data: str, start: int, stop: int) -> dict[str, Column]:
    """The usable rows by field."""
    heads = "".join(_ROW.findall(data, start, min(stop, start + 8192))[:3])
    names = [name for name in FIELDS if name == "computeMs" or f'"{name}"' in heads]
    row_type: Any = msgspec.defstruct("Row", [(name, float) for name in names], gc=False)
    one, many = msgspec.json.Decoder(row_type), msgspec.json.Decoder(list[row_type])

    parts: dict[str, list[Column]] = {name: [np.empty(0)] for name in names}
    while 0 <= (start := data.find("{", start, stop)) < stop:
        end = data.find("}", min(start + _BLOCK_LENGTH, stop - 1), stop) + 1
        block, start = data[start:end], end
        try:
            rows = many.decode(f"[{block}]")
        except (msgspec.DecodeError, ValueError, RecursionError):
            rows = list(filter(None, (_decode(one, text) for text in _ROW.findall(block))))
        for name, columns in parts.items():
            columns.append(np.fromiter(map(attrgetter(name), rows), np.float64, len(rows)))
    return usable_rows({name: np.concatenate(parts.pop(name)) for name in names})


def _decode(decoder: Any, text: str) -> Any:
    try:
        return decoder.decode(text)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
