"""Writes the JSON Schemas beside this file, from the types that read and write those formats."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from steadyrt.formats.files import write_atomically
from steadyrt.formats.lock_file import KIND
from steadyrt.records.any_record import AnyRecord
from steadyrt.records.build import Build
from steadyrt.records.finding import Finding
from steadyrt.records.lock import LOCK_VERSION, Entry, Lock
from steadyrt.records.options import Options
from steadyrt.records.record import FORMAT_VERSION
from steadyrt.records.saved_fingerprint import FINGERPRINT_VERSION, SavedFingerprint

Schema = dict[str, Any]


class Error(Struct, forbid_unknown_fields=True):
    """What --json prints when a command fails before it has a record."""

    findings: Annotated[list[Finding], Meta(min_length=1)]


class LockEntry(Entry, kw_only=True):
    """One device's build. Its timing cache is compressed with zlib."""

    options: Options
    sha256: Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]


class LockFile(Lock, kw_only=True, tag_field="kind", tag=KIND):
    format_version: Literal[tuple(range(1, LOCK_VERSION + 1))]
    entries: list[LockEntry]


def _column(_: type) -> Schema:
    return {"type": "array", "items": {"type": ["number", "null"]}}


def _components(*types: Any) -> tuple[tuple[Schema, ...], Schema]:
    references, definitions = msgspec.json.schema_components(types, schema_hook=_column)
    for definition in definitions.values():
        del definition["title"]
        fields = definition["properties"]
        for field in fields.values():
            field.pop("default", None)
        # These have defaults in Python, and every file has them.
        if "format_version" in fields and "findings" in fields:
            fields["format_version"] = {"const": FORMAT_VERSION}
            definition["required"] += ["format_version", "findings"]
    return references, definitions


def _record() -> tuple[Schema, Schema]:
    kinds = [kind.__struct_config__.tag for kind in get_args(AnyRecord)]
    (*records, error, build), definitions = _components(*get_args(AnyRecord), Error, Build)
    # Unlike anyOf, this lets a validator name the key that is wrong.
    by_kind = [
        {"if": {"properties": {"kind": {"const": kind}}}, "then": record}
        for kind, record in zip(kinds, records, strict=True)
    ]
    root = {
        "type": "object",
        "if": {"required": ["kind"]},
        "then": {"properties": {"kind": {"enum": kinds}}, "allOf": by_kind},
        "else": {"anyOf": [error, build]},
    }
    return root, definitions


def _single(kind: type) -> tuple[Schema, Schema]:
    (reference,), definitions = _components(kind)
    return reference, definitions


def _fingerprint() -> tuple[Schema, Schema]:
    root, definitions = _single(SavedFingerprint)
    versions = list(range(1, FINGERPRINT_VERSION + 1))
    definitions[SavedFingerprint.__name__]["properties"]["format_version"] = {"enum": versions}
    return root, definitions


def _text(title: str, root: Schema, definitions: Schema) -> str:
    """A line for each definition."""

    def lines(members: Schema) -> str:
        pairs = (json.dumps({key: value}, separators=(",", ":")) for key, value in members.items())
        return ",\n".join(pair[1:-1] for pair in pairs)

    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": title} | root
    text = f'{{\n{lines(head)},\n"$defs":{{\n{lines(dict(sorted(definitions.items())))}\n}}}}\n'
    # msgspec tells classes of one name apart by their modules.
    return text.replace("steadyrt.records.", "")


def schemas() -> dict[str, str]:
    return {
        "record.schema.json": _text("A steadyrt record, or what --json prints", *_record()),
        "lock.schema.json": _text("A steadyrt lock", *_single(LockFile)),
        "fingerprint.schema.json": _text("A steadyrt fingerprint", *_fingerprint()),
    }


if __name__ == "__main__":
    for name, text in schemas().items():
        write_atomically(Path(__file__).with_name(name), text.encode())
