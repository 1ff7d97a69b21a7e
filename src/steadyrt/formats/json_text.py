"""Parses JSON that may be incomplete or nested too deeply."""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec
import numpy as np

from steadyrt.errors import InputError
from steadyrt.formats.text_file import TextFile

T = TypeVar("T")

MAX_DEPTH = 64
JSON_START = re.compile(r'\s*(\[\s*[\[\]{"]|\{\s*["{}])')
_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?')
_SEPARATOR = re.compile(r"[\s,:]*")
# TensorRT writes control characters into names unescaped.
_DECODER = json.JSONDecoder(strict=False)


def check_depth(file: TextFile) -> None:
    # The first pass refuses a large file that is nothing but brackets without reading it all.
    for text in (file.head, file.text):
        codes = np.frombuffer(_STRING.sub("", text).encode(), np.uint8) | 0x20
        brackets = codes[(codes == ord("{")) | (codes == ord("}"))]
        if np.cumsum(np.where(brackets == ord("{"), 1, -1)).max(initial=0) > MAX_DEPTH:
            raise InputError(f"{file.name} is nested over {MAX_DEPTH} levels deep.")


class Members:
    """Yields an array's values, or an object's keys and values, up to the first damage."""

    def __init__(self, text: str, start: int) -> None:
        """`start` is just after the opening bracket."""
        self._text, self.position = text, start
        self.complete = False

    def __iter__(self) -> Iterator[Any]:
        while gap := _SEPARATOR.match(self._text, self.position):
            if self._text.startswith(("]", "}"), gap.end()):
                self.complete, self.position = True, gap.end() + 1
                return
            try:
                value, self.position = _DECODER.raw_decode(self._text, gap.end())
            except (ValueError, RecursionError):
                return
            yield value


def as_type(value: Any, kind: type[T], name: str, what: str) -> T:
    try:
        return msgspec.convert(value, kind, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"{name} looks like {what}, but is not one: {error}.") from None


def parse_json(file: TextFile) -> Any:
    check_depth(file)
    try:
        return _DECODER.raw_decode(file.text.lstrip())[0]
    except ValueError as error:
        raise InputError(f"{file.name} is incomplete or damaged: {error}.") from None
