"""Writes queries, clocks and layers in the Trace Event format, which ui.perfetto.dev opens."""

import json
from collections.abc import Iterator, Sequence

import numpy as np

from steadyrt.formats.builds.trace_events import Event
from steadyrt.formats.trtexec.times import trtexec_columns
from steadyrt.records.columns import Queries, Telemetry
from steadyrt.records.file_run import FileRun
from steadyrt.records.layers import Profile
from steadyrt.records.run import Run

# The viewer keeps a whole trace in the browser's memory.
MAX_QUERIES_PER_RUN = 20_000
_STAGES = {"copy to GPU": "H2d", "compute": "Compute", "copy from GPU": "D2h", "enqueue": "Enq"}


def format_trace(runs: Sequence[Run | FileRun], profiles: Sequence[Profile] = ()) -> bytes:
    """Return a trace in which each run and each profile is a process with its own time axis."""
    events: list[Event] = []
    for pid, run in enumerate(runs, 1):
        if not run.samples:
            continue
        cut = len(run.samples.start_ms) > MAX_QUERIES_PER_RUN
        note = f" (first {MAX_QUERIES_PER_RUN:,} queries)" if cut else ""
        events.append(_name("process", run.source + note, pid))
        events += _queries(run.samples, run.steady_state.start_query or 0, pid)
        events += _counters(run.telemetry, pid) if run.telemetry else ()
    for pid, profile in enumerate(profiles, len(runs) + 1):
        events.append(_name("process", f"mean layer times at {profile.source}, end to end", pid))
        start_ms = 0.0
        for layer in profile.layers:
            nodes = {"nodes": ", ".join(layer.nodes)}
            events.append(_span(layer.name, start_ms, layer.average_ms, pid, 1, nodes))
            start_ms += layer.average_ms
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}).encode()


def _name(kind: str, name: str, pid: int, tid: int = 0) -> Event:
    return {"ph": "M", "name": f"{kind}_name", "pid": pid, "tid": tid, "args": {"name": name}}


def _span(name: str, start_ms: float, ms: float, pid: int, tid: int, args: Event) -> Event:
    # Rounding both ends keeps a span from seeming to overlap the next.
    start, end = round(start_ms * 1e3, 3), round((start_ms + ms) * 1e3, 3)
    place = {"pid": pid, "tid": tid, "ts": start, "dur": round(end - start, 3)}
    return {"ph": "X", "name": name, "args": args, **place}


def _queries(queries: Queries, first_steady: int, pid: int) -> Iterator[Event]:
    columns = trtexec_columns(queries)
    if queries.compute_ms is None and queries.end_to_end_ms is not None:
        columns["endComputeMs"] = queries.end_ms
    tracks: dict[tuple[str, int], int] = {}
    for stage, key in _STAGES.items():
        starts, ends = (
            columns[f"{edge}{key}Ms"][:MAX_QUERIES_PER_RUN] for edge in ("start", "end")
        )
        # Spans on one track must not overlap, and those of several streams do.
        lane_ends: list[float] = []
        for number, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
            if end <= start:
                continue
            lane = next((i for i, free in enumerate(lane_ends) if free <= start), len(lane_ends))
            lane_ends[lane : lane + 1] = [end]
            if (stage, lane) not in tracks:
                tracks[stage, lane] = len(tracks) + 1
                yield _name("thread", stage, pid, len(tracks))
            name = f"{stage} (warm-up)" if number < first_steady else stage
            yield _span(name, start, end - start, pid, tracks[stage, lane], {"query": number})


def _counters(telemetry: Telemetry, pid: int) -> Iterator[Event]:
    columns = telemetry.columns()
    times_us = (np.maximum(columns.pop("time_ms"), 0) * 1e3).tolist()
    for name, column in columns.items():
        for time_us, value in zip(times_us, column.tolist(), strict=True):
            if np.isfinite(value):
                yield {"ph": "C", "name": name, "pid": pid, "ts": time_us, "args": {"value": value}}
