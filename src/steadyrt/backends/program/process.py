"""Runs another program to its end, and leaves none of its processes behind."""

import math
import os
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

from steadyrt.errors import InputError, RunError
from steadyrt.processes import describe_exit, if_killed, kill_group, kill_tree, start_group

_TAIL_BYTES, _TAIL_LINES, _TAIL_LENGTH = 8000, 5, 800
_MAX_PRINTED_BYTES = 2**30


class Monitor(NamedTuple):
    """What the caller does while the program runs."""

    limit_s: float = math.inf
    tick: Callable[[int], None] = lambda _: None
    """Called after each `tick_s`, with the program's process id."""
    tick_s: float = 0.25


class Printed(NamedTuple):
    stdout: Path
    stderr: Path

    def ending(self) -> str:
        """Return a sentence with the last lines of stderr, or else of stdout."""
        for name, path in (("stderr", self.stderr), ("stdout", self.stdout)):
            with path.open("rb") as file:
                file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
                lines = filter(
                    None, map(str.strip, file.read().decode(errors="replace").split("\n"))
                )
            if text := " | ".join(list(lines)[-_TAIL_LINES:]):
                return f"The end of its {name}: {text[-_TAIL_LENGTH:]}"
        return "It printed nothing."


class ProgramFailed(RunError):
    """A program ended with a status other than 0."""


def printed_in(folder: Path) -> Printed:
    return Printed(folder / "stdout", folder / "stderr")


def run_program(
    line: list[str],
    name: str,
    printed: Printed,
    monitor: Monitor,
    *,
    variables: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> None:
    """Run the program with no shell. Raise if it fails or hangs; errors call it `name`."""
    environment = {**os.environ, **(variables or {})}
    with (
        printed.stdout.open("wb") as stdout,
        printed.stderr.open("wb") as stderr,
        _running(line, stdout=stdout, stderr=stderr, env=environment, cwd=cwd) as (process, waiter),
    ):
        problem = _wait(waiter, process.pid, printed, monitor)
    if problem:
        raise RunError(f"{name} {problem} {printed.ending()}")
    if process.returncode:
        raise ProgramFailed(f"{name} {describe_exit(process.returncode)}. {printed.ending()}")


@contextmanager
def _running(
    line: list[str], **keywords: Any
) -> Iterator[tuple[subprocess.Popen[bytes], threading.Thread]]:
    """Yield the program and a thread that ends with it. Kill all its processes after the block.

    The thread starts it, since Ctrl-C could interrupt the main thread before it has the process id.
    The thread also notices its end at once, where `Popen.wait` with a timeout would poll.
    """
    started = Future[subprocess.Popen[bytes]]()

    def start_and_wait() -> None:
        if started.set_running_or_notify_cancel():
            try:
                process = start_group(line, stdin=subprocess.DEVNULL, **keywords)
            except Exception as error:
                started.set_exception(error)
                return
            with suppress(OSError):
                watch(process.pid)
            started.set_result(process)
            process.wait()

    with if_killed('[ -n "$number" ] && kill -s KILL -- "-$number"') as watch:
        try:
            (waiter := threading.Thread(target=start_and_wait, daemon=True)).start()
            if isinstance(error := started.exception(), OSError):
                raise InputError(f"{line[0]} cannot be started: {error.strerror}.") from error
            yield started.result(), waiter
        finally:
            if not (started.cancel() or started.exception()):
                if (process := started.result()).returncode is None:
                    kill_tree(process.pid)
                kill_group(process.pid)
                process.wait()


def _wait(waiter: threading.Thread, pid: int, printed: Printed, monitor: Monitor) -> str | None:
    """Wait for the program's end, or return why it has to be killed."""
    deadline = perf_counter() + monitor.limit_s
    while True:
        waiter.join(monitor.tick_s)
        if not waiter.is_alive():
            return None
        if perf_counter() > deadline:
            return (
                f"hung: it had not ended after {monitor.limit_s:.3g} s, and was killed. If it was "
                "only slow, raise --timeout."
            )
        if sum(path.stat().st_size for path in printed) > _MAX_PRINTED_BYTES:
            return "printed over 1 GiB, and was killed."
        monitor.tick(pid)
