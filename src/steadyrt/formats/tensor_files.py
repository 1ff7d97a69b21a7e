"""Input values in .npy, .npz and raw files, and folders of them."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrt.errors import InputError
from steadyrt.formats.files import natural_order, read_bytes
from steadyrt.formats.model_file import check_content

Content = NDArray[Any] | dict[str, NDArray[Any]] | bytes

_NUMPY_SUFFIXES = {".npy", ".npz"}
_RAW_SUFFIXES = {".bin", ".dat", ".raw"}
_OTHER_SUFFIXES = {".bmp", ".csv", ".jpeg", ".jpg", ".json", ".pb", ".png", ".pt", ".txt", ".wav"}


def list_tensor_files(path: Path) -> list[Path]:
    """The file itself, or a folder's tensor files with 2.npy before 10.npy."""
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in path.iterdir()
        if file.suffix.lower() in _NUMPY_SUFFIXES | _RAW_SUFFIXES and not file.name.startswith(".")
    ]
    if not files:
        raise InputError(f"The folder {path} has no .npy, .npz, .raw, .bin or .dat files.")
    return sorted(files, key=natural_order)


def read_tensor_file(path: Path) -> Content:
    """An array, arrays by name, or raw bytes, which only the model can give a shape and type."""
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
            f"{path} is damaged, or holds Python objects instead of numbers. "
            "Save plain arrays with numpy.save or numpy.savez."
        ) from error
