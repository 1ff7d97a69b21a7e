"""The functions that run inside a Dask worker."""

import asyncio
import os
import pickle
import socket
import traceback
from contextlib import closing
from functools import cache
from typing import Any, NamedTuple

from steadyrt.errors import RunError, SteadyrtError
from steadyrt.fleet.devices import Executor, Stopped, relay
from steadyrt.fleet.file_bundles import store_folder
from steadyrt.pickling import code_digest
from steadyrt.runner.worker import Done, Failed, Note

HEARTBEAT_S, SILENCE_LIMIT_S = 1.0, 60.0


class WorkerInfo(NamedTuple):
    id: str
    """It changes when the worker restarts, even if the address does not."""
    code_digests: set[str]
    """Those of the code that it has loaded, and of the code that its jobs would load now."""
    store: tuple[str, str]
    has_nanny: bool
    nanny_variables: list[str]


_first_digest = cache(code_digest)


def describe_worker(dask_worker: Any) -> WorkerInfo:
    from dask import config

    # A nanny limits threads, tunes malloc and fixes Python's hashes. Each changes the results.
    defaults = config.get("distributed.nanny.pre-spawn-environ") | {"PYTHONHASHSEED": 6640}
    has_nanny, store = bool(dask_worker.nanny), (socket.gethostname(), str(store_folder()))
    names = [n for n, value in defaults.items() if has_nanny and os.environ.get(n) == str(value)]
    return WorkerInfo(dask_worker.id, {_first_digest(), code_digest()}, store, has_nanny, names)


def unpickle(data: bytes) -> Any:
    try:
        return pickle.loads(data)
    except Exception as error:
        raise RunError(
            f"A message between the machines cannot be read ({type(error).__name__}: {error}). "
            "Install the same versions of Python, NumPy and msgspec on all of them."
        ) from error


async def call(pickled_function: bytes) -> bytes:
    """Call a function in a thread, since the worker's event loop must keep sending heartbeats."""
    try:
        return pickle.dumps(Done(await asyncio.to_thread(unpickle(pickled_function))))
    except SteadyrtError as error:
        return pickle.dumps(Failed(error, traceback.format_exc()))


def supervise(key: str, worker_id: str, job: bytes, what: str) -> None:
    """Run a job as the Dask task `key`, and put its messages into the Dask queue of that name."""
    from distributed import Queue, get_worker, secede

    worker = get_worker()
    messages = Queue(key, worker.client)
    secede()  # This task only waits, so a worker with one thread can still serve all its GPUs.

    def send(message: Note | Done | Failed | None) -> None:
        messages.put(pickle.dumps(message), callback_timeout=SILENCE_LIMIT_S)

    def is_cancelled() -> bool:
        """Return whether the client has released the task, or is gone."""
        return key not in worker.state.tasks or worker.state.tasks[key].state == "cancelled"

    with closing(messages):
        if worker.id != worker_id:  # Dask runs a dead worker's task again. A job must run once.
            send(None)
            return
        watch = relay(lambda value: send(Note(value)), is_cancelled, HEARTBEAT_S)
        try:
            send(Done(Executor().run(unpickle(job), what, watch)))
        except SteadyrtError as error:
            send(Failed(error, traceback.format_exc()))
        except Stopped:
            messages.get(batch=True)  # Unread results would stay in the scheduler's memory.
