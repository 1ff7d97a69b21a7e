"""Keeping every device busy with one job at a time, and carrying on when one is lost."""

import queue
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from steadyrt.errors import RunError, SteadyrtError
from steadyrt.fleet.devices import FleetDevice, Relay, Stopped
from steadyrt.fleet.executor import Lost
from steadyrt.fleet.file_bundles import FileBundle
from steadyrt.fleet.job_context import JobContext, Report
from steadyrt.fleet.job_spec import JobSpec
from steadyrt.records.finding import Finding

T = TypeVar("T")
# A device whose worker dies this often is probably what kills it.
_MOST_LOSSES = 3


def _ignore(*_: Any) -> None:
    pass


def _raise(error: SteadyrtError) -> None:
    raise error


class Assignment(NamedTuple):
    """`task` runs at the device. The rest run in the caller's thread, so they need no lock."""

    task: Callable[[JobContext], Any]
    on_done: Callable[[Any], None] = _ignore
    on_report: Callable[[Any], None] = _ignore
    on_lost: Callable[[], None] = _ignore
    on_error: Callable[[SteadyrtError], None] = _raise


class Fleet:
    def __init__(
        self,
        brief: JobSpec,
        parcels: Sequence[FileBundle],
        reconnect: Callable[[FleetDevice, threading.Event], None],
        status: Callable[[str], None],
    ) -> None:
        """`reconnect` replaces the route on which a site was lost, if it can."""
        self.brief, self._parcels, self._reconnect, self._status = brief, parcels, reconnect, status
        self.sites: list[FleetDevice] = []
        self.left_out: list[str] = []
        """The workers and devices that cannot run the model."""
        self.findings: list[Finding] = []
        self._events: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._busy: dict[FleetDevice, threading.Thread] = {}
        self._stop = threading.Event()

    def work(self, next_for: Callable[[FleetDevice], Assignment | None]) -> None:
        """Asks for each idle device's next job, until none has one and none is busy."""
        try:
            while True:
                for site in (s for s in self.sites if s not in self._busy and s.routes):
                    if assignment := next_for(site):
                        self._busy[site] = threading.Thread(
                            target=self._serve, args=(site, assignment), daemon=True
                        )
                        self._busy[site].start()
                if not self._busy:
                    return
                self._events.get()()
        finally:
            self._wind_down()

    def ask_one(self, among: Sequence[FleetDevice], task: Callable[[JobContext], T]) -> T:
        """The result of one job, on the first of these devices that can finish it."""
        results: list[T] = []
        taken: list[FleetDevice] = []

        def next_for(site: FleetDevice) -> Assignment | None:
            if taken or site not in among:
                return None
            taken.append(site)
            return Assignment(task, results.append, on_lost=taken.clear)

        self.work(next_for)
        if not results:
            raise RunError(f"{among[0].name} was lost.")
        return results[0]

    def _wind_down(self) -> None:
        """What has been reported counts, also after Ctrl-C or an error."""
        self._stop.set()
        for thread in self._busy.values():
            thread.join()
        while not self._events.empty():
            with suppress(SteadyrtError):
                self._events.get()()
        self._busy.clear()
        self._stop.clear()

    def _serve(self, site: FleetDevice, assignment: Assignment) -> None:
        def tell(news: Report | str) -> None:
            if isinstance(news, Report):
                self._events.put(partial(assignment.on_report, news.value))
            else:
                self._events.put(partial(self._status, f"{site.name}: {news}"))

        ending: Callable[[], None]
        try:
            result = site.run(assignment.task, self.brief, self._parcels, Relay(tell, self._stop))
            ending = partial(assignment.on_done, result)
        except Stopped:
            return
        except Lost as how:
            tell("its worker was lost")
            site.losses += 1
            self._reconnect(site, self._stop)
            if site.losses >= _MOST_LOSSES:
                site.routes.clear()
            ending = partial(self._lose, site, assignment, str(how))
        except SteadyrtError as error:
            ending = partial(assignment.on_error, error)
        except Exception as error:
            failure = RunError(f"{type(error).__name__}: {error}")
            failure.__cause__, ending = error, partial(_raise, failure)
        self._events.put(partial(self._end, site, ending))

    def _end(self, site: FleetDevice, ending: Callable[[], None]) -> None:
        del self._busy[site]
        ending()

    def _lose(self, site: FleetDevice, assignment: Assignment, how: str) -> None:
        then = "Another worker took the device over" if site.routes else "The device dropped out"
        self.findings.append(
            Finding(
                id="worker-lost",
                severity="warning",
                message=f"A worker of {site.name} was lost: {how.rstrip('.')}. {then}, and what it "
                "had finished is kept.",
                remedy="See that worker's log. A killed one may have run out of memory.",
            )
        )
        assignment.on_lost()


def on_site(site: FleetDevice, error: SteadyrtError) -> SteadyrtError:
    error.args = (f"On {site.name}: {error}",)
    return error
