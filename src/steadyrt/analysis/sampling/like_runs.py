"""Which of the runs in a user's files belong together."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from steadyrt.analysis.sampling.conditions import differing, run_conditions
from steadyrt.errors import InputError
from steadyrt.records.file_run import FileRun
from steadyrt.records.finding import first_names

_PRECISION_FLAGS = ("best", "bf16", "fp16", "fp8", "int4", "int8", "noTF32", "stronglyTyped")
# A table is no run if it has under this many rows, and another run this many times as many.
_FEWEST_ROWS = 10


def strays(runs: Sequence[FileRun]) -> list[FileRun]:
    """A file such as app.pid reads as a table of one time."""
    most = max((run.rows or run.queries or 0 for run in runs), default=0)
    least = min(most / _FEWEST_ROWS, _FEWEST_ROWS)
    return [run for run in runs if run.formats == ["table"] and (run.rows or 0) <= least]


def refuse_configurations(runs: Sequence[FileRun]) -> None:
    """Refuse to take a file's models, concurrencies or commands for repeats of one thing."""
    if varied := differing([(run.source, run.configuration) for run in runs]):
        listed = "; ".join(f"{name} ({first_names(list(by))})" for name, by in varied.items())
        raise InputError(
            f"{runs[0].source} and the runs with it are not repeats of one thing. They differ in "
            f"{listed}. Give each kind a file or folder of its own. steadyrt explain shows them "
            "side by side."
        )


def workload(run: FileRun) -> dict[str, str]:
    """Return what a run's files say of its work and its loop, by name."""
    known, flags = run_conditions(run.setup), run.setup.flags
    known |= run.configuration | ({"tool": run.tool} if run.tool else {})
    if "onnx" in flags and "loadEngine" not in flags:
        asked = " ".join(f"--{flag}" for flag in _PRECISION_FLAGS if flag in flags)
        known |= {"model": _path(flags["onnx"]).name, "precision flags": asked or "none"}
    return known


def engine_files(runs: Sequence[FileRun]) -> list[str | None]:
    """Return the engine file that each run loaded or saved, with one spelling for each file."""
    given = (run.setup.flags.get("loadEngine") or run.setup.flags.get("saveEngine") for run in runs)
    paths = [_path(text) if text else None for text in given]
    distinct = set(filter(None, paths))

    def full(path: PurePosixPath) -> str:
        longer = [o for o in distinct if o != path and o.parts[-len(path.parts) :] == path.parts]
        return str(longer[0] if len(longer) == 1 else path)

    return [full(path) if path else None for path in paths]


def by_engine(runs: Sequence[FileRun]) -> dict[str | None, list[FileRun]]:
    """Group runs by their engine. None is for those whose files do not say."""
    groups = defaultdict(list)
    for run, file in zip(runs, engine_files(runs), strict=True):
        has_built = run.build_s is not None and "loadEngine" not in run.setup.flags
        groups[file or (run.source if has_built else None)].append(run)
    return dict(groups)


def _path(text: str) -> PurePosixPath:
    return PurePosixPath(posixpath.normpath(text.replace("\\", "/")))
