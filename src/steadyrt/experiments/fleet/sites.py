"""A device of the fleet, the ways to reach it, and one job on it."""

import math
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from steadyrt.experiments.fleet.brief import Brief
from steadyrt.experiments.fleet.executor import Executor
from steadyrt.experiments.fleet.parcels import Parcel
from steadyrt.experiments.fleet.post import Orders, Post, at_post
from steadyrt.experiments.fleet.seats import Seat
from steadyrt.experiments.locking.targets import Here, NotLockable
from steadyrt.experiments.supervisor import Watch, run_job
from steadyrt.records.fleet import Place


class Route(NamedTuple):
    executor: Executor
    seat: Seat


class Stopped(Exception):
    """The experiment is over, so its jobs end."""


class Relay(Watch):
    """Passes a job's news on. The job has time limits of its own, for each build and run."""

    tick_s = 0.2

    def __init__(self, tell: Callable[[Any], None], stop: threading.Event) -> None:
        super().__init__(math.inf)
        self._tell, self._stop = tell, stop

    def note(self, value: Any) -> None:
        self._tell(value)
        self.tick()

    def tick(self) -> None:
        if self._stop.is_set():
            raise Stopped


@dataclass(eq=False)
class Site:
    name: str
    seat: Seat
    routes: list[Route] = field(default_factory=list)
    """The first is in use. With none, the device is out of reach."""
    found: Here | NotLockable | None = None
    """What it would build with, or why the backend cannot say."""
    losses: int = 0

    @property
    def here(self) -> Here | None:
        return self.found if isinstance(self.found, Here) else None

    @property
    def place(self) -> Place:
        if not self.here:
            return Place(self.name, self.seat.host, self.seat.model)
        cores = "" if self.seat.visible else f", {self.seat.model}"
        return Place(self.name, self.seat.host, f"{self.here.target}{cores}")

    def run(
        self, task: Callable[[Post], Any], brief: Brief, parcels: Sequence[Parcel], relay: Relay
    ) -> Any:
        executor, seat = self.routes[0]
        paths = executor.deliver(parcels, relay)
        orders = Orders(brief, paths, seat, executor.foreign_variables, os.getcwd())  # noqa: PTH109
        return run_job(partial(at_post, orders, task), "The job", relay, executor.start)
