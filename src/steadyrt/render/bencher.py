"""Writes the records' figures in version 0 of the Bencher Metric Format."""

import hashlib
import json
from collections.abc import Sequence

from steadyrt.errors import InputError
from steadyrt.records.any_record import AnyRecord
from steadyrt.render.results import Figure, Result, lasting_path
from steadyrt.render.text import joined, printable
from steadyrt.render.views import results

# Bencher's own measures count nanoseconds, and operations a second. It gives no unit to any other
# measure, so those keep the unit in their names.
_BUILT_IN: dict[Figure, tuple[str, float]] = {
    "latency_ms": ("latency", 1e6),
    "queries_per_s": ("throughput", 1),
}
_MAX_NAME_BYTES = 1024
_DIGEST_LENGTH = 12


def to_bencher(records: Sequence[tuple[str, AnyRecord]]) -> str | None:
    """Return the JSON, or None if the records have no figures."""
    benchmarks, sources = {}, dict[str, str]()
    for source, record in records:
        for result in results(record):
            if not (measures := _measures(result)):
                continue
            name = _name(str(record.__struct_config__.tag), result)
            if name in sources:
                where = " and ".join(dict.fromkeys([sources[name], source]))
                raise InputError(
                    f"Two results in {where} would have the same name in Bencher: {name}. Report "
                    "one of them. If the models differ, give them different file names."
                )
            benchmarks[name], sources[name] = measures, source
    return json.dumps(benchmarks, indent=2) + "\n" if benchmarks else None


def _measures(result: Result) -> dict[str, dict[str, float]]:
    measures = {}
    for figure, one in result.known_figures():
        slug, factor = _BUILT_IN.get(figure, (figure.replace("_", "-"), 1))
        values = {"value": one.value, "lower_value": one.low, "upper_value": one.high}
        measures[slug] = {key: value * factor for key, value in values.items() if value is not None}
    return measures


def _name(command: str, result: Result) -> str:
    """Return a name with nothing that a new commit changes, such as a digest or a version."""
    library, _, device = result.runtime
    against = result.baseline and f"against {result.baseline}"
    runtime = f"({joined(library, device)})" if library or device else ""
    parts = command, lasting_path(result.model), result.flags, against, runtime
    name = printable(joined(*parts, separator=" "))
    if len(encoded := name.encode()) <= _MAX_NAME_BYTES:
        return name
    end = f"... {hashlib.sha256(encoded).hexdigest()[:_DIGEST_LENGTH]}"
    return encoded[: _MAX_NAME_BYTES - len(end)].decode(errors="ignore") + end
