"""A temporary folder that does not outlive its process, even after SIGKILL."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

# `read` returns when the pipe closes, which the system does for a process that was killed.
_REMOVE_AT_END_OF_INPUT = 'read -r line; exec rm -rf -- "$1"'


@contextmanager
def work_folder() -> Iterator[Path]:
    """Yield a private folder. It can hold large engines, and copies of the user's inputs."""
    with ExitStack() as stack, tempfile.TemporaryDirectory(prefix="steadyrt-") as folder:
        if os.name == "posix":
            with suppress(OSError):  # Some containers have no shell.
                remover = subprocess.Popen(
                    ["/bin/sh", "-c", _REMOVE_AT_END_OF_INPUT, "steadyrt", folder],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
                stack.enter_context(remover)
                stack.callback(remover.kill)
        yield Path(folder)
