"""Runs another program to its end, and leaves none of its processes behind."""

import math
import os
import subprocess
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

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
    with printed.stdout.open("wb") as stdout, printed.stderr.open("wb") as stderr:
        try:
            process = start_group(
                line,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                env=environment,
                cwd=cwd,
            )
        except OSError as error:
            raise InputError(f"{line[0]} cannot be started: {error.strerror}.") from error
    # A thread, since `Popen.wait` with a timeout polls, and so notices the end late.
    waiter = threading.Thread(target=process.wait, daemon=True)
    try:
        waiter.start()
        with if_killed('kill -s KILL -- "-$1"', str(process.pid)):
            problem = _wait(waiter, process.pid, printed, monitor)
    finally:
        if process.returncode is None:
            kill_tree(process.pid)
        kill_group(process.pid)
        process.wait()
    if problem:
        raise RunError(f"{name} {problem} {printed.ending()}")
    if process.returncode:
        raise ProgramFailed(f"{name} {describe_exit(process.returncode)}. {printed.ending()}")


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
