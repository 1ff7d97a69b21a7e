"""The workers of a Dask cluster, as executors."""

import pickle
import secrets
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from time import monotonic
from typing import Any

from steadyrt.errors import InputError
from steadyrt.fleet import file_bundles as parcels
from steadyrt.fleet import job_channel as mailbox
from steadyrt.fleet.executor import Lost
from steadyrt.fleet.file_bundles import FileBundle
from steadyrt.runner.supervisor import Job, Running, Watch, WorkerTraceback
from steadyrt.runner.worker import Done, Failed

_CONNECT_S, _CALL_S, _FILES_S = 10.0, 10.0, 900.0
_PIECE_BYTES = 2**24


class Cluster:
    def __init__(self, client: Any) -> None:
        self.client = client
        self.stores: dict[object, threading.Lock] = defaultdict(threading.Lock)
        """Workers that share a store take turns to fill it, so a file travels to it once."""
        self._token = f"session-{secrets.token_hex(8)}"
        self._sessions: list[Any] = []

    def open_session(self, address: str) -> str:
        """The name of a folder in that worker's store, which lasts as long as this client."""
        name = f"{self._token}-{secrets.token_hex(4)}"
        key = f"steadyrt-{name}"
        self._sessions.append(self.client.submit(parcels.Session, name, key=key, workers=[address]))
        return name

    def end_sessions(self) -> None:
        """On every worker, since a restarted one has the store of one that was lost."""
        if self._sessions:
            self.client.run(
                mailbox.call,
                parcels.end_sessions,
                self._token,
                on_error="ignore",
                callback_timeout=_CALL_S,
            )

    def addresses(self) -> list[str]:
        try:
            return sorted(self.client.nthreads(callback_timeout=_CALL_S))
        except Exception as error:  # Dask has several for a connection that ended.
            raise Lost("the scheduler stopped answering") from error

    def greet(self, address: str) -> "DaskExecutor":
        try:
            hello = self.client.run(mailbox.hello, workers=[address], callback_timeout=_CALL_S)
        except (ImportError, AttributeError) as error:
            raise InputError(f"It lacks this steadyrt ({error}). Install it there.") from error
        except Exception as error:
            raise Lost(f"it did not answer ({type(error).__name__})") from error
        if others := hello[address].codes - {ours := mailbox.code_digest()}:
            raise InputError(
                f"It has steadyrt {min(others)}, and this is {ours}. Install the same, and "
                "restart the worker."
            )
        return DaskExecutor(self, address, hello[address])


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    try:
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
    try:
        yield cluster
    finally:
        with suppress(Exception):
            cluster.end_sessions()
        with suppress(Exception):
            client.close(timeout=_CALL_S)


class DaskExecutor:
    def __init__(self, cluster: Cluster, address: str, hello: mailbox.Hello) -> None:
        self.cluster, self.name, self._store = cluster, address, cluster.stores[hello.store]
        self.comes_back, self.foreign_variables = hello.has_nanny, hello.foreign_variables
        self._paths: dict[str, str] = {}
        self._session: str | None = None

    def call(self, function: Callable[..., Any], *arguments: Any, limit_s: float = _CALL_S) -> Any:
        if self.name not in self.cluster.addresses():
            raise Lost("it left the cluster")
        try:
            answers = self.cluster.client.run(
                mailbox.call, function, *arguments, workers=[self.name], callback_timeout=limit_s
            )
        except Exception as error:
            raise _Unanswered("it stopped answering") from error
        return _result(pickle.loads(answers[self.name]))

    def start(self, job: Job[Any], what: str) -> Running:
        return _RemoteWorker(self, job, what)

    def deliver(self, parcels: Sequence[FileBundle], watch: Watch) -> dict[str, str]:
        with self._store:
            for parcel in (parcel for parcel in parcels if parcel.given not in self._paths):
                self._paths[parcel.given] = self._find(parcel) or self._send(parcel, watch)
        return dict(self._paths)

    def _find(self, parcel: FileBundle) -> str | None:
        found: str | None = self.call(parcels.find, parcel, limit_s=_FILES_S)
        return found

    def _send(self, parcel: FileBundle, watch: Watch) -> str:
        watch.note(f"sending {parcel.given}")
        self._session = self._session or self.cluster.open_session(self.name)
        transfer = f"{self._session}/{secrets.token_hex(8)}"
        for name in parcel.files:
            with (parcel.root / name).open("rb") as file:
                while True:
                    watch.tick()
                    piece = file.read(_PIECE_BYTES)
                    self.call(parcels.receive, transfer, name, piece, limit_s=_FILES_S)
                    if len(piece) < _PIECE_BYTES:
                        break
        return str(self.call(parcels.keep, transfer, parcel, limit_s=_FILES_S))


class _Unanswered(Lost):
    """One call failed. The worker may still be there."""


def _result(outcome: Done | Failed) -> Any:
    if isinstance(outcome, Failed):
        raise outcome.error from WorkerTraceback(outcome.trace)
    return outcome.result


class _RemoteWorker:
    def __init__(self, executor: DaskExecutor, job: Job[Any], what: str) -> None:
        self._executor, self._token, self._read = executor, secrets.token_hex(8), 0
        executor.call(mailbox.open_box, self._token, pickle.dumps(job), what, limit_s=_FILES_S)
        self._task = executor.cluster.client.submit(
            mailbox.supervise, self._token, key=f"steadyrt-{self._token}", workers=[executor.name]
        )

    def answer(self, watch: Watch) -> Any:
        while True:
            for message in self._news(watch):
                self._read += 1
                if isinstance(message, Done | Failed):
                    return _result(message)
                watch.note(message.value)

    def _news(self, watch: Watch) -> list[Any]:
        since = monotonic()
        while True:
            watch.tick()
            try:
                news: list[Any] | None = self._executor.call(
                    mailbox.read_box, self._token, self._read, limit_s=mailbox.SILENCE_S / 2
                )
            except _Unanswered:
                if monotonic() - since > mailbox.SILENCE_S:
                    raise
                continue
            if news is None:
                raise Lost("it was restarted")
            if not news and self._task.status in ("error", "cancelled"):
                raise Lost("the scheduler dropped its task. Is steadyrt installed there too?")
            return news

    def close(self) -> None:
        with suppress(Lost):
            self._executor.call(mailbox.close_box, self._token)
        self._task.release()
