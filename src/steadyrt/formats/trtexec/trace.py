"""The fields of trtexec's times, in any version, as queries."""

import numpy as np

from steadyrt.formats.numbers import MAX_MS
from steadyrt.records.columns import Column, Queries
from steadyrt.records.file_run import FileRun, Setup

FIELDS = (
    *("computeMs", "latencyMs", "endToEndMs", "startComputeMs", "startEnqMs", "endEnqMs"),
    *("h2dMs", "d2hMs", "startH2dMs", "endD2hMs"),
    *("inMs", "outMs", "startInMs", "endInMs", "endOutMs"),
)


def usable_rows(fields: dict[str, Column]) -> dict[str, Column]:
    usable = np.ones(len(fields["computeMs"]), bool)
    for name, column in fields.items():
        lowest = -MAX_MS if name.startswith(("start", "endE", "endI")) else 0
        usable &= (column >= lowest) & (column <= MAX_MS)
    return fields if usable.all() else {name: column[usable] for name, column in fields.items()}


def trace_run(source: str, fields: dict[str, Column]) -> FileRun:
    """`fields` holds computeMs and any others, with a row at least."""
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
