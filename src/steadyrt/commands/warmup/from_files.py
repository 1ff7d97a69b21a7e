"""Reads runs and clock logs from a user's files, as one series in the order of its runs."""

import re
from collections.abc import Sequence
from pathlib import Path

from steadyrt.analysis.files import reading
from steadyrt.analysis.files.clock_logs import while_busy
from steadyrt.analysis.files.reading import READING_FINDINGS, TRY_EXPLAIN
from steadyrt.analysis.grouping import group_by
from steadyrt.analysis.run import gpu_state
from steadyrt.analysis.sampling import conditions
from steadyrt.analysis.sampling.run_means import is_timed, shared_metric
from steadyrt.commands.warmup.analysis import analyse_runs
from steadyrt.commands.warmup.findings import warmup_findings
from steadyrt.errors import InputError
from steadyrt.formats.files import natural_order, path_text
from steadyrt.formats.sources import list_files
from steadyrt.formats.trtexec.log_findings import merge_repeats
from steadyrt.interface.context import Context
from steadyrt.interface.option_groups import ReadingOptions
from steadyrt.records.file_run import ClockLog, FileRun
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.warmup import Warmup

_SHOWN = {*READING_FINDINGS, "no-telemetry", "gpu-never-busy", "gpu-load-unknown", "run-failed"}


def warmup_from_files(paths: list[Path], options: ReadingOptions, context: Context) -> Warmup:
    if not paths:
        raise InputError("--from needs the files or folders to read.")
    files = list_files(_in_natural_order(paths))
    listed = [file.path for file in files]
    context.check_destinations(listed)
    contents = reading.read_files(files, options.hints(listed), options.max_mib)
    contents.analyse()
    found = contents.found
    runs = [run for run in found.runs if is_timed(run) and run.status != "failed"]
    findings = merge_repeats([f for f in found.findings if f.id in _SHOWN] + contents.empty_files)
    if not (runs or found.telemetry):
        message = f"These files have no timed run and no clocks. {TRY_EXPLAIN}"
        raise reading.nothing_read(findings, message)
    conditions.refuse_configurations(runs)
    runs = reading.without_tiny_tables(runs, findings)
    _refuse_different_runs(runs)

    if paired := _pair_by_order(runs, found.telemetry):
        findings.append(paired)
    else:
        findings += [finding for finding in found.findings if finding.id == "not-lined-up"]
    source = path_text(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
    metric = shared_metric(runs)
    for run in runs:
        if metric == "latency" and not (run.latency_ms and run.latency_ms.mean):
            raise InputError(f"{run.source} gives no mean latency, which warmup needs.")
    ordered, logs = _in_time_order(runs), found.telemetry
    if any(run is not given for run, given in zip(ordered, runs, strict=True)):
        message = "The runs are taken in the order of their timestamps, not that of their files."
        findings.append(Finding("runs-out-of-order", "info", message, ""))
        logs = sorted(logs, key=lambda log: _first_run_of(log, ordered))
    record = analyse_runs(source, ordered, logs, metric)
    record.findings = by_severity([*findings, *warmup_findings(record)])
    return record


def _pair_by_order(runs: list[FileRun], logs: list[ClockLog]) -> Finding | None:
    """Pair clock logs with runs in their order, if they are equally many and lack timestamps."""
    dated = all(log.started for log in logs) and all(run.inference_ended for run in runs)
    one_gpu_each = all(log.gpu is None for log in logs)
    if len(runs) != len(logs) or dated or not one_gpu_each or any(run.gpu for run in runs):
        return None
    for run, log in zip(runs, logs, strict=True):
        if log.readings:
            run.gpu = gpu_state(log.readings, while_busy(log.readings))
            log.lined_up_with.append(run.source)
    message = "No timestamps match the clock logs with the runs, so they were paired in order."
    return Finding("paired-by-order", "info", message, "")


def _first_run_of(log: ClockLog, runs: list[FileRun]) -> int:
    return next((i for i, run in enumerate(runs) if run.source in log.lined_up_with), len(runs))


def _in_natural_order(paths: Sequence[Path]) -> list[Path]:
    """Sort a shell's order of run1, run10, run2 by number. Keep any other order."""
    ordered = list(paths)
    patterns = [re.sub(r"\d+", "0", str(path)) for path in paths]
    for indices in group_by(range(len(paths)), patterns.__getitem__).values():
        given = [paths[index] for index in indices]
        # In every locale, a shell sorts the numbers that have equal length.
        by_length = group_by(given, lambda path: re.sub(r"\d", "0", str(path)))
        if all(group == sorted(group, key=natural_order) for group in by_length.values()):
            for index, path in zip(indices, sorted(given, key=natural_order), strict=True):
                ordered[index] = path
    return ordered


def _refuse_different_runs(runs: Sequence[FileRun]) -> None:
    """Refuse runs of different engines or flags, whose difference would look like a warm-up."""
    named = [(run.source, conditions.workload(run)) for run in runs]
    # Runs that each built the model again are a series, whatever they saved.
    any_loaded = any("loadEngine" in run.setup.flags for run in runs)
    for (_, known), run, file in zip(named, runs, conditions.engine_files(runs), strict=True):
        if any_loaded and (file or "onnx" in run.setup.flags):
            known["engine"] = file or "one that it built"
        if "record" in run.formats and run.setup.model:
            known["model"] = Path(run.setup.model).name
    if listed := conditions.differences(named):
        raise InputError(
            f"These runs are not one series. They differ in {listed}. Give --from only the runs "
            "of one engine, made with the same flags."
        )


def _in_time_order(runs: Sequence[FileRun]) -> list[FileRun]:
    """Return the runs in the order of their logs' timestamps, where they have them."""
    ends = [run.inference_ended for run in runs if run.inference_ended]
    if ends == sorted(ends):
        return list(runs)
    if undated := next((run for run in runs if not run.inference_ended), None):
        raise InputError(
            "By their timestamps, the runs were not made in the order of their files, and "
            f"{undated.source} has no timestamp. Name the files in the order of the runs."
        )
    return sorted(runs, key=lambda run: run.inference_ended or ends[0])
