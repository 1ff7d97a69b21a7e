"""Inference latency and throughput with honest intervals.

The names in `__all__`, and the fields of the records that they return, are the public API. The
submodules are private, except `steadyrt.extend`.
"""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from steadyrt._commands import COMMANDS
from steadyrt._version import __version__
from steadyrt.errors import InputError, Interrupted, MismatchError, RunError, SteadyrtError

if TYPE_CHECKING:
    from steadyrt.commands.build.pinned import pinned as pinned
    from steadyrt.commands.measure.run import measure as measure
    from steadyrt.formats.record_file import load as load
    from steadyrt.formats.record_file import save as save
    from steadyrt.interface.command import Command
    from steadyrt.records.bench import Bench
    from steadyrt.records.build import Build
    from steadyrt.records.checkup import Checkup
    from steadyrt.records.comparison import Comparison
    from steadyrt.records.determinism import Determinism
    from steadyrt.records.diff import Diff
    from steadyrt.records.explanation import Explanation
    from steadyrt.records.locking import LockSearch, Rebuild
    from steadyrt.records.profiling import Profiling
    from steadyrt.records.report import Report
    from steadyrt.records.sweep import Sweep
    from steadyrt.records.variance import Variance
    from steadyrt.records.warmup import Warmup
    from steadyrt.render.terminal import to_text as to_text

    bench: Command[Bench]
    trtexec: Command[Bench | Build]
    variance: Command[Variance]
    compare: Command[Comparison]
    warmup: Command[Warmup]
    determinism: Command[Determinism]
    sweep: Command[Sweep]
    lock: Command[LockSearch]
    build: Command[Rebuild]
    profile: Command[Profiling]
    explain: Command[Explanation]
    diff: Command[Diff]
    doctor: Command[Checkup]
    report: Command[Report]

_MODULES = {
    "measure": "commands.measure.run",
    "pinned": "commands.build.pinned",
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
    "Sweep",
    "Variance",
    "Warmup",
    "__version__",
]
__all__ += [*COMMANDS, *_MODULES]


@cache
def __getattr__(name: str) -> Any:
    """Import a name on its first use, which keeps --help and each worker's start quick."""
    if name in COMMANDS:
        return import_module("steadyrt.interface.command").Command(name)
    if name not in __all__:
        raise AttributeError(f"module 'steadyrt' has no attribute {name!r}")
    return getattr(import_module(f"steadyrt.{_MODULES.get(name, 'records.any_record')}"), name)


def __dir__() -> list[str]:
    return __all__
