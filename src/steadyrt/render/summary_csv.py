"""Writes the records' main figures as one table, with a row for each result."""

import csv
import io
from collections.abc import Sequence

from steadyrt.records.any_record import AnyRecord
from steadyrt.render.option_names import describe_options
from steadyrt.render.results import FIGURES, Result
from steadyrt.render.text import spreadsheet_text
from steadyrt.render.views import results

_LABELS = ("record", "date", "command", "model", "options", "baseline")
_RUNTIME = ("library", "version", "device")
_NUMBERS = tuple(figure + end for figure in FIGURES for end in ("", "_low", "_high"))
_OUTCOME = ("verdict", "gate", "warnings")
_GATES = {True: "passed", False: "failed", None: "undecided"}


def to_summary_csv(records: Sequence[tuple[str, AnyRecord]]) -> str:
    text = io.StringIO()
    text.write(",".join([*_LABELS, *_RUNTIME, *_NUMBERS, *_OUTCOME]) + "\n")
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    for name, record in records:
        for result in results(record) or [_without_figures(record)]:
            row = _row(name, record, result)
            writer.writerow(spreadsheet_text(c) if isinstance(c, str) else c for c in row)
    return text.getvalue()


def _without_figures(record: AnyRecord) -> Result:
    """Return the model, the options and the build, as far as the record has these fields."""
    model, options, build = (getattr(record, name, None) for name in ("model", "options", "build"))
    return Result(model.name if model else "", options.given_values() if options else {}, build, {})


def _row(name: str, record: AnyRecord, result: Result) -> list[str | float | None]:
    command, gate = str(record.__struct_config__.tag), getattr(record, "gate", None)
    known, numbers = dict(result.known_figures()), list[float | None]()
    for one in map(known.get, FIGURES):
        numbers += [one.value, one.low, one.high] if one else [None] * 3
    options = describe_options(result.settings)
    warnings = dict.fromkeys(one.id for one in record.findings if one.severity != "info")
    return [
        *(name, record.created, command, result.model, options, result.baseline),
        *result.runtime,
        *numbers,
        *(result.verdict, _GATES[gate.passed] if gate else "", " ".join(warnings)),
    ]
