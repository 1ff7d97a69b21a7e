"""The errors that steadyrt raises. Each message names the cause and the way out."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Sequence

    from steadyrt.records.bench import Bench
    from steadyrt.records.comparison import Comparison
    from steadyrt.records.determinism import Determinism
    from steadyrt.records.finding import Finding
    from steadyrt.records.locking import LockSearch, Rebuild
    from steadyrt.records.profiling import Profiling
    from steadyrt.records.variance import Variance
    from steadyrt.records.warmup import Warmup

    Measurement = (
        Bench | Variance | Comparison | Warmup | Profiling | Determinism | LockSearch | Rebuild
    )


class SteadyrtError(Exception):
    """Base of steadyrt's errors."""


class InputError(SteadyrtError):
    """The request cannot be served: a bad file or option, or a backend that is missing."""

    findings: Sequence[Finding] = ()
    """Where several files were refused, the reason for each."""


class RunError(SteadyrtError):
    """A build or run failed. `record` holds the runs that had finished, if any had."""

    record: Measurement | None = None


class MismatchError(RunError):
    """A rebuild is not the locked build, or nothing could be locked. `record` says more."""

    def __init__(self, message: str, record: Measurement | None = None) -> None:
        super().__init__(message)
        self.record = record


class Interrupted(KeyboardInterrupt):
    """Ctrl-C ended a measurement. `record` holds the runs that had finished, if any had."""

    record: Measurement | None = None
