"""Raw samples as one table, with a row for each query."""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

from steadyrt.formats.record_file import AnyRecord
from steadyrt.records.columns import Queries
from steadyrt.records.warmup import Warmup
from steadyrt.render.text import printable
from steadyrt.render.views import traces

_LABELS = ("record", "device", "side", "build", "run", "phase")
# A spreadsheet takes a cell that starts so for a formula, even within quotes.
_FORMULA_STARTS = ("=", "+", "-", "@")
_ROWS_AT_ONCE = 50_000


class _Stretch(NamedTuple):
    labels: tuple[str, ...]
    samples: Queries
    rows: range
    has_start_times: bool = True


def to_csv(records: Sequence[tuple[str, AnyRecord]]) -> str | None:
    """None if the records hold no samples."""
    stretches = [one for name, record in records for one in _stretches(name, record) if one.rows]
    if not stretches:
        return None
    measured = {name for stretch in stretches for name in stretch.samples.columns()}
    names = [name for name in Queries.__struct_fields__ if name in measured]
    text = io.StringIO()
    text.write(",".join([*_LABELS, "query", *names]) + "\n")
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    for stretch in stretches:
        labels = [repeat(_as_text(label)) for label in stretch.labels]
        for first in range(0, len(stretch.rows), _ROWS_AT_ONCE):
            rows = stretch.rows[first : first + _ROWS_AT_ONCE]
            cells = (_cells(stretch, name, rows) for name in names)
            writer.writerows(zip(*labels, rows, *cells, strict=False))
    return text.getvalue()


def _stretches(name: str, record: AnyRecord) -> Iterator[_Stretch]:
    for trace in traces(record):
        labels = name, trace.device, trace.side, trace.build, trace.run
        rows = _all_rows(trace.samples)
        for phase, part in (("warmup", rows[: trace.untimed]), ("timed", rows[trace.untimed :])):
            yield _Stretch((*labels, phase), trace.samples, part, trace.has_start_times)
        if trace.lead_in:
            yield _Stretch((*labels, "lead-in"), trace.lead_in, _all_rows(trace.lead_in))
    if isinstance(record, Warmup):
        device = next((run.setup.device for run in record.runs), None) or ""
        for pause in record.idle:
            for number, samples in enumerate(pause.samples or (), 1):
                run = f"pause of {pause.pause_ms:g} ms, pass {number}"
                yield _Stretch((name, device, "", "", run, "idle"), samples, _all_rows(samples))


def _all_rows(samples: Queries) -> range:
    return range(len(samples.start_ms))


def _cells(stretch: _Stretch, name: str, rows: range) -> list[float | None]:
    column = getattr(stretch.samples, name)
    if column is None or (name == "start_ms" and not stretch.has_start_times):
        return [None] * len(rows)
    return [None if math.isnan(x) else x for x in column[rows.start : rows.stop].tolist()]


def _as_text(label: str) -> str:
    text = printable(label)
    return f"'{text}" if label.lstrip().startswith(_FORMULA_STARTS) else text
