"""Findings on why the time of a query changes, and what to do about it."""

from collections.abc import Iterator

from steadyrt.analysis import machine_findings
from steadyrt.analysis.grouping import group_by
from steadyrt.analysis.run_findings import guessed_inputs, unsteady_runs
from steadyrt.commands.warmup.analysis import unrecorded_ms
from steadyrt.records.finding import Finding
from steadyrt.records.machine import is_jetson
from steadyrt.records.warmup import ClockPhase, Warmup
from steadyrt.stats.steady_state import CLOCK_BAND, MIN_PLATEAU, MIN_RUNS

FULL_LOAD_PERCENT = 90
# The GPU clocks of a Jetson AGX Orin, in its default mode and in MAXN.
_ORIN_30_W_MHZ, _ORIN_TOP_MHZ = 612, 1300


def warmup_findings(record: Warmup) -> Iterator[Finding | None]:
    runs = record.runs
    yield from (_clock_varies(record), _plateau_is_cap(record), _idle_slowdown(record))
    if not record.settles_at_run and len(runs) >= MIN_RUNS:
        message = f"The time is still changing after {len(runs)} runs."
        yield Finding("not-settled", "warning", message, "Make more runs, or longer ones.")
    elif not record.settles_at_run:
        message = f"To see whether the time reaches a steady state across runs, {MIN_RUNS} timed "
        message += f"runs are needed, not {len(runs)}."
        remedy = "Raise --runs." if record.build else "Add a timing file for each run, in order."
        yield Finding("too-few-runs", "info", message, remedy)
    if count := sum(bool(unrecorded_ms(run)) for run in runs):
        message = f"{count} of the runs lack their first queries, so a short warm-up is not seen."
        remedy = "Record them with --warmUp=0 --exportTimes=FILE."
        yield Finding("start-not-recorded", "info", message, remedy)
    unmatched = [log.busy for log in record.telemetry if log.busy and not log.lined_up_with]
    yield machine_findings.throttled([run.gpu for run in runs if run.gpu] + unmatched)
    yield from machine_findings.contention_findings(runs)
    yield unsteady_runs(runs, is_ours=bool(record.build and not record.build.is_program))
    if record.build:
        yield from record.build.findings
        yield guessed_inputs(record.build.inputs)
    if record.at_rest:
        yield machine_findings.clock_capped(record.at_rest)


def _on_jetson(record: Warmup) -> bool:
    by_log = any(log.format == "tegrastats" for log in record.telemetry)
    return by_log or any(is_jetson(run.setup.device) for run in record.runs)


def _pin_clock(record: Warmup) -> str:
    if _on_jetson(record):
        return "Pin the clocks with sudo jetson_clocks, and see them with sudo jetson_clocks --show"
    return f"Set a fixed clock that the GPU can sustain: {machine_findings.FIX_CLOCK}"


def _plateau_mhz(phases: list[ClockPhase]) -> float | None:
    """Return the clock of the last phase, if that is steady and long enough."""
    return phases[-1].steady_mhz if phases and phases[-1].readings >= MIN_PLATEAU else None


def _clock_varies(record: Warmup) -> Finding | None:
    """Warn if the clock of a busy GPU changed, within a log or run or from one to the next."""
    gpus = {log.source: log.gpu for log in record.telemetry}
    by_gpu = group_by(record.clock_phases, lambda phase: gpus.get(phase.source))
    for gpu, phases in by_gpu.items():
        if change := _describe_clock(phases):
            name = "The GPU" if gpu is None or len(by_gpu) == 1 else f"GPU {gpu}"
            cause = "The driver sets the clock by load, power and heat; the runtime does not."
            if _on_jetson(record):
                cause = "The system's governor sets the clock by the load; TensorRT does not. A "
                cause += "short warm-up does not prevent this."
            message = f"{name}'s clock {change} {cause}"
            return Finding("clock-wanders", "warning", message, _pin_clock(record))
    return None


def _describe_clock(phases: list[ClockPhase]) -> str:
    """Describe how one GPU's clock changed. The text is empty if it did not."""
    level = _plateau_mhz(phases)
    varying = [
        phase
        for phase in phases
        if not phase.steady_mhz or (level and abs(phase.steady_mhz / level - 1) > CLOCK_BAND)
    ]
    if not varying:
        return ""
    low, high = min(phase.min_mhz for phase in varying), max(phase.max_mhz for phase in varying)
    text = f"varies from {low:.0f} to {high:.0f} MHz"
    if high - low <= 2 * CLOCK_BAND * high:
        text = f"is near {high:.0f} MHz at first"
    text += f", and then is steady near {level:.0f} MHz." if level else " and does not stabilise."
    slowest, fastest = min(low, level or low), max(high, level or high)
    return f"{text} At {slowest:.0f} MHz a query takes up to {fastest / slowest:.2f} times as long."


def _plateau_is_cap(record: Warmup) -> Finding | None:
    """Note a Jetson's clock that stays low under full load, when its governor would raise it."""
    mhz = _plateau_mhz(record.clock_phases)
    if record.at_rest or not (_on_jetson(record) and mhz):
        return None
    load = record.clock_phases[-1].peak_busy_percent
    is_idle = load is not None and load < FULL_LOAD_PERCENT
    if mhz >= (1 - CLOCK_BAND) * _ORIN_TOP_MHZ or is_idle:
        return None
    message = "The GPU's load was not recorded. " if load is None else ""
    message += f"A busy GPU that goes no higher than {mhz:.0f} MHz is consistent with a power "
    message += "mode's cap"
    if abs(mhz / _ORIN_30_W_MHZ - 1) <= CLOCK_BAND / 2:
        message += f": an AGX Orin in its 30 W mode stops at {_ORIN_30_W_MHZ} MHz, and in MAXN at"
        message += f" {_ORIN_TOP_MHZ:,}."
    else:
        message += ", or with the top of this board's range."
    remedy = "Check the mode with sudo nvpmodel -q, and find MAXN's number in /etc/nvpmodel.conf. "
    remedy += "On an AGX Orin it is 0: sudo nvpmodel -m 0, and then sudo jetson_clocks"
    return Finding("power-mode-cap", "info", message, remedy)


def _idle_slowdown(record: Warmup) -> Finding | None:
    """Warn if queries take over 5% longer after a pause than back to back."""
    change = next((change for change in record.changes if change.kind == "after-pause"), None)
    if not change:
        return None
    causes = {found.suspect for found in change.evidence if found.verdict == "cause"}
    remedy = "Measure at your application's rate with steadyrt bench --rate."
    if causes & {"gpu-clock", "memory-clock"}:
        remedy += f" {_pin_clock(record)}"
        if record.environment and record.environment.platform.startswith("Windows"):
            remedy += ", or set the driver's power management to Prefer maximum performance."
    elif "host" in causes and record.build and record.build.loop.cuda_graph is False:
        remedy += " With --cuda-graph, the host has less to do after it wakes up."
    else:
        remedy += " It may help to busy-wait instead of sleeping, or to send a dummy query first."
    message = f"Queries are slower after pauses of {record.slowdown_from_ms:g} ms or more. A "
    message += "benchmark that runs them back to back does not show this."
    return Finding("idle-slowdown", "warning", message, remedy)
