"""steadyrt's own records, as JSON."""

import gzip
import json
import os
import zlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import structs

from steadyrt.errors import InputError
from steadyrt.formats.files import read_bytes, write_atomically
from steadyrt.records.bench import FORMAT_VERSION, Bench
from steadyrt.records.build import Build


class _Header(msgspec.Struct):
    kind: str
    format_version: int


def save(record: Bench, path: str | os.PathLike[str]) -> None:
    """Writes a record with its raw samples, atomically. A name ending in .gz is compressed."""
    data = _encode(record)
    path = Path(path)
    write_atomically(path, gzip.compress(data, 3) if path.suffix == ".gz" else data)


def load(path: str | os.PathLike[str]) -> Bench:
    """Reads a record that this or an earlier release saved."""
    data = read_bytes(Path(path))
    try:
        if data.startswith(b"\x1f\x8b"):
            data = gzip.decompress(data)
        if not data.startswith(b"{"):
            # Windows shells and editors re-encode a file, and mark that they did.
            utf16 = data.startswith((b"\xff\xfe", b"\xfe\xff"))
            data = data.decode("utf-16" if utf16 else "utf-8-sig").encode()
        version = msgspec.json.decode(data, type=_Header).format_version
        if version > FORMAT_VERSION:
            raise InputError(
                f"{path} has record format {version}, and this steadyrt reads formats up to "
                f"{FORMAT_VERSION}. Upgrade steadyrt."
            )
        return msgspec.json.decode(data, type=Bench, dec_hook=_to_column)
    except (ValueError, OSError, EOFError, RecursionError, zlib.error) as error:
        raise InputError(f"{path} is not a whole steadyrt record: {error}.") from error


def to_json_without_samples(record: Bench | Build) -> str:
    if isinstance(record, Bench):
        record = structs.replace(
            record,
            build=structs.replace(record.build, layer_info=None),
            runs=[structs.replace(run, samples=None, telemetry=None) for run in record.runs],
        )
    # The standard library escapes all but ASCII, which every console can carry.
    return json.dumps(json.loads(_encode(record)), indent=2)


def _encode(record: Bench | Build) -> bytes:
    return msgspec.json.encode(record, enc_hook=lambda column: column.tolist())


def _to_column(_: type, values: Any) -> Any:
    if values is None:
        return None
    return np.array(msgspec.convert(values, list[float | None]), dtype=np.float64)
