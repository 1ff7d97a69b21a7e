"""Recognises the kinds of file that steadyrt writes, by their content."""

import re
import zlib
from contextlib import suppress

HEAD_BYTES = 1 << 20

PAGE = "page of steadyrt"
MARKDOWN = "Markdown report of steadyrt"
CSV = "CSV report of steadyrt"
SUMMARY_CSV = "summary CSV of steadyrt"
BENCHER = "Bencher file of steadyrt"
TRACE = "trace of steadyrt"
FINGERPRINT = "fingerprint"
ENGINE_OR_CACHE = "TensorRT engine or timing cache"
"""One kind, because both start with the same bytes."""
TIMES = "file of trtexec's times"
PROFILE = "file of trtexec's layer times"
LAYERS = "file of layer information"

_RECORD = re.compile(rb'\s*\{\s*"kind"\s*:\s*"([a-z]+)"\s*,\s*"format_version"')
_STARTS = {
    PAGE: r"(?s)\s*<!doctype html>.*· steadyrt</title>",
    MARKDOWN: r"(?s)###? .*\n#### To repeat it\r?\n",
    CSV: r"record,device,side,build,run,phase,query,",
    SUMMARY_CSV: r"record,date,command,model,options,",
    BENCHER: r'\{\s+"[a-z]+ .*": \{\s+"[a-z0-9-]+": \{\s+"value": ',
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
    """Return the kind of the file with this start, or None if steadyrt writes no such file."""
    head = data[:HEAD_BYTES]
    with suppress(zlib.error):
        head = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(head, HEAD_BYTES)
    if record := _RECORD.match(head):
        name = record[1].decode()
        return FINGERPRINT if name == FINGERPRINT else record_of(name)
    return next((kind for kind, start in _STARTS.items() if re.match(start.encode(), head)), None)


def is_blank(head: bytes) -> bool:
    """Return whether a file is empty, or is the empty list that trtexec exports."""
    return bool(re.fullmatch(rb"\s*(\[\s*\]\s*)?", head))
