"""The files that jobs need, and another machine's store of them, by the hash of their content."""

import hashlib
import json
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from steadyrt.errors import RunError
from steadyrt.formats.files import sha256

KEPT_DAYS = 14


class Parcel(NamedTuple):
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

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.files, sort_keys=True).encode()).hexdigest()


def pack(given: str, files: list[Path] | None = None, *, in_place: bool = False) -> Parcel:
    """`files` are those of a folder, or those that go with a file."""
    path = Path(given)
    root, main = (path, "") if path.is_dir() else (path.parent, path.name)
    members = [path] * bool(main) + (files or [])
    digests = {file.relative_to(root).as_posix(): sha256(file) for file in members}
    return Parcel(given, root.absolute(), digests, main, in_place)


def store_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "steadyrt" / "parcels"


def find(parcel: Parcel) -> str | None:
    if parcel.in_place and _holds(parcel.root, parcel):
        return str(parcel.root / parcel.main)
    if not _holds(folder := store_folder() / parcel.digest, parcel):
        return None
    os.utime(folder)
    return str(folder / parcel.main)


def _holds(folder: Path, parcel: Parcel) -> bool:
    with suppress(OSError):
        return all(sha256(folder / name) == digest for name, digest in parcel.files.items())
    return False


def receive(transfer: str, name: str, piece: bytes) -> None:
    path = store_folder() / transfer / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(piece)


def keep(transfer: str, parcel: Parcel) -> str:
    """Makes what was received findable, all at once."""
    arrived, folder = store_folder() / transfer, store_folder() / parcel.digest
    try:
        if not _holds(arrived, parcel):
            raise RunError(f"{parcel.given} changed while it was being sent. Run this again.")
        # Another user of the store may have sent the same meanwhile, and be using it.
        if not _holds(folder, parcel):
            shutil.rmtree(folder, ignore_errors=True)
            arrived.rename(folder)
    finally:
        shutil.rmtree(arrived, ignore_errors=True)
    _forget_unused()
    return str(folder / parcel.main)


def _forget_unused() -> None:
    for folder in store_folder().iterdir():
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > KEPT_DAYS * 24 * 3600:
                shutil.rmtree(folder)
