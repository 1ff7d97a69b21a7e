"""The kinds of file that output flags write, known by their content."""

import re
import zlib
from contextlib import suppress

HEAD_BYTES = 1 << 20

PAGE = "page of steadyrt"
MARKDOWN = "Markdown report of steadyrt"
CSV = "CSV report of steadyrt"
TRACE = "trace of steadyrt"
FINGERPRINT = "fingerprint"
ENGINE_OR_CACHE = "TensorRT engine or timing cache"
"""They start with the same bytes."""
TIMES = "file of trtexec's times"
PROFILE = "file of trtexec's layer times"
LAYERS = "file of layer information"

_RECORD = re.compile(rb'\s*\{\s*"kind"\s*:\s*"([a-z]+)"\s*,\s*"format_version"')
_STARTS = {
    PAGE: r"(?s)\s*<!doctype html>.*· steadyrt</title>",
    MARKDOWN: r"(?s)###.*\n#### To repeat it\r?\n",
    CSV: r"record,device,side,build,run,phase,query,",
    TRACE: r'\{"traceEvents": \[(\]|\{"ph": "M", "name": "process_name")',
    ENGINE_OR_CACHE: r"[pfv]trt",
    TIMES: r'\s*\[\s*\{[^}]*"computeMs"',
    PROFILE: r'\s*\[\s*\{(\s*"count"\s*:|[^}]*"averageMs")',
    LAYERS: r'\s*\{\s*"Layers"\s*:',
}


def record_of(command: str) -> str:
    return f"record of steadyrt {command}"


def is_record(kind: str | None) -> bool:
    return bool(kind and kind.startswith(record_of("")))


def kind_of(data: bytes) -> str | None:
    """Return the kind of a file that starts so, or None if no output flag writes such a file."""
    head = data[:HEAD_BYTES]
    with suppress(zlib.error):
        head = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(head, HEAD_BYTES)
    if record := _RECORD.match(head):
        name = record[1].decode()
        return FINGERPRINT if name == FINGERPRINT else record_of(name)
    return next((kind for kind, start in _STARTS.items() if re.match(start.encode(), head)), None)


def is_blank(head: bytes) -> bool:
    """trtexec writes an empty list where it has nothing to export."""
    return bool(re.fullmatch(rb"\s*(\[\s*\]\s*)?", head))
