"""Writes raw samples as one table, with a row for each query."""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from itertools import repeat

from steadyrt.records.any_record import AnyRecord
from steadyrt.records.columns import Queries
from steadyrt.render.text import spreadsheet_text
from steadyrt.render.traces import Trace
from steadyrt.render.views import call_view, traces

_LABELS = ("record", "device", "side", "build", "run", "phase")
_ROWS_AT_ONCE = 50_000


def to_csv(records: Sequence[tuple[str, AnyRecord]]) -> str | None:
    """Return the table, or None if the records contain no samples."""
    runs = [
        (name, trace)
        for name, record in records
        for trace in traces(record) + call_view(record, "view", "csv_traces", record)
    ]
    if not runs:
        return None
    measured = {metric for _, trace in runs for metric in trace.samples.columns()}
    metrics = [metric for metric in Queries.__struct_fields__ if metric in measured]
    text = io.StringIO()
    text.write(",".join([*_LABELS, "query", *metrics]) + "\n")
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    for name, trace in runs:
        for phase, samples, all_rows in _phases(trace):
            labels = name, trace.device, trace.side, trace.build, trace.run, phase
            label_columns = [repeat(spreadsheet_text(label)) for label in labels]
            for first in range(0, len(all_rows), _ROWS_AT_ONCE):
                rows = all_rows[first : first + _ROWS_AT_ONCE]
                columns = (_cells(trace, samples, metric, rows) for metric in metrics)
                writer.writerows(zip(*label_columns, rows, *columns, strict=False))
    return text.getvalue()


def _phases(trace: Trace) -> Iterator[tuple[str, Queries, range]]:
    rows = range(len(trace.samples.start_ms))
    yield "warmup", trace.samples, rows[: trace.first_timed]
    yield trace.phase, trace.samples, rows[trace.first_timed :]
    if trace.lead_in:
        yield "lead-in", trace.lead_in, range(len(trace.lead_in.start_ms))


def _cells(trace: Trace, samples: Queries, metric: str, rows: range) -> list[float | None]:
    column = getattr(samples, metric)
    if column is None or (metric == "start_ms" and not trace.has_start_times):
        return [None] * len(rows)
    return [None if math.isnan(x) else x for x in column[rows.start : rows.stop].tolist()]
