"""Builds and their runs from what was saved: records, timing files and folders of them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path, PurePath

from msgspec import structs

from steadyrt.analysis.diff.one_build import add_profile, one_build
from steadyrt.analysis.files.reading import (
    FEW_ROWS,
    PASSED_ON,
    TRY_EXPLAIN,
    Contents,
    left_out,
    nothing_read,
    read_files,
)
from steadyrt.analysis.sampling.builds import measured_build, read_build
from steadyrt.analysis.sampling.levels import runs_of
from steadyrt.analysis.sampling.like_runs import by_engine, refuse_configurations, strays
from steadyrt.analysis.sampling.run_means import is_timed, run_mean, shared_metric
from steadyrt.analysis.sampling.sizes import closest
from steadyrt.errors import InputError
from steadyrt.formats.files import path_text
from steadyrt.formats.model_file import is_engine, is_timing_cache
from steadyrt.formats.sources import Listed, list_files
from steadyrt.formats.tables.latencies import Hints
from steadyrt.formats.trtexec.log_findings import merge_repeats
from steadyrt.records.bench import Bench
from steadyrt.records.comparison import Gap
from steadyrt.records.explanation import Explanation
from steadyrt.records.file_run import FileRun
from steadyrt.records.finding import Finding
from steadyrt.records.options import Metric, Options
from steadyrt.records.run import Run
from steadyrt.records.sampling import SampledBuild
from steadyrt.records.size import Size
from steadyrt.records.variance import Variance

_NAMED = 3
_DAMAGE = {"unreadable-file", "truncated", "rows-skipped"}
# Only a saved record of `explain` can hold these.
_GUESSES = {"unit-assumed", "decimal-assumed"}


@dataclass
class _Folder:
    name: str
    contents: Contents
    engine_bytes: int | None
    timed: list[FileRun] = field(default_factory=list)


class Saved:
    """A path's builds. Each folder, each engine that its logs name, and each `bench` is one."""

    def __init__(self, path: Path, hints: Hints, max_mib: float) -> None:
        self.findings: list[Finding] = []
        self.gaps: set[Gap] = set()
        """Why the runs that were counted may not be all the evidence."""
        self._records: list[tuple[str, Bench | Variance]] = []
        self._dates: dict[int, datetime | None] = {}
        """By the id of a measured run, since the runs of several records may be joined."""
        self._folders: list[_Folder] = []
        self._seen: dict[bytes | tuple[object, ...], str] = {}
        groups: dict[str, list[Listed]] = defaultdict(list)
        for file in list_files([path]):
            parts = () if file.named else file.path.relative_to(path).parts
            groups[parts[0] if len(parts) > 1 else ""].append(file)
        loose = groups.pop("", [])
        for name, files in groups.items():
            self._read(path_text(Path(name)), files, hints, max_mib, is_own_folder=True)
        self._read(path_text(path), loose, hints, max_mib, is_own_folder=False)
        if not (self._folders or self._records):
            none = "timing files." if path.is_dir() else f"times of queries. {TRY_EXPLAIN}"
            raise nothing_read(merge_repeats(self.findings), f"{path} holds no {none}")

    def _read(
        self, name: str, files: list[Listed], hints: Hints, max_mib: float, *, is_own_folder: bool
    ) -> None:
        engines = [f.path for f in files if is_engine(f.path) and not is_timing_cache(f.path)]
        contents = read_files(files, hints, max_mib, for_statistics=True)
        contents.analyse()
        found = contents.found
        self.findings += [f for f in found.findings if f.id in PASSED_ON]
        self.findings += contents.empty_files
        if guess := next((f for f in found.findings if f.id in _GUESSES), None):
            raise InputError(
                f"The times of {guess.source} were saved with a guessed unit or decimal mark. "
                "Name that file itself, with --unit or --decimal."
            )
        refuse_configurations(found.runs)
        folder = _Folder(name, contents, engines[0].stat().st_size if len(engines) == 1 else None)
        counted = filter(self._counts, self._without_failed(found.runs))
        folder.timed = self._without_strays(list(counted))
        self._note_gaps(contents, folder.timed)
        for _, record in contents.records:
            if isinstance(record, Bench):
                self._dates |= dict.fromkeys(map(id, record.runs), record.date)
        if is_own_folder and all(isinstance(record, Bench) for _, record in contents.records):
            self._records += _joined([(name, record) for _, record in contents.records], True)
        else:
            self._records += _joined(contents.records, False)

        if folder.timed and not is_own_folder and (self._folders or self._records):
            self.findings.append(left_out(folder.timed, "lie outside the builds' folders"))
            self.gaps.add("uncounted-files")
        elif folder.timed:
            self._folders += _one_for_each_engine(folder)
        elif is_own_folder and not contents.records:
            message = "It holds no timed run, so it is not counted as a build."
            self.findings.append(Finding("runs-left-out", "warning", message, "", name))

    def _counts(self, run: FileRun) -> bool:
        if not is_timed(run):
            if "log" in run.formats and run.status is None:
                self.findings.append(left_out([run], "did not finish"))
                self.gaps.add("failed-runs")
            return False
        # A copy would pass for a second process that agrees perfectly with the first.
        times = run.samples.latency_ms if run.samples else None
        stated = run.latency_ms or run.compute_ms
        if stated and stated.min != stated.max and stated.min is not None:
            key = (run.queries, stated.min, stated.max, stated.mean)
            first = self._seen.setdefault(key if times is None else times.tobytes(), run.source)
            if first != run.source:
                self.findings.append(left_out([run], f"are copies of {first}"))
                return False
        return True

    def _without_failed(self, runs: list[FileRun]) -> list[FileRun]:
        by_error = defaultdict(list)
        for run in filter(_has_failed, runs):
            by_error[run.error].append(run)
        for error, failed in by_error.items():
            self.findings.append(
                left_out(failed, "failed", f" The error is `{error}`." if error else "")
            )
            self.gaps.add("failed-runs")
        return [run for run in runs if not _has_failed(run)]

    def _without_strays(self, runs: list[FileRun]) -> list[FileRun]:
        if others := strays(runs):
            self.findings.append(left_out(others, FEW_ROWS))
            self.gaps.add("uncounted-files")
        return [run for run in runs if not any(run is other for other in others)]

    def _note_gaps(self, contents: Contents, timed: list[FileRun]) -> None:
        def pattern(name: str) -> str:
            return re.sub(r"\d+", "0", PurePath(name).name)

        # A run that crashed leaves an empty file, or its error, under a name like the others'.
        usual = {pattern(run.source) for run in timed}
        timeless = [*contents.foreign, *(empty.source or "" for empty in contents.empty_files)]
        crashed = [name for name in timeless if pattern(name) in usual]
        for name in crashed[:_NAMED]:
            if name in contents.foreign:
                message = f"{name} is named like a run, but holds no times."
                self.findings.append(Finding("runs-left-out", "warning", message, "", name))
        if crashed or any(finding.id in _DAMAGE for finding in contents.found.findings):
            self.gaps.add("uncounted-files")
        for name, record in contents.records:
            if record.stop and record.stop.reason == "failed":
                message = f"A build or run failed while {name} was measured."
                self.findings.append(Finding("runs-left-out", "warning", message, "", name))
                self.gaps.add("failed-runs")

    @property
    def options(self) -> Options | None:
        """Those that all the runs were made with, where records give them."""
        given = [record.options for _, record in self._records]
        agree = given and not self._folders and given.count(given[0]) == len(given)
        return given[0] if agree else None

    @property
    def runs(self) -> list[Run | FileRun]:
        runs: list[Run | FileRun] = [run for folder in self._folders for run in folder.timed]
        for _, record in self._records:
            if isinstance(record, Bench):
                runs += record.runs
            else:
                runs += filter(None, (run.measured or run.read for run in runs_of(record.builds)))
        return runs

    def builds(self, metric: Metric) -> list[SampledBuild]:
        builds = [self._from_folder(folder, metric) for folder in self._folders]
        for name, record in self._records:
            if isinstance(record, Bench):
                means = [run_mean(run, metric, None, self._dates[id(run)]) for run in record.runs]
                builds.append(
                    measured_build(name, record.model, record.build, record.environment, means)
                )
            else:
                builds += [_again(build, metric, record.date) for build in record.builds]
        return builds

    def _from_folder(self, folder: _Folder, metric: Metric) -> SampledBuild:
        found, layers = folder.contents.found, None
        if found.builds:
            try:
                layers = one_build(folder.name, found)
            except InputError as error:
                self.findings.append(Finding("several-builds", "warning", str(error), ""))
        if layers:
            any(add_profile(layers, profile) for profile in reversed(found.profiles))
        # All runs are of one engine, and its file or its build's log gives its size most closely.
        engine = Size.exactly(folder.engine_bytes) or closest(r.engine_size for r in found.runs)
        memory = closest(run.memory_size for run in found.runs)
        for run in folder.timed:
            run.engine_size, run.memory_size = engine, memory
        means = [run_mean(run, metric) for run in folder.timed]
        build = read_build(folder.name, means, found.runs, layers, folder.contents.outputs)
        build.engine_bytes = engine.nearest_bytes if engine else build.engine_bytes
        build.memory_bytes = memory.nearest_bytes if memory else build.memory_bytes
        if build.repeatable:
            # Outputs that agree in six printed digits can still differ in their bits.
            build.repeatable = None
        return build


def _has_failed(run: FileRun) -> bool:
    return run.status == "failed" or bool(run.error)


def _one_for_each_engine(folder: _Folder) -> list[_Folder]:
    """Split a folder whose logs name several engines. Its other files fit none for certain."""
    counted, folders = set(map(id, folder.timed)), []
    for engine, runs in by_engine(folder.contents.found.runs).items():
        if timed := [run for run in runs if id(run) in counted]:
            if engine is None:
                return [folder]
            folders.append(_Folder(engine, Contents(Explanation(runs=runs)), None, timed))
    return folders if len(folders) > 1 else [folder]


def usual_metric(saved: Iterable[Saved]) -> Metric:
    """Latency, unless a file gives only the compute time or the median."""
    runs = [run for files in saved for run in files.runs]
    if (metric := shared_metric(runs)) != "latency":
        return metric
    # A table's only column stands in for the latency, whatever it holds.
    tables = (run for run in runs if isinstance(run, FileRun) and run.formats == ["table"])
    stands_in = any(run.latency_ms == run.compute_ms for run in tables)
    return "compute" if stands_in and all(run.compute_ms for run in runs) else "latency"


def _joined(
    records: list[tuple[str, Bench | Variance]], is_one_build: bool
) -> list[tuple[str, Bench | Variance]]:
    """Records of one engine file are runs of one build."""
    joined: dict[object, tuple[str, Bench | Variance]] = {}
    for index, (name, record) in enumerate(records):
        key: object = index
        if isinstance(record, Bench) and record.model.kind == "engine":
            key = record.model.sha256
        elif isinstance(record, Bench) and is_one_build and not record.build.tunes_at_build:
            key = None
        if key in joined and isinstance(first := joined[key][1], Bench):
            assert isinstance(record, Bench)
            name, record = joined[key][0], structs.replace(first, runs=first.runs + record.runs)
        joined[key] = name, record
    return list(joined.values())


def _again(build: SampledBuild, metric: Metric, date: datetime | None) -> SampledBuild:
    runs = [
        run_mean(whole, metric, run.round, run.date or (None if run.round is None else date))
        if (whole := run.measured or run.read)
        else run
        for run in build.runs
    ]
    return structs.replace(build.with_runs(runs), variant=None)
