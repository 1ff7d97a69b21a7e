"""`steadyrt warmup --from`: runs and clocks from a user's files."""

from pathlib import Path

import numpy as np

from steadyrt.analysis.files.clock_logs import BUSY_PERCENT
from steadyrt.analysis.files.reading import (
    FEW_ROWS,
    PASSED_ON,
    TRY_EXPLAIN,
    left_out,
    nothing_read,
    read_files,
)
from steadyrt.analysis.gpu_state import gpu_state
from steadyrt.analysis.sampling.like_runs import refuse_configurations, strays
from steadyrt.analysis.sampling.run_means import is_timed, shared_metric
from steadyrt.commands.warmup import findings as warmup_rules
from steadyrt.commands.warmup.analysis import analyse_runs
from steadyrt.commands.warmup.series import in_natural_order, in_time_order, refuse_unlike
from steadyrt.errors import InputError
from steadyrt.formats.files import path_text
from steadyrt.formats.sources import list_files
from steadyrt.formats.trtexec.log_findings import merge_repeats
from steadyrt.interface.config import ReadingOptions
from steadyrt.interface.context import Context
from steadyrt.records.clock_log import ClockLog
from steadyrt.records.file_run import FileRun
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.warmup import Warmup

_OF_LOGS = {"no-telemetry", "gpu-never-busy", "gpu-load-unknown", "run-failed"}


def warmup_from_files(paths: list[Path], reading: ReadingOptions, context: Context) -> Warmup:
    if not paths:
        raise InputError("--from needs the files or folders to read.")
    files = list_files(in_natural_order(paths))
    listed = [file.path for file in files]
    context.check_destinations(listed)
    contents = read_files(files, reading.hints(listed), reading.max_mib)
    contents.analyse()
    found = contents.found
    runs = [run for run in found.runs if is_timed(run) and run.status != "failed"]
    findings = [f for f in found.findings if f.id in PASSED_ON | _OF_LOGS] + contents.empty_files
    findings = merge_repeats(findings)
    if not (runs or found.telemetry):
        raise nothing_read(findings, f"These files hold no timed run and no clocks. {TRY_EXPLAIN}")
    refuse_configurations(runs)
    if others := strays(runs):
        findings.append(left_out(others, FEW_ROWS))
        runs = [run for run in runs if not any(run is other for other in others)]
    refuse_unlike(runs)

    if paired := _pair_by_order(runs, found.telemetry):
        findings.append(paired)
    else:
        findings += [finding for finding in found.findings if finding.id == "not-lined-up"]
    source = path_text(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
    metric = shared_metric(runs)
    for run in runs:
        if metric == "latency" and not (run.latency_ms and run.latency_ms.mean):
            raise InputError(f"{run.source} gives no mean latency, which warmup needs.")
    ordered, logs = in_time_order(runs), found.telemetry
    if any(run is not given for run, given in zip(ordered, runs, strict=True)):
        message = "The runs are taken in the order of their timestamps, not that of their files."
        findings.append(Finding("runs-out-of-order", "info", message, ""))
        logs = _in_the_order_of(ordered, logs)
    record = analyse_runs(source, ordered, logs, metric)
    record.findings = by_severity([*findings, *warmup_rules.apply(record)])
    return record


def _pair_by_order(runs: list[FileRun], logs: list[ClockLog]) -> Finding | None:
    """Where no timestamp decides it, a log for each run can mean only one thing."""
    dated = all(log.started for log in logs) and all(run.inference_ended for run in runs)
    one_gpu_each = all(log.gpu is None for log in logs)
    if len(runs) != len(logs) or dated or not one_gpu_each or any(run.gpu for run in runs):
        return None
    for run, log in zip(runs, logs, strict=True):
        if readings := log.readings:
            load = readings.busy_percent
            busy = np.ones(log.samples, bool) if load is None else load >= BUSY_PERCENT
            run.gpu = gpu_state(readings, busy)
            log.lined_up_with.append(run.source)
    message = "No timestamps tie the clock logs to the runs, so they were paired in their order."
    return Finding("paired-by-order", "info", message, "")


def _in_the_order_of(runs: list[FileRun], logs: list[ClockLog]) -> list[ClockLog]:
    places = {run.source: place for place, run in enumerate(runs)}

    def first_run(log: ClockLog) -> int:
        return min(
            (places[name] for name in log.lined_up_with if name in places), default=len(runs)
        )

    return sorted(logs, key=first_run)
