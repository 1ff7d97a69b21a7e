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
from contextlib import closing, suppress
from time import perf_counter
from typing import IO, Any, NoReturn, Protocol, TypeVar, cast

from steadyrt.errors import RunError
from steadyrt.runner.worker import Done, Failed, Link, Note, Question

T = TypeVar("T")
Job = Callable[[Link], T]

# The worker gets the parent's import path, not the current folder, which may hold an onnx.py.
_START = "import sys; sys.path[:] = sys.argv[1:]; import steadyrt.runner.worker as w; w.main()"
_LOG_TAIL_BYTES = 8000


class WorkerTraceback(Exception):
    """Carries a worker's traceback or output, as the cause of the error in the parent."""


class Watch:
    """What the parent does while it waits. This one only enforces a time limit."""

    tick_s = 1.0

    def __init__(self, limit_s: float) -> None:
        self.limit_s = limit_s
        self.renew()

    def renew(self) -> None:
        self.deadline = perf_counter() + self.limit_s

    def note(self, value: Any) -> None:
        """The job sent news."""

    def tick(self) -> None:
        """`tick_s` passed without news."""


class HeartbeatTimeout(Watch):
    """Each word from the job renews the limit."""

    def note(self, value: Any) -> None:
        self.renew()


class Running(Protocol):
    """A job under way, on this machine or another."""

    def answer(self, watch: Watch) -> Any: ...

    def close(self) -> None: ...


def start_process(line: list[str], log: IO[bytes]) -> subprocess.Popen[bytes]:
    """Start a new interpreter. Forks would share a memory layout, and hide process variance."""
    # In a session of its own the worker misses the terminal's Ctrl-C, which the parent
    # handles, and can be killed together with anything that it started.
    return subprocess.Popen(
        line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, start_new_session=True
    )


class Worker:
    """A job in a fresh process. `what` names it in errors, as in "Run 3"."""

    def __init__(self, job: Job[Any], what: str, grace_s: float = 0.0) -> None:
        """A job that is cut short gets SIGTERM, and `grace_s` to clear up."""
        self._what, self._grace_s, self._killed = what, grace_s, False
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  # Lives until `close`.
        line = [sys.executable, "-c", _START, *map(str, sys.path)]
        self._process = start_process(line, self._log)
        self.pid = self._process.pid
        self._messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._exchange, args=(job,), daemon=True).start()

    def _exchange(self, job: Job[Any]) -> None:
        assert self._process.stdout
        try:
            with suppress(EOFError, OSError, pickle.UnpicklingError), self._process.stdout as pipe:
                self.reply(job)
                while True:
                    self._messages.put(pickle.load(pipe))
        finally:
            self._messages.put(None)

    def reply(self, value: Any) -> None:
        assert self._process.stdin
        # If the worker has died, `answer` says how.
        with suppress(OSError, ValueError):
            self._process.stdin.write(pickle.dumps(value))
            self._process.stdin.flush()

    def answer(self, watch: Watch) -> Any:
        """The value of the job's next question, or its result."""
        while True:
            try:
                message = self._messages.get(timeout=watch.tick_s)
            except queue.Empty:
                if perf_counter() > watch.deadline:
                    raise RunError(
                        f"{self._what} hung: its process gave no answer for {watch.limit_s:.3g} s "
                        "and was killed. If it was only slow, raise --timeout."
                    ) from None
                watch.tick()
                continue
            if isinstance(message, Note):
                watch.note(message.value)
            elif isinstance(message, Question | Done):
                return message[0]
            elif isinstance(message, Failed):
                raise message.error from WorkerTraceback(message.trace)
            else:
                self._raise_crash()

    def _raise_crash(self) -> NoReturn:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        self._kill()
        output = _tail(self._log)
        message = _crash_message(self._what, self._process.returncode, output)
        raise RunError(message) from WorkerTraceback(output)

    def pause(self) -> None:
        """An idle runtime's threads spin, and would take cores from the worker that is timed."""
        self._signal("SIGSTOP")

    def resume(self) -> None:
        self._signal("SIGCONT")

    def _signal(self, name: str) -> None:
        if sys.platform != "win32":
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, getattr(signal, name))

    def _kill(self) -> None:
        if not self._killed:
            self._signal("SIGKILL")
            self._process.kill()
            self._process.wait()
            self._killed = True

    def close(self) -> None:
        if self._grace_s:
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(self._grace_s)
        self._kill()
        self._log.close()
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()


def run_job(
    job: Job[T], what: str, watch: Watch, start: Callable[[Job[T], str], Running] = Worker
) -> T:
    """For a job that asks nothing."""
    with closing(start(job, what)) as running:
        return cast(T, running.answer(watch))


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
