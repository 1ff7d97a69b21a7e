"""Reads and analyses a list of files. A bad file gives a finding, and the others are still read."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import structs

from steadyrt.analysis.files.clock_logs import analyse_clock_logs
from steadyrt.analysis.files.file_run import analyse_file_run, from_measured, setup_of
from steadyrt.analysis.files.findings import file_run_findings, not_comparable, profile_empty
from steadyrt.analysis.files.joining import join_files, wrote
from steadyrt.analysis.profile_findings import opaque_layers
from steadyrt.errors import InputError
from steadyrt.formats.builds.identities import is_output_export, kernel_list, outputs_digest
from steadyrt.formats.builds.layer_info import recorded_layers
from steadyrt.formats.damage import DAMAGE_FINDINGS
from steadyrt.formats.detect import EmptyFileError, read_file
from steadyrt.formats.files import path_text
from steadyrt.formats.record_file import is_record, parse_record
from steadyrt.formats.sources import ListedFile
from steadyrt.formats.tables.latencies import Hints, lacks_unit
from steadyrt.formats.text_file import TextFile, UnknownFormatError, read_text
from steadyrt.formats.trtexec.log_findings import LOG_FINDINGS
from steadyrt.records.bench import Bench
from steadyrt.records.explanation import Explanation
from steadyrt.records.file_run import FileRun
from steadyrt.records.finding import Finding, about, by_severity, first_names
from steadyrt.records.locking import Rebuild
from steadyrt.records.profiling import Profiling
from steadyrt.records.variance import Variance
from steadyrt.records.warmup import Warmup

# The findings that change what was counted or built. Only `explain` shows the others.
READING_FINDINGS = {*DAMAGE_FINDINGS, "not-comparable", *LOG_FINDINGS}
TRY_EXPLAIN = "steadyrt explain shows what is there instead."
_MAX_REASONS = 5
# A table is not a run if it has at most this many rows, and another has this many times as many.
_FEW_ROWS = 10


@dataclass
class FileContents:
    found: Explanation = field(default_factory=Explanation)
    """Not yet analysed."""
    explained: Explanation = field(default_factory=Explanation)
    """From records of `explain`."""
    empty_files: list[Finding] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """A folder's files of other kinds."""
    records: list[tuple[str, Bench | Variance]] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    """Digests of trtexec's outputs. These and `records` are kept only for statistics."""
    profiled: list[Bench | Profiling] = field(default_factory=list)
    """The records that the profiles came from."""

    def analyse(self, empty_files: Sequence[Finding] = (), warmup_ms: float | None = None) -> None:
        """Analyse `found` in place, and then add what was already explained."""
        found = self.found
        join_files(found)
        runs, found.runs = found.runs, []
        for run in runs:
            try:
                if "record" not in run.formats:
                    analyse_file_run(run, warmup_ms)
                found.findings += about(run.source, file_run_findings(run))
                found.runs.append(run)
            except MemoryError as error:
                found.findings.append(_unreadable(run.source, error))
        found.findings += analyse_clock_logs(found.telemetry, found.runs)
        profiles = [p for p in found.profiles if p.kind == "layer" and not p.tool]
        found.findings += [profile_empty(p.source, found.runs) for p in profiles if not p.layers]
        for profile in profiles:
            found.findings += about(profile.source, [opaque_layers([profile])])
        for empty in empty_files:
            source = empty.source or ""
            named = "prof" in source.lower().rpartition("/")[2]
            exported = any(wrote(run, "exportProfile", source) for run in found.runs)
            found.findings.append(profile_empty(source, found.runs) if named or exported else empty)
        found.findings = by_severity([not_comparable(found.runs), *found.findings])
        found.include(self.explained)


def hints_for_files(hints: Hints, files: Sequence[Path], max_mib: float) -> Hints:
    """Make `--unit` only a default if one of several files states no unit. Else it overrides."""
    if not hints.unit or len(files) < 2:
        return hints
    for path in files:
        with suppress(InputError, MemoryError):
            # A pipe can be read only once.
            if not path.is_file() or lacks_unit(read_text(path, max_mib), hints):
                return hints._replace(unit_is_default=True)
    return hints


def read_files(
    files: Sequence[ListedFile], hints: Hints, max_mib: float, *, for_statistics: bool = False
) -> FileContents:
    contents = FileContents()
    for path, named in files:
        name = path_text(path)
        try:
            _read(read_text(path, max_mib), hints, contents, for_statistics)
        except EmptyFileError as error:
            contents.empty_files.append(_unreadable(name, error))
        except (InputError, MemoryError) as error:
            if isinstance(error, UnknownFormatError) and not named:
                contents.skipped.append(name)
            else:
                contents.found.findings.append(_unreadable(name, error))
    if contents.skipped:
        message = f"Files of other kinds were skipped: {first_names(contents.skipped)}."
        contents.found.findings.append(Finding("files-skipped", "info", message, ""))
    return contents


def _read(file: TextFile, hints: Hints, contents: FileContents, for_statistics: bool) -> None:
    record = parse_record(file) if is_record(file) else None
    if isinstance(record, Bench | Profiling) and record.profiles:
        contents.profiled.append(record)
    if for_statistics and isinstance(record, Bench | Variance):
        if not (record.runs if isinstance(record, Bench) else record.builds):
            raise InputError(f"{file.name} contains no runs.")
        contents.records.append((file.name, record))
    elif isinstance(record, Bench):
        contents.found.include(_from_bench(file.name, record))
    elif isinstance(record, Explanation):
        contents.explained.include(record)
    elif isinstance(record, Warmup) and not for_statistics:
        contents.explained.include(Explanation(runs=record.runs, telemetry=record.telemetry))
    elif isinstance(record, Profiling) and not for_statistics:
        contents.explained.include(Explanation(profiles=record.profiles))
    elif isinstance(record, Rebuild) and not for_statistics:
        if not (layers := recorded_layers(record.build, file.name)):
            raise UnknownFormatError(f"{file.name} is a record of a build that lists no layers.")
        contents.explained.include(Explanation(builds=[layers]))
    elif record:
        kind = f"a record of steadyrt {record.__struct_config__.tag}"
        raise UnknownFormatError(f"{file.name} is {kind}, which this command cannot use.")
    elif is_output_export(file):
        if not for_statistics:
            raise UnknownFormatError(f"{file.name} contains a model's outputs, and no times.")
        contents.outputs.append(outputs_digest(file))
    elif kernels := kernel_list(file):
        contents.found.builds.append(kernels)
    else:
        found = read_file(file, hints)
        for run in found.runs:
            if run.is_summary:
                run.files = [file.name]
        contents.found.include(found)


def _unreadable(name: str, error: InputError | MemoryError) -> Finding:
    message = str(error)
    if isinstance(error, MemoryError):
        message = f"There is not enough memory to read {name}. Split it, or free some memory."
    return Finding("unreadable-file", "warning", message, "", name)


def _from_bench(source: str, record: Bench) -> Explanation:
    setup = setup_of(record.model, record.build)
    runs = [from_measured(f"{source} ({run.source})", run, setup) for run in record.runs]
    layers = recorded_layers(record.build, source)
    return Explanation(
        runs=[structs.replace(run, date=record.date) for run in runs],
        profiles=record.profiles,
        builds=[layers] if layers else [],
        findings=about(source, record.findings),
    )


def left_out(runs: Sequence[FileRun], why: str, detail: str = "") -> Finding:
    message = f"Runs that {why} are not counted: {first_names([r.source for r in runs])}.{detail}"
    return Finding("runs-left-out", "warning", message, "")


def without_tiny_tables(runs: list[FileRun], findings: list[Finding]) -> list[FileRun]:
    """Drop files such as app.pid, which read as a table of one time, and add a finding for them."""
    most = max((run.rows or run.queries or 0 for run in runs), default=0)
    limit = min(most / _FEW_ROWS, _FEW_ROWS)
    if tiny := [run for run in runs if run.formats == ["table"] and (run.rows or 0) <= limit]:
        findings.append(left_out(tiny, "have far fewer rows than the others"))
    return [run for run in runs if not any(run is table for table in tiny)]


def nothing_read(findings: Sequence[Finding], otherwise: str) -> InputError:
    """Return the error for files that gave nothing to use, with their findings as reasons."""
    # A log's errors are worth showing, but are not why nothing was read.
    findings = sorted(findings, key=lambda finding: finding.id in LOG_FINDINGS)
    if findings and findings[0].id in LOG_FINDINGS:
        findings.insert(0, Finding("bad-input", "error", otherwise, ""))
    # If many files have the same problem, name only the first.
    firsts = {f.message.replace(f.source or "", ""): f for f in reversed(findings)}.values()
    reasons = [_reason(finding) for finding in findings if finding in firsts][:_MAX_REASONS]
    error = InputError(" ".join(reasons) or otherwise)
    error.findings = findings
    return error


def _reason(finding: Finding) -> str:
    named = not finding.source or finding.source in finding.message or finding.source == "-"
    return f"{'' if named else f'{finding.source}: '}{finding.message} {finding.remedy}".strip()
