"""Findings on why a time changes, and what to do. Each rule's docstring is its condition."""

from collections import defaultdict

from steadyrt.analysis import gpu_rules, host_rules, machine_rules, run_rules
from steadyrt.analysis.sampling.shared_rules import for_files
from steadyrt.commands.warmup.analysis import unseen_ms
from steadyrt.records.finding import Finding
from steadyrt.records.machine import is_jetson
from steadyrt.records.warmup import Change, ClockPhase, Warmup
from steadyrt.stats.settling import CLOCK_BAND, MIN_PLATEAU, MIN_RUNS

FULL_LOAD_PERCENT = 90
# Jetson AGX Orin's, in its default mode and in MAXN.
_ORIN_30_W_MHZ, _ORIN_TOP_MHZ = 612, 1300
_PIN_JETSON = "Pin the clocks with sudo jetson_clocks, and see them with sudo jetson_clocks --show"
_PIN_GPU = f"Fix a clock that it can hold: {gpu_rules.FIX_CLOCK}"


def on_jetson(record: Warmup) -> bool:
    by_log = any(log.format == "tegrastats" for log in record.telemetry)
    return by_log or any(is_jetson(run.setup.device) for run in record.runs)


def _plateau(phases: list[ClockPhase]) -> ClockPhase | None:
    last = phases[-1] if phases else None
    return last if last and last.steady_mhz and last.readings >= MIN_PLATEAU else None


def clock_wanders(record: Warmup) -> Finding | None:
    """The clock of a busy GPU moved, within a log or run or from one to the next."""
    gpus = {log.source: log.gpu for log in record.telemetry}
    by_gpu = defaultdict(list)
    for phase in record.clock_phases:
        by_gpu[gpus.get(phase.source)].append(phase)
    for gpu, phases in by_gpu.items():
        name = "The GPU" if gpu is None or len(by_gpu) == 1 else f"GPU {gpu}"
        if found := _wanders(record, name, phases):
            return found
    return None


def _wanders(record: Warmup, gpu: str, phases: list[ClockPhase]) -> Finding | None:
    plateau = _plateau(phases)
    level = plateau.steady_mhz if plateau else None
    moving = [
        phase
        for phase in phases
        if not phase.steady_mhz or (level and abs(phase.steady_mhz / level - 1) > CLOCK_BAND)
    ]
    if not moving:
        return None
    low, high = min(phase.min_mhz for phase in moving), max(phase.max_mhz for phase in moving)
    message = f"{gpu}'s clock wanders over {low:.0f} to {high:.0f} MHz"
    if high - low <= 2 * CLOCK_BAND * high:
        message = f"{gpu}'s clock is near {high:.0f} MHz at first"
    message += f", and then is steady near {level:.0f} MHz." if level else " and does not settle."
    slowest, fastest = min(low, level or low), max(high, level or high)
    message += f" At {slowest:.0f} MHz a query takes up to {fastest / slowest:.2f} times as long."
    if on_jetson(record):
        message += " The system's governor sets the clock by the load that it sees; TensorRT does"
        message += " not. A short warm-up does not stop it."
    else:
        message += " The driver sets it by load, power and heat; the runtime does not."
    remedy = _PIN_JETSON if on_jetson(record) else _PIN_GPU
    return Finding("clock-wanders", "warning", message, remedy)


def plateau_is_cap(record: Warmup) -> Finding | None:
    """A Jetson's clock holds under full load, at which its governor would raise it if it could."""
    plateau = _plateau(record.clock_phases)
    if record.at_rest or not (on_jetson(record) and plateau and plateau.steady_mhz):
        return None
    mhz, load = plateau.steady_mhz, plateau.peak_busy_percent
    if mhz >= (1 - CLOCK_BAND) * _ORIN_TOP_MHZ or (load or 100) < FULL_LOAD_PERCENT:
        return None
    message = f"A busy GPU that goes no higher than {mhz:.0f} MHz is consistent with a power "
    message += "mode's cap"
    if abs(mhz / _ORIN_30_W_MHZ - 1) <= CLOCK_BAND / 2:
        message += f": an AGX Orin in its 30 W mode stops at {_ORIN_30_W_MHZ} MHz, and in MAXN at"
        message += f" {_ORIN_TOP_MHZ:,}."
    else:
        message += ", or with the top of this board's range."
    remedy = "Check the mode with sudo nvpmodel -q, and find MAXN's number in /etc/nvpmodel.conf. "
    remedy += "On an AGX Orin it is 0: sudo nvpmodel -m 0, and then sudo jetson_clocks"
    return Finding("power-mode-cap", "info", message, remedy)


def _causes(change: Change) -> set[str]:
    return {found.suspect for found in change.evidence if found.verdict == "cause"}


def idle_slowdown(record: Warmup) -> Finding | None:
    """From some pause on, queries take over 5% longer than back to back."""
    change = next((change for change in record.changes if change.kind == "after-pause"), None)
    if not change:
        return None
    remedy = "Measure at your own pace with steadyrt bench --rate."
    if _causes(change) & {"gpu-clock", "memory-clock"}:
        remedy += f" {_PIN_JETSON if on_jetson(record) else _PIN_GPU}"
        if record.environment and record.environment.platform.startswith("Windows"):
            remedy += ", or set the driver's power management to Prefer maximum performance."
    elif "host" in _causes(change) and record.build and record.build.loop.cuda_graph is False:
        remedy += " With --cuda-graph the waking host has less to do."
    else:
        remedy += " Busy-waiting in place of sleeping, or a dummy query just before, may help."
    message = f"Queries are slower after pauses of {record.slowdown_from_ms:g} ms or more, which a "
    message += "benchmark that runs them back to back does not show."
    return Finding("idle-slowdown", "warning", message, remedy)


def never_settles(record: Warmup) -> Finding | None:
    """The last runs are still changing, or there are too few to tell."""
    if record.settles_at_run:
        return None
    if len(record.runs) >= MIN_RUNS:
        message = f"The time is still changing after {len(record.runs)} runs."
        return Finding("not-settled", "warning", message, "Make more runs, or longer ones.")
    message = f"To see whether the time settles across runs, {MIN_RUNS} timed runs are needed, "
    message += f"not {len(record.runs)}."
    remedy = "Raise --runs." if record.build else "Add a timing file for each run, in their order."
    return Finding("too-few-runs", "info", message, remedy)


def hidden_start(record: Warmup) -> Finding | None:
    """trtexec left its warm-up's rows out of the files."""
    unseen = list(filter(unseen_ms, record.runs))
    if not unseen:
        return None
    message = f"{len(unseen)} of the runs lack their first queries, so a short warm-up is not seen."
    remedy = "Record them with --warmUp=0 --exportTimes=FILE."
    return Finding("start-not-recorded", "info", message, remedy)


def apply(record: Warmup) -> list[Finding | None]:
    rules = (clock_wanders, plateau_is_cap, idle_slowdown, never_settles, hidden_start)
    found = [rule(record) for rule in rules]
    states = [run.gpu for run in record.runs if run.gpu]
    states += [log.busy for log in record.telemetry if log.busy and not log.lined_up_with]
    found += [
        gpu_rules.throttled(gpu_rules.Observed(states=states)),
        *host_rules.apply(record.runs),
    ]
    if record.runs:
        unsteady = run_rules.unsteady(record.runs)
        found.append(unsteady if record.build else for_files(unsteady))
    if record.build:
        found += [*record.build.findings, run_rules.inputs_filled(record.build.inputs)]
    return [*found, machine_rules.clock_capped(record.at_rest) if record.at_rest else None]
