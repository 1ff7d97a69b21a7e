"""The values of a model's inputs, from arrays, typed numbers, and .npy, .npz or raw files."""

import os
import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrt.errors import InputError
from steadyrt.formats.files import natural_order, path_name, read_bytes
from steadyrt.formats.model_file import check_content

_NUMBER = r"(?:true|false|[-+]?(?:\d{1,18}\.?\d*|\.\d+)(?:e[-+]?\d+)?)"
_LITERAL = re.compile(rf"('[^']*'|[^,]+)[:=]({_NUMBER}(?:\s*[,x]\s*{_NUMBER})*)", re.IGNORECASE)
# A comma before a number continues a list of numbers.
_NEXT_SOURCE = re.compile(rf",(?!\s*{_NUMBER}\s*(?:,|$))", re.IGNORECASE)
TensorFileContent = NDArray[Any] | dict[str, NDArray[Any]] | bytes

_NUMPY_SUFFIXES = {".npy", ".npz"}
_SUFFIXES = {*_NUMPY_SUFFIXES, ".bin", ".dat", ".raw"}
_OTHER_SUFFIXES = {".bmp", ".csv", ".jpeg", ".jpg", ".json", ".pb", ".png", ".pt", ".txt", ".wav"}


class Source(NamedTuple):
    name: str | None
    """The name of the input, unless the values have names of their own."""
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
    """Parse a comma-separated list of PATH, NAME:PATH or NAME:NUMBERS. Both may contain colons."""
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


def list_tensor_files(path: Path) -> list[Path]:
    """Return the file itself, or a folder's tensor files, with 2.npy before 10.npy."""
    if not path.is_dir():
        return [path]
    visible = (file for file in path.iterdir() if not file.name.startswith("."))
    if not (files := [file for file in visible if file.suffix.lower() in _SUFFIXES]):
        raise InputError(f"The folder {path} has no .npy, .npz, .raw, .bin or .dat files.")
    return sorted(files, key=natural_order)


def read_tensor_file(path: Path) -> TensorFileContent:
    """Return an array, arrays by name, or raw bytes, which get their shape from the model."""
    head = check_content(path)
    suffix = path.suffix.lower()
    if not head.startswith(b"\x93NUMPY") and suffix not in _NUMPY_SUFFIXES:
        if suffix in _OTHER_SUFFIXES:
            raise InputError(
                f"{path} is a {suffix} file, which steadyrt does not decode. "
                "Save the tensor that the model takes with numpy.save."
            )
        return read_bytes(path)
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return loaded
            return {name: np.asarray(loaded[name]) for name in loaded.files}
    except (ValueError, EOFError, OSError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is damaged, or contains Python objects instead of numbers. "
            "Save plain arrays with numpy.save or numpy.savez."
        ) from error
