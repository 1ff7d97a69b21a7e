"""The worker's side: do one job, send the result to the parent, and exit."""

import ctypes
import faulthandler
import gc
import os
import pickle
import signal
import sys
import threading
import traceback
from typing import Any, NamedTuple

from steadyrt.errors import RunError, SteadyrtError

_PR_SET_PDEATHSIG = 1


class Note(NamedTuple):
    """News from a job that is still running."""

    value: Any


class Done(NamedTuple):
    result: Any


class Failed(NamedTuple):
    error: SteadyrtError
    trace: str


def main() -> None:
    # Libraries print to stdout, so messages get a descriptor of their own.
    channel = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    faulthandler.enable()
    if sys.platform == "linux":
        # Unlike the thread below, this works while native code holds the interpreter's lock.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    def send(message: Note | Done | Failed) -> None:
        channel.write(pickle.dumps(message))
        channel.flush()

    job = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    # A collection would land inside some query, and the process is short-lived.
    gc.disable()
    try:
        send(Done(job(lambda value: send(Note(value)))))
    except SteadyrtError as error:
        send(Failed(error, traceback.format_exc()))
    except MemoryError:
        send(Failed(RunError("Out of memory. Try smaller --shapes."), traceback.format_exc()))
    except Exception as error:
        send(Failed(RunError(f"{type(error).__name__}: {error}"), traceback.format_exc()))
    # Tearing down a GPU runtime is slow and can crash; the system frees everything anyway.
    os._exit(0)


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)
