"""Reads and writes steadyrt's records as JSON."""

import gzip
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec
import numpy as np
from msgspec import structs

from steadyrt.errors import InputError, SteadyrtError
from steadyrt.formats.files import PathLike, write_atomically
from steadyrt.formats.output_kinds import kind_of
from steadyrt.formats.privacy import anonymous
from steadyrt.formats.text_file import TextFile, read_text
from steadyrt.records.any_record import AnyRecord
from steadyrt.records.build import Build
from steadyrt.records.record import FORMAT_VERSION

T = TypeVar("T")
_RAW_FIELDS = {
    *("Run.samples", "Run.telemetry", "Run.lead_in", "Fingerprint.layers"),
    *("Build.layer_info", "Build.layers", "SampledBuild.layers"),
    *("FileRun.samples", "FileRun.telemetry", "ClockLog.readings", "Pause.samples"),
}


class _Header(msgspec.Struct):
    kind: str
    format_version: int


def save(record: AnyRecord, path: PathLike) -> None:
    """Write a record with its raw samples, atomically. A name ending in .gz is compressed."""
    with attaching_record(record):
        write_json(_encode(record), Path(path))


@contextmanager
def attaching_record(record: AnyRecord) -> Iterator[None]:
    """Attach the record to an error, so that a failure after the runs does not lose the result."""
    try:
        yield
    except SteadyrtError as error:
        error.record = record
        raise


def write_json(data: bytes, path: Path) -> None:
    # A search's progress file is not shared, and must be read back unchanged.
    if kind_of(data):
        data = anonymous(data.decode()).encode()
    write_atomically(path, gzip.compress(data, 3) if path.suffix == ".gz" else data)


def load(path: PathLike) -> AnyRecord:
    """Read a record that this or an earlier release saved."""
    return parse_record(read_text(Path(path), math.inf))


def is_record(file: TextFile) -> bool:
    return file.head[:100].lstrip().startswith("{") and '"format_version"' in file.text


def parse_record(file: TextFile) -> AnyRecord:
    return decode_versioned(file, cast(type[AnyRecord], AnyRecord), "record")


def decode_versioned(file: TextFile, kind: type[T], what: str, newest: int = FORMAT_VERSION) -> T:
    try:
        header = msgspec.json.decode(file.text, type=_Header)
        check_version(file, header.format_version, what, newest)
        return msgspec.json.decode(file.text, type=kind, dec_hook=_to_column)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise InputError(f"{file.name} is not a complete steadyrt {what}: {error}.") from error


def check_version(file: TextFile, version: int, what: str, newest: int) -> None:
    if version > newest:
        raise InputError(
            f"{file.name} has {what} format {version}, and this steadyrt reads formats up to "
            f"{newest}. Upgrade steadyrt."
        )


def to_json_without_samples(record: AnyRecord | Build) -> str:
    stripped = record if isinstance(record, Build) else _without_samples(record)
    # The standard library writes only ASCII, which every console can show.
    return json.dumps(json.loads(anonymous(_encode(stripped).decode())), indent=2)


def _without_samples(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_without_samples, value))
    if not isinstance(value, msgspec.Struct):
        return value
    kind = type(value).__name__
    fields = {
        name: None if f"{kind}.{name}" in _RAW_FIELDS else _without_samples(part)
        for name, part in structs.asdict(value).items()
    }
    return structs.replace(value, **fields)


def _encode(record: AnyRecord | Build) -> bytes:
    return msgspec.json.encode(record, enc_hook=lambda column: column.tolist())


def _to_column(_: type, values: Any) -> Any:
    if values is None:
        return None
    return np.array(msgspec.convert(values, list[float | None]), dtype=np.float64)
