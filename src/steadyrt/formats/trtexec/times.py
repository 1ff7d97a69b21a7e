"""Reads and writes the file of --exportTimes, which can have millions of rows."""

import re
from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from steadyrt.errors import InputError
from steadyrt.formats import damage
from steadyrt.formats.numbers import MAX_MS
from steadyrt.formats.sources import MAX_RUNS, run_names
from steadyrt.formats.text_file import TextFile
from steadyrt.records.columns import Column, Queries
from steadyrt.records.explanation import Explanation
from steadyrt.records.file_run import FileRun, Setup

# Small enough that a block's rows stay in the CPU's cache, and use little memory.
_BLOCK_LENGTH = 1 << 18
_ROW = re.compile(r"\{[^{}]*\}")
_ARRAY = re.compile(r"\[\s*[]{]")
_COMPUTE = re.compile(r'"computeMs"')
FIELDS = (
    *("computeMs", "latencyMs", "endToEndMs", "startComputeMs", "startEnqMs", "endEnqMs"),
    *("h2dMs", "d2hMs", "startH2dMs", "endD2hMs"),
    *("inMs", "outMs", "startInMs", "endInMs", "endOutMs"),
)


def read_times(file: TextFile) -> Explanation:
    """Read each array as a run, since people append runs to one file."""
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
        found.findings += damage.skipped(source, lost, "a row with inf, nan or a missing value")
    if not found.runs:
        raise InputError(f"{file.name} starts like trtexec's times, but has no complete row.")
    return found


def _arrays(file: TextFile) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each array. This relies on rows having no brackets."""
    data, position = file.text, 0
    for _ in range(MAX_RUNS + 1):
        if not (row := _COMPUTE.search(data, position)):
            return
        start = max(data.rfind("[", position, row.start()), position)
        following = _ARRAY.search(data, row.end())
        position = following.start() if following else len(data)
        yield start, position


def _columns(data: str, start: int, stop: int) -> dict[str, Column]:
    """Return the usable rows as a column for each field."""
    heads = "".join(_ROW.findall(data, start, min(stop, start + 8192))[:3])
    names = [name for name in FIELDS if name == "computeMs" or f'"{name}"' in heads]
    row_type: Any = msgspec.defstruct("Row", [(name, float) for name in names], gc=False)
    parts: dict[str, list[Column]] = {name: [np.empty(0)] for name in names}
    while 0 <= (start := data.find("{", start, stop)) < stop:
        end = data.find("}", min(start + _BLOCK_LENGTH, stop - 1), stop) + 1
        block, start = data[start:end], end
        if (rows := _decode(f"[{block}]", list[row_type])) is None:
            rows = list(filter(None, (_decode(text, row_type) for text in _ROW.findall(block))))
        for name, columns in parts.items():
            columns.append(np.fromiter(map(attrgetter(name), rows), np.float64, len(rows)))
    return usable_rows({name: np.concatenate(parts.pop(name)) for name in names})


def _decode(text: str, kind: Any) -> Any:
    with suppress(msgspec.DecodeError, ValueError, RecursionError):
        return msgspec.json.decode(text, type=kind)


def usable_rows(fields: dict[str, Column]) -> dict[str, Column]:
    usable = np.ones(len(fields["computeMs"]), bool)
    for name, column in fields.items():
        lowest = -MAX_MS if name.startswith(("start", "endE", "endI")) else 0
        usable &= (column >= lowest) & (column <= MAX_MS)
    return fields if usable.all() else {name: column[usable] for name, column in fields.items()}


def trace_run(source: str, fields: dict[str, Column]) -> FileRun:
    """Make a run from columns that include computeMs and have at least one row."""
    compute = fields["computeMs"]
    h2d, d2h = fields.get("h2dMs", fields.get("inMs")), fields.get("d2hMs", fields.get("outMs"))
    copies = [copy for copy in (h2d, d2h) if copy is not None]
    latency = fields["latencyMs"] if "latencyMs" in fields else sum(copies, compute)
    start, enqueue = _start_and_enqueue(fields)
    end, end_to_end = fields.get("endD2hMs", fields.get("endOutMs")), fields.get("endToEndMs")
    if end_to_end is None and start is not None and end is not None:
        end_to_end = end - start
    queries = Queries(
        start_ms=np.cumsum(latency) - latency if start is None else start,
        latency_ms=latency,
        compute_ms=compute,
        compute_start_ms=fields.get("startComputeMs"),
        h2d_ms=h2d,
        d2h_ms=d2h,
        end_to_end_ms=end_to_end,
        enqueue_ms=enqueue,
    )
    return FileRun(
        source=source,
        formats=["times"],
        setup=Setup(transfers=any(copy.any() for copy in copies) if copies else None),
        has_start_times=start is not None,
        samples=queries,
    )


def _start_and_enqueue(fields: dict[str, Column]) -> tuple[Column | None, Column | None]:
    def span(name: str) -> Column | None:
        start, end = fields.get(f"start{name}Ms"), fields.get(f"end{name}Ms")
        return None if start is None or end is None else end - start

    enqueue, copy = span("Enq"), span("In")
    # TensorRT 7.1 and 7.2 write the copy's timestamps and the enqueue's under each other's names.
    if enqueue is not None and copy is not None and "inMs" in fields:
        truth = fields["inMs"]
        if np.abs(enqueue - truth).mean() < np.abs(copy - truth).mean():
            return fields["startEnqMs"], copy
    starts = (fields.get(name) for name in ("startH2dMs", "startInMs", "startComputeMs"))
    return next((start for start in starts if start is not None), None), enqueue


def trtexec_columns(queries: Queries) -> dict[str, Column]:
    """Return the columns of TensorRT 8.5. As in trtexec, a skipped copy takes no time."""

    def either(column: Column | None, otherwise: Column) -> Column:
        return otherwise if column is None else column

    zero = np.zeros_like(queries.start_ms)
    compute = either(queries.compute_ms, queries.latency_ms)
    compute_start = queries.kernel_start_ms
    h2d, d2h = either(queries.h2d_ms, zero), either(queries.d2h_ms, zero)
    d2h_start = either(queries.d2h_start_ms, compute_start + compute)
    enqueue_start = either(queries.enqueue_start_ms, queries.start_ms)
    return {
        "startEnqMs": enqueue_start,
        "endEnqMs": enqueue_start + either(queries.enqueue_ms, zero),
        "startH2dMs": queries.start_ms,
        "endH2dMs": queries.start_ms + h2d,
        "startComputeMs": compute_start,
        "endComputeMs": compute_start + compute,
        "startD2hMs": d2h_start,
        "endD2hMs": d2h_start + d2h,
        "h2dMs": h2d,
        "computeMs": compute,
        "d2hMs": d2h,
        "latencyMs": queries.latency_ms,
    }


def format_times(queries: Queries, warmup_queries: int) -> bytes:
    columns = trtexec_columns(queries)
    template = "{ " + ", ".join(f'"{name}" : %g' for name in columns) + " }\n"
    rows = zip(*(column[warmup_queries:].tolist() for column in columns.values()), strict=True)
    return ("[\n  " + ", ".join(template % row for row in rows) + "]\n").encode()
