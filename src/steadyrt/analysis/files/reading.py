"""What the commands that read files share. One bad file never loses the others."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from steadyrt.analysis.files.assemble import explain_contents, out_of_memory
from steadyrt.analysis.files.file_run import from_bench
from steadyrt.errors import InputError
from steadyrt.formats.builds.identities import holds_outputs, kernel_list, outputs_digest
from steadyrt.formats.builds.layer_info import recorded_layers
from steadyrt.formats.detect import Empty, read_file
from steadyrt.formats.files import path_text
from steadyrt.formats.record_file import is_record, parse_record
from steadyrt.formats.sources import Listed
from steadyrt.formats.tables.latencies import Hints, lacks_unit
from steadyrt.formats.text_file import TextFile, UnknownFormatError, read_text
from steadyrt.formats.trtexec.log_findings import LOG_FINDINGS
from steadyrt.records.bench import Bench
from steadyrt.records.explanation import Explanation
from steadyrt.records.file_run import FileRun
from steadyrt.records.finding import Finding, about, first_names
from steadyrt.records.locking import Rebuild
from steadyrt.records.profiling import Profiling
from steadyrt.records.variance import Variance
from steadyrt.records.warmup import Warmup

# What each run says of itself is for `explain`; these change what was counted, or what was built.
PASSED_ON = {
    "unreadable-file",
    "truncated",
    "rows-skipped",
    "not-comparable",
    *LOG_FINDINGS,
}
FEW_ROWS = "have far fewer rows than the others"
TRY_EXPLAIN = "steadyrt explain shows what is there instead."
_NAMED, _NAMED_RUNS = 5, 3


@dataclass
class Contents:
    found: Explanation = field(default_factory=Explanation)
    """Not yet analysed."""
    explained: Explanation = field(default_factory=Explanation)
    """From records of `explain`."""
    empty_files: list[Finding] = field(default_factory=list)
    foreign: list[str] = field(default_factory=list)
    """A folder's files of other kinds."""
    records: list[tuple[str, Bench | Variance]] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    """Digests of trtexec's outputs. These and `records` are kept only for statistics."""
    profiled: list[Bench | Profiling] = field(default_factory=list)
    """The records that the profiles came from."""

    def analyse(self, empty_files: Sequence[Finding] = (), warmup_ms: float | None = None) -> None:
        """Completes `found`, and then adds what was explained already."""
        explain_contents(self.found, empty_files, warmup_ms)
        self.found.include(self.explained)


def for_files(hints: Hints, files: Sequence[Path], max_mib: float) -> Hints:
    """`--unit` overrides what files state, unless one of them states none and so needs it."""
    if not hints.unit or len(files) < 2:
        return hints
    for path in files:
        with suppress(InputError, MemoryError):
            # A pipe can be read only once.
            if not path.is_file() or lacks_unit(read_text(path, max_mib), hints):
                return hints._replace(unit_is_default=True)
    return hints


def read_files(
    files: Sequence[Listed], hints: Hints, max_mib: float, *, for_statistics: bool = False
) -> Contents:
    contents = Contents()
    foreign = contents.foreign
    for path, named in files:
        name = path_text(path)
        try:
            _read(read_text(path, max_mib), hints, contents, for_statistics)
        except MemoryError:
            contents.found.findings.append(out_of_memory(name))
        except Empty as error:
            contents.empty_files.append(_unreadable(name, error))
        except InputError as error:
            if isinstance(error, UnknownFormatError) and not named:
                foreign.append(name)
            else:
                contents.found.findings.append(_unreadable(name, error))
    if foreign:
        message = f"Files of other kinds were passed over: {first_names(foreign)}."
        contents.found.findings.append(Finding("files-skipped", "info", message, ""))
    return contents


def _read(file: TextFile, hints: Hints, contents: Contents, for_statistics: bool) -> None:
    record = parse_record(file) if is_record(file) else None
    if isinstance(record, Bench | Profiling) and record.profiles:
        contents.profiled.append(record)
    if for_statistics and isinstance(record, Bench | Variance):
        if not (record.runs if isinstance(record, Bench) else record.builds):
            raise InputError(f"{file.name} holds no runs.")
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
        kind = record.__struct_config__.tag
        raise UnknownFormatError(
            f"{file.name} is a record of steadyrt {kind}, which this cannot use."
        )
    elif holds_outputs(file):
        if not for_statistics:
            raise UnknownFormatError(f"{file.name} holds a model's outputs, and no times.")
        contents.outputs.append(outputs_digest(file))
    elif kernels := kernel_list(file):
        contents.found.builds.append(kernels)
    else:
        found = read_file(file, hints)
        for run in found.runs:
            if run.is_summary:
                run.files = [file.name]
        contents.found.include(found)


def _unreadable(name: str, error: InputError) -> Finding:
    return Finding("unreadable-file", "warning", str(error), "", name)


def _from_bench(source: str, record: Bench) -> Explanation:
    found = Explanation(runs=from_bench(source, record), findings=about(source, record.findings))
    found.profiles += record.profiles
    if layers := recorded_layers(record.build, source):
        found.builds.append(layers)
    return found


def left_out(runs: Sequence[FileRun], why: str, detail: str = "") -> Finding:
    more = f" and {len(runs) - _NAMED_RUNS} more" if len(runs) > _NAMED_RUNS else ""
    listed = ", ".join(run.source for run in runs[:_NAMED_RUNS]) + more
    message = f"Runs that {why} are not counted: {listed}.{detail}"
    return Finding("runs-left-out", "warning", message, "")


def nothing_read(findings: Sequence[Finding], otherwise: str) -> InputError:
    # A log's errors are worth showing, but are not why nothing was read.
    findings = sorted(findings, key=lambda finding: finding.id in LOG_FINDINGS)
    if findings and findings[0].id in LOG_FINDINGS:
        findings.insert(0, Finding("bad-input", "error", otherwise, ""))
    # What is wrong with many files in the same way is said of the first.
    firsts = {f.message.replace(f.source or "", ""): f for f in reversed(findings)}.values()
    reasons = [_reason(finding) for finding in findings if finding in firsts][:_NAMED]
    error = InputError(" ".join(reasons) or otherwise)
    error.findings = findings
    return error


def _reason(finding: Finding) -> str:
    named = not finding.source or finding.source in finding.message or finding.source == "-"
    return f"{'' if named else f'{finding.source}: '}{finding.message} {finding.remedy}".strip()
