"""The files that jobs need, and another machine's store of them, by the hash of their content."""

import hashlib
import json
import os
import shutil
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from steadyrt.errors import RunError
from steadyrt.formats.files import sha256

KEPT_DAYS = 14
_PRIVATE_FOLDER, _PRIVATE_FILE = 0o700, 0o600


class FileBundle(NamedTuple):
    """Files that have to stay together, as a model and its external weights do."""

    given: str
    """The path as the user wrote it."""
    root: Path
    files: dict[str, str]
    """The digest of each, by its name within `root`."""
    main: str
    """What `given` names within `root`: empty for the folder itself."""
    in_place: bool = False
    """A machine that has the same file at the same path uses it there, among its neighbours."""
    is_kept: bool = True
    """For later commands. Inputs are not."""

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.files, sort_keys=True).encode()).hexdigest()


def pack(
    given: str, files: list[Path] | None = None, *, in_place: bool = False, is_kept: bool = True
) -> FileBundle:
    """`files` are those of a folder, or those that go with a file."""
    path = Path(given)
    root, main = (path, "") if path.is_dir() else (path.parent, path.name)
    members = ([path] if main else []) + (files or [])
    digests = {file.relative_to(root).as_posix(): sha256(file) for file in members}
    return FileBundle(given, root.absolute(), digests, main, in_place, is_kept)


def store_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "steadyrt" / "parcels"


def find(parcel: FileBundle) -> str | None:
    _forget_unused()
    if parcel.in_place and _holds(parcel.root, parcel):
        return str(parcel.root / parcel.main)
    if not (parcel.is_kept and _holds(folder := store_folder() / parcel.digest, parcel)):
        return None
    with _storing():
        os.utime(folder)
    return str(folder / parcel.main)


def _holds(folder: Path, parcel: FileBundle) -> bool:
    with suppress(OSError):
        return all(sha256(folder / name) == digest for name, digest in parcel.files.items())
    return False


@contextmanager
def _storing() -> Iterator[None]:
    """Only its owner may enter the store. Errors omit its path, which a record must not hold."""
    try:
        store_folder().mkdir(_PRIVATE_FOLDER, parents=True, exist_ok=True)
        store_folder().chmod(_PRIVATE_FOLDER)
        yield
    except OSError as error:
        raise RunError(
            f"Its worker cannot store files in $XDG_CACHE_HOME/steadyrt: {error.strerror}."
        ) from error


def receive(transfer: str, name: str, piece: bytes) -> None:
    """`transfer` is a folder within a session's."""
    inside = Path(transfer, name)
    with _storing():
        for folder in reversed(inside.parents):
            (store_folder() / folder).mkdir(_PRIVATE_FOLDER, exist_ok=True)
        (path := store_folder() / inside).touch(_PRIVATE_FILE)
        with path.open("ab") as file:
            file.write(piece)


def keep(transfer: str, parcel: FileBundle) -> str:
    """Makes what was received findable, all at once. What is not kept stays with its session."""
    arrived, folder = store_folder() / transfer, store_folder() / parcel.digest
    if not _holds(arrived, parcel):
        raise RunError(f"{parcel.given} changed while it was being sent. Run this again.")
    if not parcel.is_kept:
        return str(arrived / parcel.main)
    # Another user of the store may have sent the same meanwhile, and be using it.
    if not _holds(folder, parcel):
        shutil.rmtree(folder, ignore_errors=True)
        with _storing():
            arrived.rename(folder)
    return str(folder / parcel.main)


class Session:
    """One command's folder in a worker's store, which goes when this object does.

    Dask drops a task's result when its client is gone, even if that was killed.
    """

    def __init__(self, name: str) -> None:
        weakref.finalize(self, end_sessions, name)


def end_sessions(prefix: str) -> None:
    for folder in store_folder().glob(f"{prefix}*"):
        shutil.rmtree(folder, ignore_errors=True)


def _forget_unused() -> None:
    for folder in store_folder().glob("*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > KEPT_DAYS * 24 * 3600:
                shutil.rmtree(folder)
