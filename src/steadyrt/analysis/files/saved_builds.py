"""Reads builds and their runs from records, timing files and folders of them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePath

from msgspec import structs

from steadyrt.analysis.files import reading
from steadyrt.analysis.files.file_run import setup_of
from steadyrt.analysis.files.joining import add_profile, join_build_files
from steadyrt.analysis.files.reading import TRY_EXPLAIN, FileContents, left_out
from steadyrt.analysis.grouping import group_by
from steadyrt.analysis.sampling import conditions, run_means
from steadyrt.analysis.sampling.builds import measured_build, read_build
from steadyrt.errors import InputError
from steadyrt.formats.damage import DAMAGE_FINDINGS
from steadyrt.formats.files import path_text
from steadyrt.formats.model_file import is_engine, is_timing_cache
from steadyrt.formats.sources import ListedFile, list_files
from steadyrt.formats.tables.latencies import Hints
from steadyrt.formats.trtexec.log_findings import merge_repeats
from steadyrt.records.bench import Bench
from steadyrt.records.comparison import Gap
from steadyrt.records.file_run import FileRun
from steadyrt.records.finding import Finding
from steadyrt.records.options import Metric, Options
from steadyrt.records.run import Run
from steadyrt.records.sampling import RunMean, SampledBuild
from steadyrt.records.variance import Variance

_LISTED_FILES = 3
# Only a saved record of `explain` can contain these.
_GUESS_FINDINGS = {"unit-assumed", "decimal-assumed"}


class SavedBuilds:
    """The builds under a path: one for each folder, engine named in its logs, or `bench` record."""

    def __init__(self, path: Path, hints: Hints, max_mib: float) -> None:
        self.findings: list[Finding] = []
        self.gaps: set[Gap] = set()
        """Why the runs that were counted may not be all the evidence."""
        self._builds: list[SampledBuild] = []
        """The means of their runs are set only by `builds`, which has the metric."""
        self._options: list[Options | None] = []
        self._seen: dict[bytes | tuple[object, ...], str] = {}
        self._hints, self._max_mib = hints, max_mib
        folders = group_by(list_files([path]), lambda file: _subfolder(file, path))
        loose = folders.pop("", [])
        for name, files in folders.items():
            self._read(path_text(Path(name)), files, is_own_folder=True)
        self._read(path_text(path), loose, is_own_folder=False)
        if not self._builds:
            what = "timing files." if path.is_dir() else f"times of queries. {TRY_EXPLAIN}"
            raise reading.nothing_read(merge_repeats(self.findings), f"{path} contains no {what}")

    def _read(self, name: str, files: list[ListedFile], *, is_own_folder: bool) -> None:
        engines = [f.path for f in files if is_engine(f.path) and not is_timing_cache(f.path)]
        contents = reading.read_files(files, self._hints, self._max_mib, for_statistics=True)
        contents.analyse()
        found = contents.found
        self.findings += [f for f in found.findings if f.id in reading.READING_FINDINGS]
        self.findings += contents.empty_files
        if guess := next((f for f in found.findings if f.id in _GUESS_FINDINGS), None):
            raise InputError(
                f"The times of {guess.source} were saved with a guessed unit or decimal mark. "
                "Name that file itself, with --unit or --decimal."
            )
        conditions.refuse_configurations(found.runs)
        timed = self._counted_runs(found.runs)
        self._note_gaps(contents, timed)
        is_one_build = is_own_folder and all(isinstance(r, Bench) for _, r in contents.records)
        self._add_records(contents.records, name if is_one_build else None)
        if timed and not is_own_folder and self._builds:
            self.findings.append(left_out(timed, "are outside the builds' folders"))
            self.gaps.add("uncounted-files")
        elif timed:
            engine_bytes = engines[0].stat().st_size if len(engines) == 1 else None
            self._add_files(name, contents, timed, engine_bytes)
        elif is_own_folder and not contents.records:
            self._warn("It contains no timed run, so it is not counted as a build.", name)

    def _warn(self, message: str, source: str) -> None:
        self.findings.append(Finding("runs-left-out", "warning", message, "", source))

    def _add_files(
        self, name: str, contents: FileContents, timed: list[FileRun], engine_bytes: int | None
    ) -> None:
        """Add a folder as one build, or as one for each engine if its logs name several."""
        found, layers = contents.found, None
        self._options.append(None)
        engines = _logs_by_engine(found.runs)
        engines = {engine: logs for engine, logs in engines.items() if _among(logs, timed)}
        if len(engines) > 1 and None not in engines:
            # The folder's other files cannot be assigned to one of the engines.
            for engine, logs in engines.items():
                self._builds.append(read_build(str(engine), _among(logs, timed), logs))
            return
        if found.builds:
            try:
                layers = join_build_files(name, found)
            except InputError as error:
                self.findings.append(Finding("several-builds", "warning", str(error), ""))
        if layers:
            any(add_profile(layers, profile) for profile in reversed(found.profiles))
        build = read_build(name, timed, found.runs, layers, contents.outputs, engine_bytes)
        self._builds.append(build)

    def _add_records(self, records: list[tuple[str, Bench | Variance]], folder: str | None) -> None:
        """Add the builds of records. `folder` is given if they are in the folder of one build."""
        for group in group_by(records, lambda one: _engine_key(one[1], folder) or id(one)).values():
            name, first = group[0]
            self._options.append(first.options)
            if isinstance(first, Variance):
                for run in run_means.runs_of(first.builds):
                    if run.measured and run.round is not None:
                        run.date = run.date or first.date
                self._builds += first.builds
                continue
            runs = [
                RunMean(source=run.source, mean_ms=0.0, date=r.date, measured=run)
                for _, r in group
                if isinstance(r, Bench)
                for run in r.runs
            ]
            build = measured_build(
                folder or name, first.model, first.build, first.environment, runs
            )
            self._builds.append(build)

    def _counted_runs(self, runs: list[FileRun]) -> list[FileRun]:
        """Return the runs that count, and add findings for the others."""
        failures = (run for run in runs if run.has_failed)
        for error, failed in group_by(failures, lambda run: run.error).items():
            detail = f" The error is `{error}`." if error else ""
            self.findings.append(left_out(failed, "failed", detail))
            self.gaps.add("failed-runs")
        timed = [run for run in runs if not run.has_failed and self._counts(run)]
        counted = reading.without_tiny_tables(timed, self.findings)
        if len(counted) < len(timed):
            self.gaps.add("uncounted-files")
        return counted

    def _counts(self, run: FileRun) -> bool:
        if not run_means.is_timed(run):
            if "log" in run.formats and run.status is None:
                self.findings.append(left_out([run], "did not finish"))
                self.gaps.add("failed-runs")
            return False
        # A copy would look like a second process that agrees perfectly with the first.
        times = run.samples.latency_ms if run.samples else None
        stated = run.latency_ms or run.compute_ms
        if stated and stated.min != stated.max and stated.min is not None:
            key = (run.queries, stated.min, stated.max, stated.mean)
            first = self._seen.setdefault(key if times is None else times.tobytes(), run.source)
            if first != run.source:
                self.findings.append(left_out([run], f"are copies of {first}"))
                return False
        return True

    def _note_gaps(self, contents: FileContents, timed: list[FileRun]) -> None:
        def pattern(name: str) -> str:
            return re.sub(r"\d+", "0", PurePath(name).name)

        # A run that crashed leaves an empty file, or its error, under a name like the others'.
        patterns = {pattern(run.source) for run in timed}
        without_times = contents.skipped + [empty.source or "" for empty in contents.empty_files]
        crashed = [name for name in without_times if pattern(name) in patterns]
        for name in crashed[:_LISTED_FILES]:
            if name in contents.skipped:
                self._warn(f"{name} is named like a run, but contains no times.", name)
        if crashed or any(finding.id in DAMAGE_FINDINGS for finding in contents.found.findings):
            self.gaps.add("uncounted-files")
        for name, record in contents.records:
            if record.stop and record.stop.reason == "failed":
                self._warn(f"A build or run failed while {name} was measured.", name)
                self.gaps.add("failed-runs")

    @property
    def options(self) -> Options | None:
        """The options of the records, if they are the only source and all agree."""
        first, *others = self._options
        return first if all(options == first for options in others) else None

    @property
    def runs(self) -> list[Run | FileRun]:
        return run_means.full_runs(self._builds)

    def builds(self, metric: Metric) -> list[SampledBuild]:
        return [_in_metric(build, metric) for build in self._builds]


def _subfolder(file: ListedFile, root: Path) -> str:
    parts = () if file.named else file.path.relative_to(root).parts
    return parts[0] if len(parts) > 1 else ""


def _among(runs: list[FileRun], others: list[FileRun]) -> list[FileRun]:
    identities = set(map(id, others))
    return [run for run in runs if id(run) in identities]


def _logs_by_engine(logs: list[FileRun]) -> dict[str | None, list[FileRun]]:
    """Group logs by their engine. The key is None for those that do not name or build one."""
    groups = defaultdict(list)
    for log, file in zip(logs, conditions.engine_files(logs), strict=True):
        has_built = log.build_s is not None and "loadEngine" not in log.setup.flags
        groups[file or (log.source if has_built else None)].append(log)
    return groups


def default_metric(saved: Iterable[SavedBuilds]) -> Metric:
    """Choose the latency, unless a file gives only the compute time or the median."""
    runs = [run for files in saved for run in files.runs]
    if (metric := run_means.shared_metric(runs)) != "latency":
        return metric
    # A table's only column is also stored as its latency, whatever it contains.
    tables = (run for run in runs if isinstance(run, FileRun) and run.formats == ["table"])
    is_copy = any(run.latency_ms == run.compute_ms for run in tables)
    return "compute" if is_copy and all(run.compute_ms for run in runs) else "latency"


def _engine_key(record: Bench | Variance, folder: str | None) -> tuple[object, ...] | None:
    """Return a key that is equal for records of one build, if they were measured alike."""
    if isinstance(record, Variance):
        return None
    if record.model.kind != "engine" and (not folder or record.build.tunes_at_build):
        return None
    setup = setup_of(record.model, record.build)
    identity = record.model.name if record.build.is_program else record.model.sha256
    return identity, *conditions.run_conditions(setup).items()


def _in_metric(build: SampledBuild, metric: Metric) -> SampledBuild:
    runs = []
    for run in build.runs:
        full = run.measured or run.read
        runs.append(run_means.run_mean(full, metric, run.round, run.date) if full else run)
    return structs.replace(build.with_runs(runs), variant=None)
