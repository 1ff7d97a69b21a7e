"""What starts jobs on one machine: this process, or a worker of a cluster."""

from collections.abc import Sequence
from typing import Any, Protocol

from steadyrt.fleet.file_bundles import FileBundle
from steadyrt.runner.supervisor import Job, Running, Watch, Worker

# Enough for a job that is cut short to end its own workers and remove their builds.
GRACE_S = 5.0


class Lost(Exception):
    """An executor stopped answering. The message says how."""


class Executor(Protocol):
    name: str
    comes_back: bool
    """Something starts it again when it dies."""
    foreign_variables: list[str]
    """In its environment, but not of the user's choosing."""

    def start(self, job: Job[Any], what: str) -> Running:
        """In a fresh process."""

    def deliver(self, parcels: Sequence[FileBundle], watch: Watch) -> dict[str, str]:
        """Where each parcel's path lies on that machine, if not where it does here."""


class LocalExecutor:
    def __init__(self) -> None:
        self.name, self.comes_back, self.foreign_variables = "this machine", False, list[str]()

    def start(self, job: Job[Any], what: str) -> Running:
        return Worker(job, what, GRACE_S)

    def deliver(self, parcels: Sequence[FileBundle], watch: Watch) -> dict[str, str]:
        return {}
