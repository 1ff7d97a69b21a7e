"""File access: safe writing, errors that name the file, and the names of paths."""

import hashlib
import os
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from steadyrt.errors import InputError
from steadyrt.formats.output_kinds import (
    ENGINE_OR_CACHE,
    HEAD_BYTES,
    PAGE,
    is_blank,
    is_record,
    kind_of,
)

PathLike = str | os.PathLike[str]

_BLOCK_BYTES = 1 << 20


class Destination(NamedTuple):
    path: Path
    kind: str | None = None
    """The kind of file to be written. A file of another kind at that path is not replaced."""


def check_destinations(outputs: Iterable[Destination], inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, outputs that cannot be written or would destroy a file."""
    read, written = dict.fromkeys(inputs, "is an input"), dict[Path, str]()
    for path, kind in outputs:
        with writing(path):
            _check_writable(path)
        # No command reads an HTML page, so one may be written into a folder of inputs.
        for other, role in (written if kind == PAGE else read | written).items():
            if _same_file(path, other):
                raise InputError(f"{path} {role} too, and would be overwritten. Use another name.")
        _check_kind(path, kind)
        written[path] = "is another output"


def _check_writable(path: Path) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        path.stat()  # Fails on a name that is too long, and on a loop of links.
    folder = path.resolve().parent
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    if is_stream(path):
        return
    if not folder.is_dir():
        raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    if not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: the folder {path.parent} is read-only.")


def _check_kind(path: Path, kind: str | None, any_record: bool = False) -> None:
    """Refuse to overwrite another kind of file: a flag without a value takes the next word."""
    if kind and path.is_file():
        head = read_bytes(path, HEAD_BYTES)
        both_records = is_record(kind) and is_record(kind_of(head))
        # A program's cache has no known content.
        is_same = kind_of(head) == kind or (kind == ENGINE_OR_CACHE and path.suffix == ".cache")
        if not (is_blank(head) or is_same or (any_record and both_records)):
            raise InputError(
                f"{path} is not a {kind}, and would be overwritten. If it is an input, the flag "
                "before it needs a file name of its own. To replace it, delete it first."
            )


def write_atomically(path: Path, data: bytes) -> None:
    """Write a file so that a failure leaves the old file, and never a partial one."""
    with writing(path):
        if is_stream(path):
            path.write_bytes(data)
            return
        # Commands have checked their outputs already. `steadyrt.save` may replace any record.
        _check_kind(path, kind_of(data), any_record=True)
        target = path.resolve()
        partial = target.with_name(f".{secrets.token_hex(6)}.partial")
        try:
            with partial.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                partial.chmod(target.stat().st_mode)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


@contextmanager
def reading(name: Path | str) -> Iterator[None]:
    """Turn an OSError into an InputError that names the file."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{name} does not exist.") from None
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from error


def read_bytes(path: Path, limit: int = -1) -> bytes:
    with reading(path), path.open("rb") as file:
        return file.read(limit)


def valid_unicode(text: str) -> str:
    """Replace the unpaired surrogates that file names and JSON can contain, and records cannot."""
    return text.encode(errors="replace").decode()


def path_text(path: Path) -> str:
    return valid_unicode(str(path))


def library_path(path: str) -> str:
    """Return an existing library's full path, since the loader ignores the current folder."""
    return str(Path(path).resolve()) if Path(path).exists() else path


def natural_order(path: Path) -> list[str]:
    """Return a key that sorts run2 before run10."""
    return [re.sub(r"\d+", lambda number: number[0].zfill(20), part) for part in path.parts]


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()


def is_stream(path: Path) -> bool:
    """Return whether this is a pipe or a device such as /dev/null, which a rename would replace."""
    return path.exists() and not path.is_file() and not path.is_dir()


def _same_file(a: Path, b: Path) -> bool:
    with suppress(OSError):
        return a.samefile(b)
    return os.path.realpath(a) == os.path.realpath(b)


def path_name(path: Any) -> str:
    """Return a path as text. An unset shell variable gives an empty one, which is refused."""
    if not (text := os.fsdecode(path)):
        raise InputError("A path is empty. Name a file or folder.")
    return text
