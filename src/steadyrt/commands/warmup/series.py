"""The runs in a user's files as one series: of one engine, and in the order of their making."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from steadyrt.analysis.sampling.conditions import differences
from steadyrt.analysis.sampling.like_runs import engine_files, workload
from steadyrt.errors import InputError
from steadyrt.formats.files import natural_order
from steadyrt.records.file_run import FileRun


def in_natural_order(paths: Sequence[Path]) -> list[Path]:
    """Undo a shell's order of run1, run10, run2. Any other order is the user's own, and stays."""
    places = defaultdict(list)
    for place, path in enumerate(paths):
        places[re.sub(r"\d+", "0", str(path))].append(place)
    ordered = list(paths)
    for alike in places.values():
        given = [paths[place] for place in alike]
        if _may_be_a_shells(given):
            for place, path in zip(alike, sorted(given, key=natural_order), strict=True):
                ordered[place] = path
    return ordered


def _may_be_a_shells(paths: Sequence[Path]) -> bool:
    """Locales disagree on run1 and run10, but not on numbers of one length."""
    by_lengths = defaultdict(list)
    for path in paths:
        by_lengths[re.sub(r"\d", "0", str(path))].append(path)
    return all(group == sorted(group, key=natural_order) for group in by_lengths.values())


def refuse_unlike(runs: Sequence[FileRun]) -> None:
    """A step from one engine to the next would pass for settling."""
    known = [workload(run) for run in runs]
    # Runs that each built the model anew are a series, whatever they saved.
    any_loaded = any("loadEngine" in run.setup.flags for run in runs)
    for conditions, run, file in zip(known, runs, engine_files(runs), strict=True):
        if any_loaded and (file or "onnx" in run.setup.flags):
            conditions["engine"] = file or "one that it built"
        if "record" in run.formats and run.setup.model:
            conditions["model"] = Path(run.setup.model).name
    if listed := differences([(run.source, one) for run, one in zip(runs, known, strict=True)]):
        raise InputError(
            f"These runs are not one series. They differ in {listed}. Give --from only the runs "
            "of one engine, made with the same flags."
        )


def in_time_order(runs: Sequence[FileRun]) -> list[FileRun]:
    """Return the runs in the order of their logs' timestamps, where they have them."""
    ends = [run.inference_ended for run in runs if run.inference_ended]
    if ends == sorted(ends):
        return list(runs)
    if undated := next((run for run in runs if not run.inference_ended), None):
        raise InputError(
            "By their timestamps, the runs were not made in the order of their files, and "
            f"{undated.source} has no timestamp. Name the files in the order of the runs."
        )
    return [runs[place] for place in sorted(range(len(runs)), key=ends.__getitem__)]
