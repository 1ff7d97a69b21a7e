"""Detects the kind of a model file, and the faults that its first bytes show."""

import os
import re
import shlex
import shutil
import struct
from pathlib import Path
from typing import Literal, NamedTuple

from steadyrt.errors import InputError
from steadyrt.formats.files import read_bytes, reading

ENGINE_SUFFIXES = {".engine", ".plan", ".trt"}
_RTX_MAGIC = b"vtrt"
_ENGINE_MAGICS = (b"ptrt", b"ftrt", _RTX_MAGIC)
_RTX_HEADER = struct.Struct("<16xQ4B")
_OTHER_SUFFIXES = {".pt", ".pth", ".safetensors", ".tflite", ".h5", ".keras", ".gguf"}
_RESULT_SUFFIXES = {".log", ".txt", ".json", ".csv", ".gz"}
_ONNX_START = b"\x08"  # The tag of ir_version.
_PROGRAM_STARTS = (b"\x7fELF", b"#!")
_FACTORY = re.compile(r"(.+\.py|[^\W\d][\w.]*):[^\W\d][\w.]*")


class ModelFile(NamedTuple):
    path: Path
    """For a factory, its file or the name of its module. For a program, its executable."""
    kind: Literal["onnx", "engine", "pt2", "factory", "program"]
    rtx_version: str | None = None
    """The version of TensorRT-RTX that built this engine."""
    factory: str | None = None
    """As in `models.py:resnet` or `package.module:make`."""
    command: tuple[str, ...] = ()
    """The words of a program's command line."""

    @property
    def name(self) -> str:
        return self.factory or self.path.name


def _parse_factory(text: str) -> ModelFile | None:
    found = None if os.path.lexists(text) else _FACTORY.fullmatch(text)
    return ModelFile(Path(found[1]), "factory", factory=text) if found else None


def open_model(path: Path) -> ModelFile:
    if factory := _parse_factory(str(path)):
        if factory.path.suffix == ".py":
            read_bytes(factory.path, 1)
        return factory
    if program := program_in(str(path)):
        raise not_a_model(program, str(path))
    with reading(path):
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name the .onnx, .engine or .pt2 file in it.")
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a regular file. Save the model to a file first.")
    head = check_content(path)
    suffix = path.suffix.lower()
    if head.startswith(_RTX_MAGIC) and len(head) >= _RTX_HEADER.size:
        size, *version = _RTX_HEADER.unpack_from(head)
        if path.stat().st_size < size:
            raise InputError(
                f"{path} is truncated: it has {path.stat().st_size:,} of its {size:,} bytes. "
                "Copy or build it again."
            )
        return ModelFile(path, "engine", ".".join(map(str, version)))
    if head.startswith(_ENGINE_MAGICS) or suffix in ENGINE_SUFFIXES:
        return ModelFile(path, "engine")
    if suffix == ".pt2":
        return ModelFile(path, "pt2")
    if suffix == ".py":
        raise InputError(f"Name the function that makes the model, as in {path}:make_model")
    if suffix in _OTHER_SUFFIXES:
        raise InputError(
            f"{path} is a {suffix} file, which steadyrt cannot run. Export it to ONNX or .pt2, "
            "or name a function that loads it into PyTorch, as in models.py:make_model"
        )
    if suffix in _RESULT_SUFFIXES and not head.startswith(_ONNX_START):
        raise InputError(f"{path} is not a model. Give results to steadyrt explain, or to --from.")
    return ModelFile(path, "onnx")


def program_in(text: str) -> str | None:
    """Return the program that this path or command line names, if it names one."""
    name = text if os.path.lexists(text) else next(iter(text.split()), text)
    file = name if os.path.isfile(name) else shutil.which(name)  # noqa: PTH113  # is_file can raise.
    if not file or name.lower().endswith(".py") or os.path.isdir(name):  # noqa: PTH112
        return None
    return name if read_bytes(Path(file), 4).startswith(_PROGRAM_STARTS) else None


def not_a_model(program: str, command: str) -> InputError:
    target = f"cmd:{'' if shutil.which(program) or os.sep in program else './'}{command}"
    return InputError(
        f"{program} is a program, not a model. To run it and read the times that it reports, "
        f"write {shlex.quote(target)}"
    )


def is_model_path(path: Path) -> bool:
    """Return whether the path is meant as a model, and not as a file or folder of results."""
    if os.path.isdir(path):  # noqa: PTH112  # is_dir can raise.
        return False
    by_suffix = path.suffix.lower() in {".onnx", ".pt2", ".py", *ENGINE_SUFFIXES, *_OTHER_SUFFIXES}
    return by_suffix or bool(_parse_factory(str(path))) or is_engine(path)


def is_timing_cache(path: Path) -> bool:
    """Decide by the name, because a timing cache starts with the same bytes as an engine."""
    return "cache" in path.name.lower() and path.suffix.lower() not in ENGINE_SUFFIXES


def is_engine(path: Path) -> bool:
    return os.path.isfile(path) and read_bytes(path, 4) in _ENGINE_MAGICS  # noqa: PTH113


def check_content(path: Path) -> bytes:
    """Return a file's first bytes. Refuse the files that a failed download leaves behind."""
    head = read_bytes(path, 256)
    if not head:
        raise InputError(f"{path} is empty. Export or download it again.")
    if head.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    if head.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        raise InputError(f"{path} is a web page. Download the raw file, not the page about it.")
    return head
