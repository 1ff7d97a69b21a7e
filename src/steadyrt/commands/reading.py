"""What the commands that read files share. One bad file never loses the others."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from steadyrt.analysis.explain.file_run import from_bench
from steadyrt.errors import InputError
from steadyrt.formats.builds.layer_info import layers_in
from steadyrt.formats.detect import Empty, read_file
from steadyrt.formats.files import path_text
from steadyrt.formats.record_file import is_record, parse_record
from steadyrt.formats.sources import Listed
from steadyrt.formats.tables.latencies import Hints
from steadyrt.formats.text_file import DEFAULT_MAX_MIB, NotOurs, TextFile, read_text
from steadyrt.records.bench import Bench
from steadyrt.records.explanation import Explanation
from steadyrt.records.finding import Finding, about

_NAMED = 5


@dataclass
class Contents:
    found: Explanation = field(default_factory=Explanation)
    """Not yet analysed."""
    explained: Explanation = field(default_factory=Explanation)
    """From records of `explain`."""
    empty_files: list[Finding] = field(default_factory=list)


def to_max_mib(value: float | None) -> float:
    if value is not None and not (isinstance(value, int | float) and value > 0):
        raise InputError(f"--max-mib cannot be {value!r}. Give a size above 0.")
    return value or DEFAULT_MAX_MIB


def read_files(files: Sequence[Listed], hints: Hints, max_mib: float) -> Contents:
    contents, foreign = Contents(), []
    for path, named in files:
        name = path_text(path)
        try:
            _read(read_text(path, max_mib), hints, contents)
        except Empty as error:
            contents.empty_files.append(_unreadable(name, error))
        except InputError as error:
            if isinstance(error, NotOurs) and not named:
                foreign.append(name)
            else:
                contents.found.findings.append(_unreadable(name, error))
    if foreign:
        more = f" and {len(foreign) - _NAMED:,} more" if len(foreign) > _NAMED else ""
        message = f"Files of other kinds were passed over: {', '.join(foreign[:_NAMED])}{more}."
        contents.found.findings.append(Finding("files-skipped", "info", message, ""))
    return contents


def _read(file: TextFile, hints: Hints, contents: Contents) -> None:
    if not is_record(file):
        contents.found.include(read_file(file, hints))
    elif isinstance(record := parse_record(file), Bench):
        contents.found.include(_from_bench(file.name, record))
    elif isinstance(record, Explanation):
        contents.explained.include(record)
    else:
        raise NotOurs(f"{file.name} is a record of steadyrt diff, which holds no runs.")


def _unreadable(name: str, error: InputError) -> Finding:
    return Finding("unreadable-file", "warning", str(error), "", name)


def _from_bench(source: str, record: Bench) -> Explanation:
    found = Explanation(runs=from_bench(source, record), findings=about(source, record.findings))
    if (build := record.build).layer_info:
        layers = layers_in(build.layer_info, source)
        layers.version, layers.device = (
            build.library_version,
            build.device.name if build.device else None,
        )
        layers.engine_bytes, layers.identity = build.engine_bytes, build.engine_sha256
        found.builds.append(layers)
    return found


def nothing_read(findings: Sequence[Finding], otherwise: str) -> InputError:
    reasons = [_reason(finding) for finding in findings[:_NAMED]]
    error = InputError(" ".join(reasons) or otherwise)
    error.findings = findings
    return error


def _reason(finding: Finding) -> str:
    named = not finding.source or finding.source in finding.message or finding.source == "-"
    return f"{'' if named else f'{finding.source}: '}{finding.message} {finding.remedy}"
