"""Runs a job in a fresh worker process, and leaves no process or temporary file behind."""

import os
import pickle
import queue
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from time import perf_counter
from typing import IO, Any, NamedTuple, TypeVar, cast

from steadyrt import pickling
from steadyrt.errors import RunError
from steadyrt.processes import (
    describe_exit,
    if_killed,
    kill_group,
    pause_group,
    resume_group,
    start_group,
)
from steadyrt.runner.interpreters import worker_command
from steadyrt.runner.worker import Done, Failed, Link, Note

T = TypeVar("T")
Job = Callable[[Link], T]

_LOG_TAIL_BYTES = 8000


class WorkerTraceback(Exception):
    """Carries a worker's traceback or output, as the cause of the error in the parent."""


class Watch(NamedTuple):
    """What the parent does while it waits for a job."""

    limit_s: float
    """The job has hung if it sends nothing for this long."""
    note: Callable[[Any], None] = lambda _: None
    """Called with each progress message."""
    tick: Callable[[], None] = lambda: None
    """Called after each progress message, and after each `tick_s` without one."""
    tick_s: float = 1.0


def start_process(line: list[str], log: IO[bytes]) -> subprocess.Popen[bytes]:
    """Start a new interpreter. Forks would share a memory layout, and hide process variance."""
    return start_group(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)


class Worker:
    """A job in a fresh process. `what` names it in errors, as in "Run 3"."""

    def __init__(
        self, job: Job[Any], what: str, grace_s: float = 0.0, python: str | None = None
    ) -> None:
        """Start the job. With `grace_s`, `close` sends SIGTERM and waits that long to kill it."""
        self._what, self._grace_s, self._killed = what, grace_s, False
        line = worker_command(python)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  # Lives until `close`.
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
                    self._messages.put(pickling.load(pipe))
        finally:
            self._messages.put(None)

    def reply(self, value: Any) -> None:
        assert self._process.stdin
        # If the worker has died, `answer` says how.
        with suppress(OSError, ValueError):
            self._process.stdin.write(pickling.dumps(value))
            self._process.stdin.flush()

    def answer(self, watch: Watch) -> Any:
        """Wait for the job's next result, and return it."""
        deadline = perf_counter() + watch.limit_s
        while True:
            try:
                message = self._messages.get(timeout=watch.tick_s)
            except queue.Empty:
                if perf_counter() > deadline:
                    raise RunError(
                        f"{self._what} hung: its process gave no answer for {watch.limit_s:.3g} s "
                        "and was killed. If it was only slow, raise --timeout."
                    ) from None
            else:
                if isinstance(message, Done):
                    return message.result
                if not isinstance(message, Note):
                    error, trace = message or self._describe_crash()
                    raise error from WorkerTraceback(trace)
                watch.note(message.value)
                deadline = perf_counter() + watch.limit_s
            watch.tick()

    def _describe_crash(self) -> Failed:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        self._kill()
        cause = describe_exit(self._process.returncode)
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES, 0))
        output = self._log.read().decode(errors="replace")
        lines = output.partition("Fatal Python error")[0].strip().splitlines()
        last_line = f" Its last output: {lines[-1][:300]}" if lines else ""
        return Failed(RunError(f"{self._what} crashed: its process {cause}.{last_line}"), output)

    def pause(self) -> None:
        """Suspend the process. An idle runtime's threads spin, and would slow the timed worker."""
        pause_group(self.pid)

    def resume(self) -> None:
        resume_group(self.pid)

    def _kill(self) -> None:
        if not self._killed:
            kill_group(self.pid)
            self._process.kill()
            self._process.wait()
            self._killed = True

    def close(self) -> None:
        # On Windows, `terminate` kills the worker at once, and would leave its children.
        if self._grace_s and sys.platform != "win32":
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(self._grace_s)
        self._kill()
        self._log.close()
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()


def run_job(
    job: Job[T], what: str, watch: Watch, grace_s: float = 0.0, python: str | None = None
) -> T:
    """Run a job that has no partial results, and return its result."""
    with closing(Worker(job, what, grace_s, python)) as worker:
        return cast(T, worker.answer(watch))


@contextmanager
def work_folder() -> Iterator[Path]:
    """Yield a private folder. It may contain large engines, and copies of the user's inputs."""
    with (
        tempfile.TemporaryDirectory(prefix="steadyrt-", ignore_cleanup_errors=True) as folder,
        if_killed('exec rm -rf -- "$1"', folder),
    ):
        yield Path(folder)
