"""Text, however it was saved: gzipped, as UTF-16, with a BOM, CRLF or colour codes."""

import codecs
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from steadyrt.errors import InputError
from steadyrt.formats.files import path_text, reading

STDIN = Path("-")
DEFAULT_MAX_MIB = 512
_BLOCK_BYTES = 1 << 20
_HEAD_BYTES = 4096
_GZIP = b"\x1f\x8b"
_ESCAPES = re.compile(rb"\x1b\[[0-9;?]{0,30}[A-Za-z]|\x1b\(B")
_CONTROL = re.compile(rb"[\x00-\x07\x0e-\x1a]")


class NotOurs(InputError):
    """A file of some other kind, which a folder may hold among those that matter."""


class TextFile:
    def __init__(self, name: str, data: bytes | bytearray, cut_short: bool = False) -> None:
        self.name = name
        self.data = data
        """In UTF-8, or in a Windows code page."""
        self.cut_short = cut_short
        """Its gzip stream ends early."""

    @cached_property
    def text(self) -> str:
        try:
            # Unlike `decode`, this lets a file end in the middle of a character.
            text = codecs.getincrementaldecoder("utf-8")().decode(self.data)
        except UnicodeDecodeError:
            text = self.data.decode("cp1252", "replace")
        if "\r" in text:
            text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
        # Files that were joined have a BOM each, and a loss of power leaves zeros.
        return text.replace("\ufeff", "").replace("\0", "")

    @cached_property
    def lines(self) -> list[str]:
        # `splitlines` would also split at the separators in a layer's metadata.
        lines = self.text.split("\n")
        return lines[:-1] if self.cut_short or not lines[-1] else lines


def read_text(path: Path, max_mib: float = DEFAULT_MAX_MIB) -> TextFile:
    name = "stdin" if path == STDIN else path_text(path)
    with reading(name), nullcontext(sys.stdin.buffer) if path == STDIN else path.open("rb") as file:
        known_size = path.stat().st_size if path != STDIN else 0
        return _read(name, file, known_size, max_mib)


def _read(name: str, file: Any, known_size: int, max_mib: float) -> TextFile:
    blocks = _Blocks(file)
    head = blocks.head()
    encoding = _encoding(head)
    if not encoding and _is_binary(head):
        inner = "is gzipped twice. Unpack it" if head.startswith(_GZIP) else "is not a text file"
        raise NotOurs(f"{name} {inner}.")
    limit = max_mib * 2**20
    too_large = InputError(
        f"{name} holds over {max_mib:g} MiB of text. Raise --max-mib to read it."
    )
    if known_size > limit * (2 if encoding else 1):
        raise too_large

    data = bytearray()
    decoder = codecs.getincrementaldecoder(encoding)("replace") if encoding else None
    for block in chain([head], blocks):
        data += decoder.decode(block).encode() if decoder else block
        if len(data) > limit:
            raise too_large
    if data.startswith(codecs.BOM_UTF8):
        del data[:3]
    return TextFile(name, _ESCAPES.sub(b"", data) if b"\x1b" in data else data, blocks.cut_short)


class _Blocks:
    """A file's bytes, unpacked if they are gzipped, as far as they are whole."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
        self.cut_short = False

    def head(self) -> bytes:
        head = b""
        for block in self:
            head += block
            if len(head) >= _HEAD_BYTES:
                break
        return head

    def __iter__(self) -> Iterator[bytes]:
        try:
            while not self.cut_short and (block := self._file.read1(_BLOCK_BYTES)):
                yield block
        except (EOFError, zlib.error, gzip.BadGzipFile):
            self.cut_short = True


def _encoding(head: bytes) -> str | None:
    """None for what needs no conversion."""
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    for encoding, letters, zeros in (("utf-16-le", 0, 1), ("utf-16-be", 1, 0)):
        if len(head) >= 4 and all(head[letters:64:2]) and not any(head[zeros:64:2]):
            return encoding
    return None


def _is_binary(head: bytes) -> bool:
    start = head[:_HEAD_BYTES].rstrip(b"\0")
    return bool(head) and len(_CONTROL.findall(start)) >= len(start) / 50
