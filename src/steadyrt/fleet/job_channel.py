"""What runs within a Dask worker: it supervises a job, and keeps the job's news for the client.

News is numbered, and dropped only when the client asks for what follows it. A call that is
repeated therefore loses nothing, and gives nothing twice.
"""

import asyncio
import hashlib
import math
import os
import pickle
import socket
import threading
import traceback
from collections.abc import Callable
from functools import cache
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

from steadyrt import _version
from steadyrt.errors import RunError, SteadyrtError
from steadyrt.fleet.executor import LocalExecutor
from steadyrt.fleet.file_bundles import store_folder
from steadyrt.runner.supervisor import Watch, run_job
from steadyrt.runner.worker import Done, Failed, Note

# After this long without a word, the client gives up on a worker, and a worker on its client.
SILENCE_S = 60.0
_HELD_CALL_S = 1.0


class Hello(NamedTuple):
    codes: set[str]
    """What it has loaded, and what its jobs would load now."""
    store: tuple[str, str]
    has_nanny: bool
    foreign_variables: list[str]


def code_digest() -> str:
    """Jobs travel as pickles, so both ends need the very same steadyrt."""
    files = sorted(Path(_version.__file__).parent.rglob("*.py"))
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    return f"{_version.__version__} ({digest[:8]})"


_first_digest = cache(code_digest)


def hello(dask_worker: Any) -> Hello:
    from dask import config

    # A nanny limits threads, tunes malloc and fixes Python's hashes, and each moves the results.
    defaults = config.get("distributed.nanny.pre-spawn-environ") | {"PYTHONHASHSEED": 6640}
    foreign = [name for name, value in defaults.items() if os.environ.get(name) == str(value)]
    store, has_nanny = (socket.gethostname(), str(store_folder())), bool(dask_worker.nanny)
    return Hello({_first_digest(), code_digest()}, store, has_nanny, foreign * has_nanny)


async def call(function: Callable[..., Any], *arguments: Any) -> bytes:
    """Off the worker's event loop, which has to stay free for its heartbeats."""
    return pickle.dumps(await asyncio.to_thread(_outcome, function, *arguments))


def _outcome(function: Callable[..., Any], *arguments: Any) -> Done | Failed:
    try:
        return Done(function(*arguments))
    except SteadyrtError as error:
        return Failed(error, "".join(traceback.format_exception(error)))
    except Exception as error:
        return Failed(RunError(f"{type(error).__name__}: {error}"), traceback.format_exc())


class _Box(Watch):
    tick_s = 0.2

    def __init__(self, job: bytes, what: str) -> None:
        super().__init__(math.inf)
        self.job, self.what, self.heard = job, what, monotonic()
        self.taken = self.closed = False
        self.news: list[Note | Done | Failed] = []
        self.first, self.changed = 0, threading.Condition()

    def post(self, message: Note | Done | Failed) -> None:
        with self.changed:
            self.news.append(message)
            self.changed.notify_all()

    def note(self, value: Any) -> None:
        self.post(Note(value))
        self.tick()

    @property
    def is_abandoned(self) -> bool:
        return self.closed or monotonic() - self.heard > SILENCE_S

    def tick(self) -> None:
        if self.is_abandoned:
            raise RunError(f"{self.what} was stopped, since nobody was waiting for it.")


_BOXES: dict[str, _Box] = {}


def open_box(token: str, job: bytes, what: str) -> None:
    for stale in [name for name, box in list(_BOXES.items()) if box.is_abandoned]:
        _BOXES.pop(stale, None)
    _BOXES[token] = _Box(job, what)


def supervise(token: str) -> None:
    """The Dask task. Dask runs a dead worker's tasks again, and those find no box."""
    from distributed import secede

    secede()  # It only waits, so a worker with one thread can still serve all its GPUs.
    box = _BOXES.get(token)
    if box and not (box.taken or box.is_abandoned):
        box.taken, start = True, LocalExecutor().start
        box.post(_outcome(lambda: run_job(pickle.loads(box.job), box.what, box, start)))


def read_box(token: str, first: int) -> list[Note | Done | Failed] | None:
    """The news from number `first` on. None if this process does not know the job."""
    if (box := _BOXES.get(token)) is None or box.is_abandoned:
        return None
    with box.changed:
        box.heard = monotonic()
        if first < box.first:  # A late copy of a call that has been answered.
            return []
        box.news, box.first = box.news[first - box.first :], first
        box.changed.wait_for(lambda: box.news, _HELD_CALL_S)
        return list(box.news)


def close_box(token: str) -> None:
    if box := _BOXES.pop(token, None):
        box.closed = True
