"""The files that jobs need, and a worker's store of them, named by the hash of their content."""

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
    """Files that must stay together, such as a model and its external weights."""

    given: str
    """The path as the user wrote it."""
    root: Path
    files: dict[str, str]
    """The digest of each, by its name within `root`."""
    main: str
    """What `given` names within `root`: empty for the folder itself."""
    in_place: bool = False
    """A machine that has the same file at the same path uses it there, with its imports."""
    is_kept: bool = True
    """A worker keeps it for later commands. It does not keep inputs."""

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.files, sort_keys=True).encode()).hexdigest()


def pack(
    given: str, files: list[Path] | None = None, *, in_place: bool = False, is_kept: bool = True
) -> FileBundle:
    """Return the bundle of a folder with its `files`, or of a file with the `files` it needs."""
    path = Path(given)
    root, main = (path, "") if path.is_dir() else (path.parent, path.name)
    members = ([path] if main else []) + (files or [])
    digests = {file.relative_to(root).as_posix(): sha256(file) for file in members}
    return FileBundle(given, root.absolute(), digests, main, in_place, is_kept)


def store_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "steadyrt" / "parcels"


def find(bundle: FileBundle) -> str | None:
    """Return the bundle's path on this machine, or None if it has to be sent."""
    _remove_unused()
    if bundle.in_place and _contains(bundle.root, bundle):
        return str(bundle.root / bundle.main)
    if not (bundle.is_kept and _contains(folder := store_folder() / bundle.digest, bundle)):
        return None
    with _storing():
        os.utime(folder)
    return str(folder / bundle.main)


def _contains(folder: Path, bundle: FileBundle) -> bool:
    with suppress(OSError):
        return all(sha256(folder / name) == digest for name, digest in bundle.files.items())
    return False


@contextmanager
def _storing() -> Iterator[None]:
    """Create the store, private to its owner. Errors omit its path, to keep it out of records."""
    try:
        store_folder().mkdir(_PRIVATE_FOLDER, parents=True, exist_ok=True)
        store_folder().chmod(_PRIVATE_FOLDER)
        yield
    except OSError as error:
        raise RunError(
            f"Its worker cannot store files in $XDG_CACHE_HOME/steadyrt: {error.strerror}."
        ) from error


def receive(transfer: str, name: str, piece: bytes) -> None:
    """Append a piece to a file in `transfer`, which is a folder inside a session's folder."""
    inside = Path(transfer, name)
    with _storing():
        for folder in reversed(inside.parents):
            (store_folder() / folder).mkdir(_PRIVATE_FOLDER, exist_ok=True)
        (path := store_folder() / inside).touch(_PRIVATE_FILE)
        with path.open("ab") as file:
            file.write(piece)


def keep(transfer: str, bundle: FileBundle) -> str:
    """Check a finished transfer and return its path. A bundle that is kept moves to the store."""
    arrived, folder = store_folder() / transfer, store_folder() / bundle.digest
    if not _contains(arrived, bundle):
        raise RunError(f"{bundle.given} changed while it was being sent. Run this again.")
    if not bundle.is_kept:
        return str(arrived / bundle.main)
    # Another user of the store may have sent the same meanwhile, and be using it.
    if not _contains(folder, bundle):
        shutil.rmtree(folder, ignore_errors=True)
        with _storing():
            arrived.rename(folder)
    return str(folder / bundle.main)


class SessionFolder:
    """One command's folder in a worker's store, which is removed with this object.

    Dask drops a task's result when its client is gone, even if the client was killed.
    """

    def __init__(self, name: str) -> None:
        weakref.finalize(self, end_sessions, name)


def end_sessions(prefix: str) -> None:
    for folder in store_folder().glob(f"{prefix}*"):
        shutil.rmtree(folder, ignore_errors=True)


def _remove_unused() -> None:
    for folder in store_folder().glob("*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > KEPT_DAYS * 24 * 3600:
                shutil.rmtree(folder)
