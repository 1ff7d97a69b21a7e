"""A device of the fleet, the ways to reach it, and one job on it."""

import math
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from steadyrt.fleet.device_slots import DeviceSlot
from steadyrt.fleet.executor import Executor
from steadyrt.fleet.file_bundles import FileBundle
from steadyrt.fleet.job_context import JobContext, Orders, at_post
from steadyrt.fleet.job_spec import JobSpec
from steadyrt.records.fleet import Place
from steadyrt.runner.supervisor import Watch, run_job
from steadyrt.runner.targets import NotLockable, TargetInfo


class Route(NamedTuple):
    executor: Executor
    seat: DeviceSlot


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
class FleetDevice:
    name: str
    seat: DeviceSlot
    routes: list[Route] = field(default_factory=list)
    """The first is in use. With none, the device is out of reach."""
    found: TargetInfo | NotLockable | None = None
    """What it would build with, or why the backend cannot say."""
    losses: int = 0

    @property
    def here(self) -> TargetInfo | None:
        return self.found if isinstance(self.found, TargetInfo) else None

    @property
    def place(self) -> Place:
        if not self.here:
            return Place(self.name, self.seat.host, self.seat.model)
        cores = "" if self.seat.visible else f", {self.seat.model}"
        return Place(self.name, self.seat.host, f"{self.here.target}{cores}")

    def run(
        self,
        task: Callable[[JobContext], Any],
        brief: JobSpec,
        parcels: Sequence[FileBundle],
        relay: Relay,
    ) -> Any:
        executor, seat = self.routes[0]
        paths = executor.deliver(parcels, relay)
        orders = Orders(brief, paths, seat, executor.foreign_variables, os.getcwd())  # noqa: PTH109
        return run_job(partial(at_post, orders, task), "The job", relay, executor.start)
