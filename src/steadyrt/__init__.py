"""Inference latency and throughput with honest intervals.

The names in `__all__`, and the fields of the records that they return, are the public API. The
submodules are private, except `steadyrt.extend`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from steadyrt._commands import COMMANDS
from steadyrt._version import __version__
from steadyrt.errors import InputError, Interrupted, MismatchError, RunError, SteadyrtError

if TYPE_CHECKING:
    from steadyrt.commands.bench.api import bench as bench
    from steadyrt.commands.build.api import build as build
    from steadyrt.commands.compare.api import compare as compare
    from steadyrt.commands.determinism.api import determinism as determinism
    from steadyrt.commands.diff.api import diff as diff
    from steadyrt.commands.doctor.api import doctor as doctor
    from steadyrt.commands.explain.api import explain as explain
    from steadyrt.commands.lock.api import lock as lock
    from steadyrt.commands.measure.run import measure as measure
    from steadyrt.commands.profile.api import profile as profile
    from steadyrt.commands.report.api import report as report
    from steadyrt.commands.trtexec.api import trtexec as trtexec
    from steadyrt.commands.variance.api import variance as variance
    from steadyrt.commands.warmup.api import warmup as warmup
    from steadyrt.formats.record_file import load as load
    from steadyrt.formats.record_file import save as save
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
    from steadyrt.render.terminal import to_text as to_text

_MODULES = {name: f"commands.{name}.api" for name in COMMANDS} | {
    "measure": "commands.measure.run",
    "load": "formats.record_file",
    "save": "formats.record_file",
    "to_text": "render.terminal",
}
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
]
__all__ += _MODULES


def __getattr__(name: str) -> Any:
    """Import a name on its first use, which keeps --help and each worker's start quick."""
    if name not in __all__:
        raise AttributeError(f"module 'steadyrt' has no attribute {name!r}")
    return getattr(import_module(f"steadyrt.{_MODULES.get(name, 'records.any_record')}"), name)


def __dir__() -> list[str]:
    return __all__
