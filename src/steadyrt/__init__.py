"""Inference latency and throughput with honest intervals.

The names in `__all__`, and the fields of the records that they return, are the public API. The
submodules are private, except `steadyrt.extend`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from steadyrt._version import __version__
from steadyrt.errors import InputError, Interrupted, MismatchError, RunError, SteadyrtError

if TYPE_CHECKING:
    from steadyrt.commands.bench.run import bench
    from steadyrt.commands.build.run import build
    from steadyrt.commands.compare.run import compare
    from steadyrt.commands.determinism.run import determinism
    from steadyrt.commands.diff.run import diff
    from steadyrt.commands.doctor.run import doctor
    from steadyrt.commands.explain.run import explain
    from steadyrt.commands.lock.run import lock
    from steadyrt.commands.measure.run import measure
    from steadyrt.commands.profile.run import profile
    from steadyrt.commands.report.run import report
    from steadyrt.commands.trtexec.run import trtexec
    from steadyrt.commands.variance.run import variance
    from steadyrt.commands.warmup.run import warmup
    from steadyrt.formats.record_file import load, save
    from steadyrt.records.bench import Bench
    from steadyrt.records.checkup import Checkup
    from steadyrt.records.comparison import Comparison
    from steadyrt.records.determinism import Determinism
    from steadyrt.records.diff import Diff
    from steadyrt.records.explanation import Explanation
    from steadyrt.records.locking import LockSearch, Rebuild
    from steadyrt.records.profiling import Profiling
    from steadyrt.records.report import Report
    from steadyrt.records.variance import Variance
    from steadyrt.records.warmup import Warmup
    from steadyrt.render.terminal import to_text

__all__ = [
    "Bench",
    "Checkup",
    "Comparison",
    "Determinism",
    "Diff",
    "Explanation",
    "InputError",
    "Interrupted",
    "LockSearch",
    "MismatchError",
    "Profiling",
    "Rebuild",
    "Report",
    "RunError",
    "SteadyrtError",
    "Variance",
    "Warmup",
    "__version__",
    "bench",
    "build",
    "compare",
    "determinism",
    "diff",
    "doctor",
    "explain",
    "load",
    "lock",
    "measure",
    "profile",
    "report",
    "save",
    "to_text",
    "trtexec",
    "variance",
    "warmup",
]

# Imported on first use, which keeps --help and each worker's start quick.
_HOMES = {
    "Bench": "records.bench",
    "Checkup": "records.checkup",
    "Comparison": "records.comparison",
    "Determinism": "records.determinism",
    "Diff": "records.diff",
    "Explanation": "records.explanation",
    "LockSearch": "records.locking",
    "Profiling": "records.profiling",
    "Rebuild": "records.locking",
    "Report": "records.report",
    "Variance": "records.variance",
    "Warmup": "records.warmup",
    "bench": "commands.bench.run",
    "build": "commands.build.run",
    "compare": "commands.compare.run",
    "determinism": "commands.determinism.run",
    "diff": "commands.diff.run",
    "doctor": "commands.doctor.run",
    "explain": "commands.explain.run",
    "load": "formats.record_file",
    "lock": "commands.lock.run",
    "measure": "commands.measure.run",
    "profile": "commands.profile.run",
    "report": "commands.report.run",
    "save": "formats.record_file",
    "to_text": "render.terminal",
    "trtexec": "commands.trtexec.run",
    "variance": "commands.variance.run",
    "warmup": "commands.warmup.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'steadyrt' has no attribute {name!r}")
    return getattr(import_module(f"steadyrt.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
