"""The worker process: it does one job, sends the result to the parent, and exits."""

import ctypes
import faulthandler
import gc
import os
import queue
import signal
import sys
import threading
import traceback
from typing import Any, NamedTuple

from steadyrt import pickling
from steadyrt.errors import RunError, SteadyrtError

_PR_SET_PDEATHSIG = 1


class Note(NamedTuple):
    """A progress message from a running job. It also shows that the job has not hung."""

    value: Any


class Done(NamedTuple):
    """A job's final result, or a partial one after which it waits for the parent's reply."""

    result: Any


class Failed(NamedTuple):
    error: SteadyrtError
    trace: str


class Link:
    """A job's connection to the parent process."""

    def __init__(self) -> None:
        # Libraries print to stdout, and users' code may read stdin, so both get new descriptors.
        self._requests, self._channel = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def receive_job(self) -> Any:
        job = pickling.load(self._requests)
        threading.Thread(target=self._listen, daemon=True).start()
        return job

    def _listen(self) -> None:
        try:
            while True:
                self._replies.put(pickling.load(self._requests))
        finally:  # The parent is gone.
            os._exit(1)

    def send(self, message: Note | Done | Failed) -> None:
        self._channel.write(pickling.dumps(message))
        self._channel.flush()

    def note(self, value: Any) -> None:
        self.send(Note(value))

    def ask(self, value: Any) -> Any:
        """Send a partial result, and return the parent's reply."""
        self.send(Done(value))
        return self._replies.get()


def main() -> None:
    link = Link()
    # ONNX Runtime's telemetry writes a device identifier into the user's cache folder.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    faulthandler.enable()
    if sys.platform == "linux":
        # Unlike the link's thread, this works while native code holds the interpreter's lock.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    # A garbage collection would slow the job's imports or a query, and the process is short-lived.
    gc.disable()
    job, send = link.receive_job(), link.send
    try:
        send(Done(job(link)))
    except SteadyrtError as error:
        send(Failed(error, traceback.format_exc()))
    except MemoryError:
        send(Failed(RunError("Out of memory. Try smaller --shapes."), traceback.format_exc()))
    except Exception as error:
        send(Failed(RunError(f"{type(error).__name__}: {error}"), traceback.format_exc()))
    # Tearing down a GPU runtime is slow and can crash; the system frees everything anyway.
    os._exit(0)
