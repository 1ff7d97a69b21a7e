"""The errors that steadyrt raises. Each message names the cause and the way out."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Sequence

    from steadyrt.records.any_record import AnyRecord
    from steadyrt.records.finding import Finding


class SteadyrtError(Exception):
    """Base of steadyrt's errors. `record` has the work that had finished, if any had."""

    def __init__(self, message: str = "", record: AnyRecord | None = None) -> None:
        super().__init__(message)
        self.record = record


class InputError(SteadyrtError):
    """The request cannot be served: a bad file or option, a missing backend, or a full disk."""

    findings: Sequence[Finding] = ()
    """Where several files were refused, the reason for each."""


class RunError(SteadyrtError):
    """A build or run failed."""


class MismatchError(RunError):
    """A rebuild is not the locked build, or nothing could be locked. `record` says more."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C ended a measurement. `record` has the runs that had finished, if any had."""

    record: AnyRecord | None = None
