"""The spans in a profiler's trace, which PyTorch and ONNX Runtime write in one format."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Event = dict[str, Any]


def read_and_delete_trace(path: Path) -> Any:
    """Read a trace that steadyrt recorded, and delete its file."""
    trace = json.loads(path.read_bytes().decode(errors="replace"), strict=False)
    path.unlink()
    return trace


def in_order(events: Iterable[Event]) -> list[Event]:
    """Sort by start, with a span before the spans inside it."""
    return sorted(events, key=lambda event: (event["ts"], -event["dur"]))


def inside(event: Event, span: Event) -> bool:
    return bool(span["ts"] <= event["ts"] < span["ts"] + span["dur"])


def outermost(events: Iterable[Event], *, whole: bool = False) -> list[Event]:
    """Drop the events inside others. `whole` keeps those that only overlap, due to rounding."""
    kept: list[Event] = []
    for event in in_order(events):
        last = kept[-1] if kept else None
        ends_later = last and event["ts"] + event["dur"] > last["ts"] + last["dur"]
        if not last or not inside(event, last) or (whole and ends_later):
            kept.append(event)
    return kept
