"""A device of the fleet, and the executors that run jobs on it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from steadyrt.errors import SteadyrtError
from steadyrt.fleet.device_slots import DeviceSlot
from steadyrt.fleet.file_bundles import FileBundle
from steadyrt.records.machine import Place
from steadyrt.runner.supervisor import Job, Watch, run_job
from steadyrt.runner.targets import TargetInfo

# Enough time for a stopped job to end its own workers and remove their builds.
_GRACE_S = 5.0


class WorkerLost(Exception):
    """An executor no longer answers. The message says how."""


class Stopped(Exception):
    """Nobody waits for this job any more."""


def relay(send: Callable[[Any], None], stopped: Callable[[], bool], tick_s: float = 0.2) -> Watch:
    """Forward a job's messages, and None as a heartbeat. The job has its own time limits."""

    def tick() -> None:
        if stopped():
            raise Stopped
        send(None)

    return Watch(math.inf, send, tick, tick_s)


class Executor:
    """Runs each job in a fresh process of this machine. A subclass uses a Dask worker."""

    name = "this machine"
    has_nanny = False
    """A Dask nanny restarts it when it dies."""
    nanny_variables: Sequence[str] = ()
    """The environment variables that the nanny has set, and not the user."""
    slots: Sequence[DeviceSlot] = ()

    def run(self, job: Job[Any], what: str, watch: Watch) -> Any:
        return run_job(job, what, watch, _GRACE_S)

    def send_files(self, bundles: Sequence[FileBundle], watch: Watch) -> dict[str, str]:
        """Return each bundle's path on the executor's machine, if that is another machine."""
        return {}


class Route(NamedTuple):
    executor: Executor
    slot: DeviceSlot


@dataclass(eq=False)
class FleetDevice:
    name: str
    slot: DeviceSlot
    routes: list[Route] = field(default_factory=list)
    """The ways to reach it. The first is in use. With none, the device is lost."""
    info: TargetInfo | None = None
    """What it would build with, if its backend can tell."""
    error: SteadyrtError | None = None
    """Why a task failed on it. It then gets no further tasks."""
    losses: int = 0

    @property
    def place(self) -> Place:
        if not self.info:
            return Place(self.name, self.slot.host, self.slot.model)
        cores = "" if self.slot.cuda_visible else f", {self.slot.model}"
        return Place(self.name, self.slot.host, f"{self.info.target}{cores}")
