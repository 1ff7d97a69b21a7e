"""Joins the files that describe one run of trtexec, or one build."""

import math
import re
from pathlib import PurePath

from msgspec import structs

from steadyrt.analysis.grouping import group_by
from steadyrt.errors import InputError
from steadyrt.records.explanation import Explanation
from steadyrt.records.file_run import Figures, FileRun
from steadyrt.records.layers import Layer, Layers, Profile

# Both files round to six digits. The mean is looser: trtexec sums it in float32.
_TOLERANCE = 2e-5
_MEAN_TOLERANCE = 5e-3
_BEST_FIRST = ("inspector", "log", "replay", "kernels")


def join_files(found: Explanation) -> None:
    logs = [run for run in found.runs if run.formats == ["log"]]
    for run in found.runs:
        run.files = run.files or [run.source]
    _drop_printed_copies(found, logs)
    for log in reversed(logs):
        for flag, items in (("exportProfile", found.profiles), ("exportLayerInfo", found.builds)):
            log.files += [
                item.source
                for item in items
                if wrote(log, flag, item.source) and not any(item.source in o.files for o in logs)
            ]
    merged = set()
    for times in (run for run in found.runs if run.formats == ["times"]):
        # Prefer a log with its command line to a copy of its summary.
        unjoined = (log for log in logs if log.formats == ["log"] and _timed_rows(log, times))
        if match := max(unjoined, key=lambda log: bool(log.setup.command), default=None):
            _merge(match, times)
            merged.add(id(times))
    found.runs = [run for run in found.runs if id(run) not in merged]


def wrote(log: FileRun, flag: str, source: str) -> bool:
    """Return whether the file is in the log's folder, and the log's command names it."""
    named = re.split(r"[\\/]", log.setup.flags.get(flag, ""))[-1]
    path = PurePath(source.removesuffix(".gz"))
    return path.name == named and path.parent == PurePath(log.files[0]).parent


def _timed_rows(log: FileRun, times: FileRun) -> int:
    """Count the last rows that give the log's summary. Return 0 if they are of another run."""
    stated, samples = log.compute_ms, times.samples
    if not (stated and log.queries and samples and samples.compute_ms is not None):
        return 0
    count = log.queries // (log.setup.implicit_batch or 1)
    if not 0 < count <= len(samples.compute_ms):
        return 0
    timed = samples.compute_ms[-count:]
    checks = (
        (stated.min, timed.min(), _TOLERANCE),
        (stated.max, timed.max(), _TOLERANCE),
        (stated.mean, timed.mean(), _MEAN_TOLERANCE),
    )
    agree = (
        printed is not None and math.isclose(printed, computed, rel_tol=tolerance)
        for printed, computed, tolerance in checks
    )
    return count if all(agree) else 0


def _merge(log: FileRun, times: FileRun) -> None:
    assert times.samples
    log.warmup_rows = len(times.samples.start_ms) - _timed_rows(log, times)
    figures = structs.asdict(log)
    log.printed = Figures(**{name: figures[name] for name in Figures.__struct_fields__})
    log.samples, log.has_start_times = times.samples, times.has_start_times
    log.formats.append("times")
    log.files.insert(1, times.source)
    log.source += f" + {times.source}"
    if log.setup.transfers is None:
        log.setup.transfers = times.setup.transfers


def _drop_printed_copies(found: Explanation, logs: list[FileRun]) -> None:
    """Drop a log's profile table if the same profile was exported, with more digits."""
    by_source = {log.source: log for log in logs}
    exported = [profile for profile in found.profiles if profile.source not in by_source]
    for table in [profile for profile in found.profiles if profile.source in by_source]:
        if same := next((other for other in exported if _same_profile(table, other)), None):
            by_source[table.source].files.append(same.source)
            found.profiles = [profile for profile in found.profiles if profile is not table]


def _same_profile(table: Profile, exported: Profile) -> bool:
    averages = {layer.name: layer.average_ms for layer in exported.layers}
    return table.iterations == exported.iterations and all(
        math.isclose(row.average_ms, averages.get(row.name, -1), rel_tol=_TOLERANCE, abs_tol=1e-4)
        for row in table.layers
    )


def join_build_files(source: str, found: Explanation) -> Layers:
    builds = sorted(found.builds, key=lambda b: (not b.detailed, _BEST_FIRST.index(b.form)))
    if not builds:
        layers = [Layer(name=time.name) for p in found.profiles[:1] for time in p.layers]
        complete = all(profile.complete for profile in found.profiles)
        return Layers(source=source, form="profile", layers=layers, complete=complete)
    best, *others = builds
    for other in others:
        is_same_kind = other.form == best.form and other.detailed == best.detailed
        if is_same_kind and other.layers != best.layers:
            names = f"{best.source} and {other.source}"
            raise InputError(f"{source} contains several builds, such as {names}. Name one.")
        _add_details(best, other)
    return best


def _add_details(best: Layers, other: Layers) -> None:
    """Copy the builder's timings and other details from `other`, if it is of the same build."""
    by_name = {layer.name: layer for layer in other.layers if layer.tactic}
    pairs = [(layer, by_name[layer.name]) for layer in best.layers if layer.name in by_name]
    if not pairs or any(ours.tactic != theirs.tactic for ours, theirs in pairs):
        return
    for ours, theirs in pairs:
        ours.candidates_ms = ours.candidates_ms or theirs.candidates_ms
    for name in ("version", "device", "engine_bytes", "engine_size", "identity"):
        setattr(best, name, getattr(best, name) or getattr(other, name))


def add_profile(build: Layers, profile: Profile) -> bool:
    """Give the layers their times. Return False, and add none, for another build's profile."""
    times = group_by(profile.layers, lambda time: time.name)
    names = {layer.name for layer in build.layers}
    if not times or (build.complete and len(times.keys() & names) < 0.9 * len(times)):
        return False
    for layer in build.layers:
        layer.average_ms = times[layer.name].pop(0).average_ms if times.get(layer.name) else None
    return True
