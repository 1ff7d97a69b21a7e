"""A lock between processes, also those of different users."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from time import sleep

_POLL_S = 0.5


@contextmanager
def file_lock(path: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    """Wait until no other process holds `path`. The system frees it if its holder dies."""
    if sys.platform == "win32":
        while True:
            # Windows deletes such a file when it is closed, or when its process dies.
            with suppress(FileExistsError):
                created = os.open(path, os.O_CREAT | os.O_EXCL | os.O_TEMPORARY)
                break
            on_wait()
            sleep(_POLL_S)
        with os.fdopen(created, "rb"):
            yield
        return
    while (file := _acquire(path, on_wait)) is None:
        pass
    try:
        yield
    finally:
        if not os.fstat(file).st_size:
            with suppress(OSError):  # It may belong to another user.
                path.unlink()
        os.close(file)


def _acquire(path: Path, on_wait: Callable[[], None]) -> int | None:
    """Return the locked file, or None if its previous holder has removed it."""
    import fcntl

    # Linux refuses O_CREAT on another user's file in a shared folder, so create it separately.
    with suppress(FileExistsError), path.open("xb") as created, suppress(OSError):
        os.fchmod(created.fileno(), 0o666)
    with suppress(FileNotFoundError), ExitStack() as stack:
        access = os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY  # NFS needs the first.
        stack.callback(os.close, file := os.open(path, access | os.O_NOFOLLOW))
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait()
            fcntl.flock(file, fcntl.LOCK_EX)
        if os.path.samestat(os.fstat(file), path.stat()):
            stack.pop_all()
            return file
    return None
