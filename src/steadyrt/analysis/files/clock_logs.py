"""Summarises clock logs, and matches them with runs by their timestamps."""

from datetime import datetime, timedelta

import numpy as np

from steadyrt.analysis.machine_findings import clock_findings
from steadyrt.analysis.run import gpu_state
from steadyrt.records.columns import Mask, Telemetry
from steadyrt.records.file_run import ClockLog, FileRun
from steadyrt.records.finding import Finding, about

BUSY_PERCENT = 20
# Time zones differ by at least this, so a shorter log cannot match a run in a wrong time zone.
_ZONE_STEP_MS = 15 * 60e3
_SECOND = timedelta(seconds=1)
_WITHOUT_LOAD = (
    "The tegrastats of JetPack 7.0 prints no load. Record only while the queries run, or pass the "
    "run's own log too, so that their times can be lined up."
)
_HOW_TO_RECORD = {
    "tegrastats": "Run tegrastats as root, which adds the clocks: sudo tegrastats --interval 100",
    "nvidia-smi": "Add timestamp, clocks.sm and utilization.gpu to --query-gpu.",
    "dmon": "Record with: nvidia-smi dmon -s pucv -o DT",
    "jtop": "jtop does not log it. Record with: sudo tegrastats --interval 100",
    "table": "Add columns whose names state the unit, such as gpu_clock_mhz and gpu_util_pct.",
}


def analyse_clock_logs(logs: list[ClockLog], runs: list[FileRun]) -> list[Finding]:
    for log in logs:
        _summarise(log)
    findings = []
    for run in runs:
        if (match := _match(run, logs)) and run.gpu:
            findings += about(run.source, clock_findings([run.gpu], match.format == "tegrastats"))
    for log in logs:
        own = [_missing_data(log), _not_matched(log, runs)]
        if log.busy and not log.lined_up_with:
            own += clock_findings([log.busy], log.format == "tegrastats")
        findings += about(log.source, own)
    return findings


def while_busy(readings: Telemetry) -> Mask:
    """Return the readings at which the GPU was busy, or all if its load is not known."""
    load = readings.busy_percent
    return np.ones(len(readings.time_ms), bool) if load is None else load >= BUSY_PERCENT


def _summarise(log: ClockLog) -> None:
    readings = log.readings
    assert readings is not None
    if readings.gpu_mhz is not None and (state := gpu_state(readings, readings.gpu_mhz >= 0)):
        log.gpu_mhz = state.gpu_mhz
        log.samples_with_gpu_mhz = int(np.isfinite(readings.gpu_mhz).sum())
    if readings.busy_percent is not None:
        busy = while_busy(readings)
        log.busy_samples, log.busy = int(busy.sum()), gpu_state(readings, busy)


def _window(run: FileRun) -> tuple[datetime, datetime] | None:
    """Return the period that is certainly within the timed queries. Timestamps are in seconds."""
    started, ended = run.inference_started, run.inference_ended
    if not ended or not 1900 < ended.year < 9000:
        return None
    if run.total_host_walltime_s:
        return ended + _SECOND - timedelta(seconds=min(run.total_host_walltime_s, 1e8)), ended
    return (min(started, ended) + _SECOND, ended) if started else None


def _during(log: ClockLog, run: FileRun) -> Mask | None:
    window = _window(run)
    if not (window and log.started and log.readings):
        return None
    times = log.readings.time_ms
    if log.time_is_utc and np.nanmax(times) > _ZONE_STEP_MS:
        return None
    start_ms, end_ms = ((edge - log.started).total_seconds() * 1e3 for edge in window)
    during = (times >= start_ms) & (times + log.time_step_ms <= end_ms)
    return during if during.any() else None


def _match(run: FileRun, logs: list[ClockLog]) -> ClockLog | None:
    """Set the run's GPU state from the log of the one GPU that was busy, and return that log."""
    busy = []
    for log in logs:
        if log.readings and (during := _during(log, run)) is not None:
            load = log.readings.busy_percent
            if load is None or (load[during] > 0).any():
                busy.append((log, during))
    if not busy or len({log.gpu for log, _ in busy} - {None}) > 1:
        return None
    log, during = max(busy, key=lambda pair: (bool(pair[0].gpu_mhz), int(pair[1].sum())))
    assert log.readings
    run.gpu = gpu_state(log.readings, during)
    for other, _ in busy:
        other.lined_up_with.append(run.source)
    return log


def _missing_data(log: ClockLog) -> Finding | None:
    """Report a log that has no clock, or none from a time when the GPU was busy."""
    if not log.gpu_mhz:
        message = "It contains no clock of the GPU, so it cannot show whether the clock changed."
        return Finding("no-telemetry", "warning", message, _HOW_TO_RECORD[log.format])
    if log.busy or log.lined_up_with:
        return None
    if log.busy_samples is None:
        message = "It does not say when the GPU was busy, so it may include idle clocks."
        remedy = _WITHOUT_LOAD if log.format == "tegrastats" else _HOW_TO_RECORD[log.format]
        return Finding("gpu-load-unknown", "info", message, remedy)
    message = f"The GPU's load never reaches {BUSY_PERCENT}%, so these are idle clocks."
    return Finding("gpu-never-busy", "warning", message, "Record while the queries run.")


def _not_matched(log: ClockLog, runs: list[FileRun]) -> Finding | None:
    measured = [run for run in runs if "record" not in run.formats and run.status != "failed"]
    if log.lined_up_with or not measured:
        return None
    windows = list(filter(None, map(_window, measured)))
    remedy = "Its clocks may be from other work."
    if not log.started:
        why = "it has no date and time"
    elif not windows:
        why = "only a trtexec log with timestamps says when a run happened"
    elif any(_during(log, run) is not None for run in measured):
        why = "this GPU was idle during the runs, or was not the only busy one"
    elif log.time_is_utc:
        why = "it counts in UTC, and trtexec does not state its time zone"
    else:
        start, end = min(windows, key=lambda window: abs(window[1] - (log.started or window[1])))
        why = f"none of its readings, which start at {log.started:%Y-%m-%d %H:%M:%S}, falls "
        why += f"between {start:%Y-%m-%d %H:%M:%S} and {end:%H:%M:%S}"
        remedy += " A container's time zone can differ from its host's."
    return Finding("not-lined-up", "info", f"It cannot be matched with a run: {why}.", remedy)
