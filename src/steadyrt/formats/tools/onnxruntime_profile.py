"""Reads ONNX Runtime's profile. Its `model_run` events are queries, and its nodes are layers."""

import re
from collections import defaultdict
from typing import Annotated, TypedDict

import numpy as np
from msgspec import Meta

from steadyrt.errors import InputError
from steadyrt.formats import damage
from steadyrt.formats.builds.trace_events import Event, in_order, outermost
from steadyrt.formats.json_text import Members, as_type
from steadyrt.formats.text_file import TextFile
from steadyrt.records.columns import Queries
from steadyrt.records.explanation import Explanation
from steadyrt.records.file_run import FileRun, Setup
from steadyrt.records.layers import ONNXRUNTIME_PROFILER, LayerTime, Profile

START = re.compile(r'[^{]*\[\s*\{(?=[^]]{0,999}"cat"\s*:\s*"(Session|Node)")')


class _Span(TypedDict):
    name: str
    tid: int
    ts: Annotated[float, Meta(ge=0, le=1e18)]
    dur: Annotated[float, Meta(ge=0, le=1e15)]


def read_onnxruntime_profile(file: TextFile) -> Explanation:
    members = Members(file.text, file.text.index("{"))
    queries: list[Event] = []
    threads: dict[int, list[Event]] = defaultdict(list)
    for member in members:
        span: Event = dict(as_type(member, _Span, file.name, "ONNX Runtime's profile"))
        if member["name"] == "model_run":
            queries.append(span)
        elif member["name"].endswith("_kernel_time"):
            threads[span["tid"]].append(span)
    if not any(query["dur"] for query in queries):
        raise InputError(f"{file.name} is a profile of ONNX Runtime that ends before any query.")
    starts, times = np.array([(query["ts"], query["dur"]) for query in in_order(queries)]).T / 1e3
    run = FileRun(source=file.name, formats=["table"], tool=ONNXRUNTIME_PROFILER, unit="us")
    run.samples, run.has_start_times = Queries(start_ms=starts - starts[0], latency_ms=times), True
    providers = set(re.findall(r'"provider"\s*:\s*"(\w+)ExecutionProvider"', file.text))
    run.setup = Setup(library="ONNX Runtime", device=" and ".join(sorted(providers)) or None)

    # The nodes of a loop's body are within the loop's own time, in the same thread.
    calls, end_ms = defaultdict(list), (starts + times).max()
    for span in in_order(s for spans in threads.values() for s in outermost(spans, whole=True)):
        if starts[0] <= span["ts"] / 1e3 <= end_ms:
            calls[span["name"].removesuffix("_kernel_time")].append(span["dur"] / 1e3)
    # The first query also allocates memory and prepares kernels.
    nodes = [LayerTime.of(name, ms[1:] or ms) for name, ms in calls.items()]
    profile = Profile(source=file.name, iterations=len(times) - 1 or 1, layers=nodes, kind="node")
    profile.tool, profile.complete = run.tool, members.complete
    profile.rows_left_out = {"of the first query": len(nodes)} if len(times) > 1 else {}
    cut = [] if members.complete else [damage.truncated(file.name, f"{len(times):,} queries")]
    return Explanation(runs=[run], profiles=[profile] if nodes else [], findings=cut)
