"""One search at a time for each lock file, so that no search overwrites another's result."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def exclusive(lock: Path, status: Callable[[str], None]) -> Iterator[None]:
    """Wait until no other search is writing this lock. The system ends the hold of a dead one."""
    if sys.platform == "win32":
        yield
        return
    marker = lock.with_name(f"{lock.name}.busy")
    while (file := _hold(marker, status)) is None:
        pass
    try:
        yield
    finally:
        if not os.fstat(file).st_size:
            marker.unlink(missing_ok=True)
        os.close(file)


def _hold(marker: Path, status: Callable[[str], None]) -> int | None:
    """Return None if the holder before us removed the file, which another may have made again."""
    import fcntl

    file = os.open(marker, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        status(f"waiting for another search that writes {marker.stem}")
        fcntl.flock(file, fcntl.LOCK_EX)
    with suppress(FileNotFoundError):
        if os.path.samestat(os.fstat(file), marker.stat()):
            return file
    os.close(file)
    return None
