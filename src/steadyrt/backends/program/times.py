"""Reads the times that a user's program reports, in any form that `explain` reads."""

from pathlib import Path

from steadyrt.backends.program.process import Printed
from steadyrt.errors import InputError, RunError
from steadyrt.formats.detect import EmptyFileError, read_file
from steadyrt.formats.tables.latencies import Hints
from steadyrt.formats.text_file import TextFile, UnknownFormatError, read_text
from steadyrt.records.file_run import FileRun
from steadyrt.records.finding import Finding, first_names


def read_reported_times(
    file: Path, printed: Printed, hints: Hints, max_mib: float
) -> tuple[FileRun, Path, list[Finding]]:
    """Return the one run in the times file, or else in stdout or stderr, and the path read."""
    places = {"its stdout": printed.stdout, "its stderr": printed.stderr}
    if file.exists() and file.stat().st_size:
        places = {"STEADYRT_TIMES": file}
    reasons = []
    for name, path in places.items():
        try:
            found = read_file(TextFile(name, read_text(path, max_mib).text), hints)
        except EmptyFileError:
            continue
        except InputError as error:
            reasons.append(type(error)(str(error).replace(str(path), name)))
            continue
        if len(runs := list(filter(_has_times, found.runs))) > 1:
            raise InputError(
                f"The program reports several series of times: "
                f"{first_names([run.source for run in runs])}. One start is one run, so report "
                "only one series, or choose it with --pattern."
            )
        if runs:
            return runs[0], path, found.findings
    if unclear := [reason for reason in reasons if not isinstance(reason, UnknownFormatError)]:
        raise InputError(f"The program's times cannot be read. {unclear[0]} {printed.ending()}")
    reason = f" {reasons[0]}" if reasons else ""
    raise RunError(
        f"The program reported no times.{reason} Write them to the file that STEADYRT_TIMES "
        f"names, or print them. {printed.ending()}"
    )


def _has_times(run: FileRun) -> bool:
    return run.samples is not None or bool(run.latency_ms and run.latency_ms.mean)
