"""Reads text that may be gzipped, UTF-16, or have a BOM, CRLF or colour codes."""

import gzip
import io
import re
import sys
import zlib
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import charset_normalizer

from steadyrt.errors import InputError
from steadyrt.formats.files import path_text, reading
from steadyrt.records.options import DEFAULT_MAX_MIB

STDIN = Path("-")
HEAD_LENGTH = 65536
_BLOCK_BYTES = 1 << 20
_SAMPLE_BYTES = 4096
_GZIP = b"\x1f\x8b"
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_ESCAPES = re.compile(r"\x1b\[[0-9;?]{0,30}[A-Za-z]|\x1b\(B")
# Without the codes that are half of a Latin, Greek or Cyrillic letter in UTF-16.
_CONTROL = re.compile(rb"[\x02\x05-\x07\x0e-\x1a]")


class UnknownFormatError(InputError):
    """The file has another format. It is skipped if only its folder was named."""


class TextFile:
    def __init__(self, name: str, text: str, cut_short: bool = False) -> None:
        self.name = name
        if "\r" in text:
            text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
        # Files that were joined have a BOM each, and a loss of power leaves zeros.
        text = text.replace("\ufeff", "").replace("\0", "")
        self.text = _ESCAPES.sub("", text) if "\x1b" in text else text
        self.head = self.text[:HEAD_LENGTH]
        self.cut_short = cut_short
        """Its gzip stream ends early."""

    @cached_property
    def lines(self) -> list[str]:
        # `splitlines` would also split at the separators in a layer's metadata.
        lines = self.text.split("\n")
        return lines[:-1] if self.cut_short or not lines[-1] else lines


def read_text(path: Path, max_mib: float = DEFAULT_MAX_MIB) -> TextFile:
    name = "stdin" if path == STDIN else path_text(path)
    with reading(name), nullcontext(sys.stdin.buffer) if path == STDIN else path.open("rb") as file:
        data, cut_short = _read_bytes(name, file, max_mib)
    # Tables of numbers look like no language, so the library must not rate the text.
    match = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None:
        raise UnknownFormatError(f"{name} is not a text file, or is cut inside a character.")
    return TextFile(name, str(match), cut_short)


def _read_bytes(name: str, file: Any, max_mib: float) -> tuple[bytes, bool]:
    """Return the bytes, decompressed if they are gzipped, and whether that stream ends early."""
    stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
    data = io.BytesIO()
    try:
        while block := stream.read1(_BLOCK_BYTES):
            if not data.tell():
                _refuse_binary(name, block[:_SAMPLE_BYTES])
            data.write(block)
            if data.tell() > max_mib * 2**20:
                raise InputError(f"{name} has over {max_mib:g} MiB of text. Raise --max-mib.")
    except (EOFError, zlib.error, gzip.BadGzipFile):
        return data.getvalue(), True
    return data.getvalue(), False


def _refuse_binary(name: str, start: bytes) -> None:
    """Refuse a binary file by its start, so that a folder's models and engines are not read."""
    if start.startswith(_GZIP):
        raise UnknownFormatError(f"{name} is gzipped twice. Unpack it.")
    zero_runs, control_codes = re.findall(rb"\0\0\0+", start), _CONTROL.findall(start)
    if len(zero_runs) > 3 or len(control_codes) > 8 + len(start) / 50:
        raise UnknownFormatError(f"{name} is not a text file.")
