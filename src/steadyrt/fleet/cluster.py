"""The client's side of a Dask cluster: its workers, as executors."""

import asyncio
import logging
import pickle
import secrets
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from time import monotonic
from typing import Any

from steadyrt.errors import InputError
from steadyrt.fleet import dask_worker, file_bundles
from steadyrt.fleet.dask_worker import HEARTBEAT_S, SILENCE_LIMIT_S, WorkerInfo, unpickle
from steadyrt.fleet.devices import Executor, WorkerLost
from steadyrt.fleet.file_bundles import FileBundle, SessionFolder
from steadyrt.pickling import code_digest
from steadyrt.runner.supervisor import Job, Watch, WorkerTraceback
from steadyrt.runner.worker import Done, Failed, Note

_CONNECT_S, _CALL_S, _FILES_S = 10.0, 10.0, 900.0
_PIECE_BYTES, _SLOWEST_BYTES_PER_S = 2**24, 1e6
_DASK_LOGGERS = ("distributed", "distributed.client")


class Cluster:
    def __init__(self, client: Any) -> None:
        self.client = client
        self.store_locks: dict[object, threading.Lock] = defaultdict(threading.Lock)
        """Workers that share a store fill it one at a time, so a file is sent to it once."""
        self.session = f"session-{secrets.token_hex(8)}"
        """The prefix of this command's temporary folders in the workers' stores."""

    def addresses(self) -> list[str]:
        try:
            return sorted(self.client.nthreads(callback_timeout=_CALL_S))
        except Exception as error:  # Dask has several errors for a closed connection.
            raise WorkerLost("the scheduler stopped answering") from error

    def executor(self, address: str) -> Executor:
        """Return a worker's executor. Refuse a worker whose steadyrt is not the same as ours."""
        describe = dask_worker.describe_worker
        try:
            info = self.client.run(describe, workers=[address], callback_timeout=_CALL_S)[address]
        except (ImportError, AttributeError) as error:
            raise InputError(f"It lacks this steadyrt ({error}). Install it there.") from error
        except Exception as error:
            raise WorkerLost(f"it did not answer ({type(error).__name__})") from error
        if others := info.code_digests - {ours := code_digest()}:
            raise InputError(
                f"It has steadyrt {min(others)}, and this machine has {ours}. Install the same "
                "version, and restart the worker."
            )
        return _DaskExecutor(self, address, info)


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    try:
        from dask import config
        from distributed import Client
    except ImportError:
        raise InputError(
            "--scheduler needs Dask. Install steadyrt with its extra, as in: pip install '.[dask]'"
        ) from None
    try:
        client = Client(address, timeout=_CONNECT_S, set_as_default=False, name="steadyrt")
    except Exception as error:
        raise InputError(
            f"No Dask scheduler answers at {address}: {str(error).rstrip('.')}. Give the address "
            "that `dask scheduler` printed, such as tcp://HOST:8786."
        ) from error
    cluster = Cluster(client)
    # Dask logs a traceback for a lost connection, which steadyrt reports in its own words.
    levels = {logger: logger.level for logger in map(logging.getLogger, _DASK_LOGGERS)}
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    try:
        # A job may contain large arrays, and the user can do nothing about Dask's warning.
        with config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            yield cluster
    finally:
        with suppress(Exception):  # On every worker, since a restarted one has a lost one's store.
            remove = pickle.dumps(partial(file_bundles.end_sessions, cluster.session))
            client.run(dask_worker.call, remove, on_error="ignore", callback_timeout=_CALL_S)
        with suppress(Exception):
            client.close(timeout=_CALL_S)
        for logger, level in levels.items():
            logger.setLevel(level)


class _DaskExecutor(Executor):
    def __init__(self, cluster: Cluster, address: str, info: WorkerInfo) -> None:
        self._cluster, self.name, self._info = cluster, address, info
        self.has_nanny, self.nanny_variables = info.has_nanny, info.nanny_variables
        self._paths: dict[str, str] = {}
        self._folder = f"{cluster.session}-{secrets.token_hex(4)}"
        self._folder_owner = cluster.client.submit(SessionFolder, self._folder, workers=[address])

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        """Yield the client. Raise `WorkerLost` if the worker has left, or if a call fails."""
        if self.name not in self._cluster.addresses():
            raise WorkerLost("it left the cluster")
        try:
            yield self._cluster.client
        except Exception as error:
            raise WorkerLost(f"it stopped answering ({type(error).__name__})") from error

    def run(self, job: Job[Any], what: str, watch: Watch) -> Any:
        """Run the job as a Dask task, and read its messages from a Dask queue."""
        from distributed import Queue

        key, data = f"steadyrt-{secrets.token_hex(8)}", pickle.dumps(job)
        with self._connection() as client:
            messages, arguments = Queue(key, client), (key, self._info.id, data, what)
            future = client.submit(dask_worker.supervise, *arguments, key=key, workers=[self.name])
        try:
            limit_s = SILENCE_LIMIT_S + len(data) / _SLOWEST_BYTES_PER_S
            while isinstance(message := self._receive(messages, future, limit_s, watch), Note):
                watch.note(message.value)
        finally:
            future.release()  # This cancels a job that is still running.
            messages.close()
        if message is None:
            raise WorkerLost("it was restarted")
        return _result(message)

    def _receive(self, messages: Any, future: Any, limit_s: float, watch: Watch) -> Any:
        deadline, data = monotonic() + limit_s, None
        while monotonic() < deadline:
            watch.tick()
            # A failed call may have dropped a message, so only the queue's own timeout is retried.
            with self._connection(), suppress(TimeoutError, asyncio.TimeoutError):
                data = messages.get(3 * HEARTBEAT_S, callback_timeout=limit_s)
            if data:
                return unpickle(data)
            if future.status in ("error", "cancelled"):
                raise WorkerLost("its task failed. Check that the scheduler has steadyrt too")
        raise WorkerLost(f"it sent nothing for {limit_s:.0f} s. It may be busy with other tasks")

    def send_files(self, bundles: Sequence[FileBundle], watch: Watch) -> dict[str, str]:
        with self._cluster.store_locks[self._info.store]:
            for bundle in (bundle for bundle in bundles if bundle.given not in self._paths):
                path = self._call(file_bundles.find, bundle)
                self._paths[bundle.given] = path or self._send(bundle, watch)
        return dict(self._paths)

    def _send(self, bundle: FileBundle, watch: Watch) -> str:
        watch.note(f"sending {bundle.given}")
        transfer = f"{self._folder}/{secrets.token_hex(8)}"
        for name in bundle.files:
            with (bundle.root / name).open("rb") as file:
                while True:
                    watch.tick()
                    piece = file.read(_PIECE_BYTES)
                    self._call(file_bundles.receive, transfer, name, piece)
                    if len(piece) < _PIECE_BYTES:
                        break
        return str(self._call(file_bundles.keep, transfer, bundle))

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        data, only = pickle.dumps(partial(function, *arguments)), [self.name]
        with self._connection() as client:
            answers = client.run(dask_worker.call, data, workers=only, callback_timeout=_FILES_S)
        return _result(unpickle(answers[self.name]))


def _result(outcome: Done | Failed) -> Any:
    if isinstance(outcome, Failed):
        raise outcome.error from WorkerTraceback(outcome.trace)
    return outcome.result
