"""Reads the times that a user's program reports, in any form that `explain` reads."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from steadyrt.backends.program.process import Printed
from steadyrt.errors import InputError, RunError
from steadyrt.formats.detect import EmptyFileError, read_file
from steadyrt.formats.tables.latencies import Hints
from steadyrt.formats.text_file import TextFile, UnknownFormatError, read_text
from steadyrt.records.file_run import FileRun
from steadyrt.records.finding import Finding, first_names

# A clock's step may be up to this share of the mean time without a warning.
_FINE_STEP = 0.1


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
        if failed := next((run for run in found.runs if run.has_failed), None):
            cause = f" Its first error is `{failed.error}`." if failed.error else ""
            raise RunError(
                f"The program's log says that it failed, though it exited with 0.{cause}"
            )
        if len(runs := list(filter(_has_times, found.runs))) > 1:
            raise InputError(
                f"The program reports several series of times: "
                f"{first_names([run.source for run in runs])}. One start is one run, so report "
                "only one series, or choose it with --pattern."
            )
        if runs:
            in_one = (
                replace(f, message=f"In one start or more: {f.message}") for f in found.findings
            )
            return runs[0], path, [*in_one, *_coarse_clock(runs[0])]
    if unclear := [reason for reason in reasons if not isinstance(reason, UnknownFormatError)]:
        raise InputError(f"The program's times cannot be read: {unclear[0]} {printed.ending()}")
    reason = f": {reasons[0]}" if reasons else "."
    raise RunError(
        f"The program reported no times{reason} Write them to the file that STEADYRT_TIMES "
        f"names, or print them. {printed.ending()}"
    )


def _has_times(run: FileRun) -> bool:
    return run.samples is not None or bool(run.latency_ms and run.latency_ms.mean)


def _coarse_clock(run: FileRun) -> Iterator[Finding]:
    """Warn if all times are whole multiples of a large step, such as whole milliseconds."""
    if not run.samples or not np.ptp(times := run.samples.latency_ms):
        return
    for step_ms in (1e3, 1e2, 10, 1, 0.1, 0.01, 1e-3):
        steps = times / step_ms
        is_coarse = step_ms > _FINE_STEP * times.mean()
        if is_coarse and np.allclose(steps, steps.round(), rtol=0, atol=1e-6):
            message = f"The program's times come in steps of {step_ms:g} ms, and their mean is "
            message += (
                f"{times.mean():.3g} ms. Each may be wrong by a step, which no interval shows."
            )
            yield Finding(
                "coarse-clock", "warning", message, "Print more digits, from a finer clock."
            )
            return
