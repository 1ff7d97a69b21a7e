"""The parent's side: run a job in a fresh process, and leave no process behind."""

import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter
from typing import IO, Any, TypeVar, cast

from steadyrt.errors import RunError
from steadyrt.experiments.worker import Done, Failed, Note

T = TypeVar("T")
Job = Callable[[Callable[[Any], None]], T]

# The worker gets the parent's import path, not the current folder, which may hold an onnx.py.
_START = "import sys; sys.path[:] = sys.argv[1:]; import steadyrt.experiments.worker as w; w.main()"
_LOG_TAIL_BYTES = 8000


class WorkerTraceback(Exception):
    """Carries a worker's traceback or output, as the cause of the error in the parent."""


class Watch:
    """What the parent does while it waits. This one only enforces a time limit."""

    tick_s = 1.0

    def __init__(self, limit_s: float) -> None:
        self.allow(limit_s)

    def allow(self, limit_s: float) -> None:
        self.limit_s, self.deadline = limit_s, perf_counter() + limit_s

    def note(self, value: Any) -> None:
        """The job sent news."""

    def tick(self) -> None:
        """`tick_s` passed without news."""


def run_job(job: Job[T], what: str, watch: Watch) -> T:
    """`what` names the job in errors, as in "Run 3"."""
    with tempfile.TemporaryFile() as log:
        # In a session of its own the worker misses the terminal's Ctrl-C, which the parent
        # handles, and can be killed together with anything that it started.
        process = subprocess.Popen(
            [sys.executable, "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
        )
        messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
        try:
            threading.Thread(target=_exchange, args=(process, job, messages), daemon=True).start()
            outcome = _await_outcome(messages, what, watch)
            if outcome is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(5)
        finally:
            _kill(process)
        if isinstance(outcome, Done):
            return cast(T, outcome.result)
        if isinstance(outcome, Failed):
            raise outcome.error from WorkerTraceback(outcome.trace)
        output = _tail(log)
        raise RunError(_crash_message(what, process.returncode, output)) from WorkerTraceback(
            output
        )


def _exchange(
    process: "subprocess.Popen[bytes]", job: Job[Any], messages: "queue.SimpleQueue[Any]"
) -> None:
    assert process.stdin
    assert process.stdout
    try:
        # The worker ends when its stdin closes, so that stays open until the last message.
        with suppress(EOFError, OSError, pickle.UnpicklingError), process.stdout, process.stdin:
            process.stdin.write(pickle.dumps(job))
            process.stdin.flush()
            while True:
                messages.put(pickle.load(process.stdout))
    finally:
        messages.put(None)


def _await_outcome(
    messages: "queue.SimpleQueue[Any]", what: str, watch: Watch
) -> Done | Failed | None:
    while True:
        try:
            message = messages.get(timeout=watch.tick_s)
        except queue.Empty:
            if perf_counter() > watch.deadline:
                raise RunError(
                    f"{what} hung: its process gave no answer for {watch.limit_s:.3g} s and was "
                    "killed. If it was only slow, raise --timeout."
                ) from None
            watch.tick()
            continue
        if not isinstance(message, Note):
            return cast(Done | Failed | None, message)
        watch.note(message.value)


def _kill(process: "subprocess.Popen[bytes]") -> None:
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()


def _tail(log: IO[bytes]) -> str:
    log.seek(max(log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES, 0))
    return log.read().decode(errors="replace")


def _crash_message(what: str, status: int, output: str) -> str:
    cause = f"exited with status {status}"
    with suppress(ValueError):
        cause = f"was killed by {signal.Signals(-status).name}"
    if cause.endswith("SIGKILL"):
        cause += ", which is what the system sends when memory runs out"
    lines = output.partition("Fatal Python error")[0].strip().splitlines()
    last_words = f" Its last output: {lines[-1][:300]}" if lines else ""
    return f"{what} crashed: its process {cause}.{last_words}"
