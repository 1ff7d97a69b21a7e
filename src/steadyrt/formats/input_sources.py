"""Where the values of a model's inputs come from: files, arrays, or numbers that were typed."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrt.errors import InputError
from steadyrt.formats.files import path_name
from steadyrt.formats.tensor_files import list_tensor_files

_NUMBER = r"(?:true|false|[-+]?(?:\d{1,18}\.?\d*|\.\d+)(?:e[-+]?\d+)?)"
_LITERAL = re.compile(rf"('[^']*'|[^,]+)[:=]({_NUMBER}(?:\s*[,x]\s*{_NUMBER})*)", re.IGNORECASE)
# A comma before a number goes on with a row of numbers.
_NEXT_SOURCE = re.compile(rf",(?!\s*{_NUMBER}\s*(?:,|$))", re.IGNORECASE)


class Source(NamedTuple):
    name: str | None
    """The input, where the values do not say which they are for."""
    values: Path | NDArray[Any] | list[NDArray[Any]]
    """A list has an array for each sample."""
    is_literal: bool = False
    """The values are a row of numbers that were typed, and take the input's own shape."""


def to_sources(inputs: Any) -> list[Source]:
    if inputs is None:
        return []
    if isinstance(inputs, Mapping):
        return [_to_source(name, values) for name, values in inputs.items()]
    if isinstance(inputs, np.ndarray):
        return [Source(None, inputs)]
    entries = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    if not all(isinstance(entry, str | os.PathLike) for entry in entries):
        raise InputError("inputs takes paths, an array, or a dict of arrays or paths by name.")
    return [source for entry in entries for source in _parse_sources(path_name(entry))]


def _to_source(name: str, values: Any) -> Source:
    if isinstance(values, str | os.PathLike):
        return Source(name, Path(path_name(values)))
    array = np.asarray(values)
    if isinstance(values, int | float | list | tuple) and array.ndim <= 1 and array.size:
        return Source(name, array.reshape(-1), is_literal=True)
    return Source(name, array)


def _parse_number(text: str) -> float:
    if text in ("true", "false"):
        return text == "true"
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def _parse_sources(text: str) -> list[Source]:
    """PATH, NAME:PATH or NAME:NUMBERS, or several with commas. Names and paths may hold colons."""
    if text and os.path.exists(text):  # noqa: PTH110  # Path.exists raises on a long name.
        return [Source(None, Path(text))]
    for separator in re.finditer("[:=]", text):
        path = text[separator.end() :]
        if path and os.path.exists(path):  # noqa: PTH110
            if "," in text[: separator.start()]:
                break
            return [Source(text[: separator.start()].strip("'"), Path(path))]
    if literal := _LITERAL.fullmatch(text):
        numbers = [_parse_number(word.strip()) for word in re.split("[,x]", literal[2].lower())]
        return [Source(literal[1].strip("'"), np.array(numbers), is_literal=True)]
    if len(parts := _NEXT_SOURCE.split(text)) > 1:
        return [source for part in parts for source in _parse_sources(part)]
    raise InputError(f"The input file {re.split('[:=]', text)[-1]!r} does not exist.")


def source_files(sources: list[Source]) -> list[Path]:
    paths = (source.values for source in sources if isinstance(source.values, Path))
    return [file for path in paths for file in list_tensor_files(path)]
