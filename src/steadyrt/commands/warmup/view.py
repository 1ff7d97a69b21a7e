"""Warm-up, settling and pauses as text."""

from statistics import median

from steadyrt.commands.warmup.analysis import moving_runs, settling_ms, unseen_ms
from steadyrt.commands.warmup.pause_view import gap_block, idle_block
from steadyrt.formats.trtexec.flags import DEFAULT_WARMUP_MS, parse_trtexec
from steadyrt.records.warmup import Change, Evidence, Warmup
from steadyrt.render.conditions import model_title
from steadyrt.render.document import Block, Column, Facts, Section, Table, Title, Topic
from steadyrt.render.origin import read_line
from steadyrt.render.text import duration, more_in_json, percent, rounded, spread, whole_range
from steadyrt.render.traces import Trace, read_trace

_SHOWN = 20
_SUSPECTS = {
    "gpu-clock": "the GPU's clock",
    "memory-clock": "the memory clock",
    "cpu-clock": "the CPU's clock",
    "throttling": "throttling",
    "other-process": "another process",
    "host": "the host",
    "copies": "the copies",
}


def sections(record: Warmup, most: int | None) -> list[Section]:
    title = Title(record.source)
    if record.build:
        title = model_title(record.source, record.build, record.options)
    changes = {change.kind: change for change in record.changes}
    paused = changes.get("after-pause")
    lines = [
        ("set-up", _set_up(record)),
        ("in a run", _within(record, changes.get("within-run"))),
        ("across runs", _across(record, changes.get("across-runs"))),
        ("two modes", _some(changes.get("two-modes"))),
        ("stalls", _some(changes.get("stalls"))),
        ("idle", f"{_times(paused)} {_why(paused)}" if paused else ""),
    ]
    blocks = [
        Block(Topic.WARMUP, Facts(lines)),
        Block(Topic.WARMUP, _runs(record, most or _SHOWN)),
        Block(Topic.CLOCKS, _phases(record, most or _SHOWN) if record.telemetry else None),
        idle_block(record),
        gap_block(record),
        Block(Topic.DETAILS, Facts([read_line(record.runs)])),
    ]
    return [Section([title], [_answer(record)], blocks, record.findings, names_sources=True)]


def _answer(record: Warmup) -> str:
    sentences = []
    if (settled := record.settles_at_run) and settled > 1:
        sentences.append(f"The time settles only at run {settled}.")
    settling = any(change.kind in ("within-run", "across-runs") for change in record.changes)
    if record.warmup_ms and not settling and all(map(unseen_ms, record.runs)):
        sentences.append("No warm-up shows beyond the one that trtexec left out.")
    elif record.warmup_ms:
        sentences.append(f"Warm up for {duration(record.warmup_ms)} after the first query.")
    elif record.warmup_ms == 0:
        sentences.append("No warm-up shows after the first query.")
    elif any(run.steady_state.verdict for run in record.runs):
        sentences.append("No warm-up can be given: the time does not settle in these runs.")
    elif record.runs:
        sentences.append("These runs show too few of their queries for a warm-up to be seen.")
    flag = record.trtexec_flag
    if flag and (flag_ms := parse_trtexec(["--onnx=model", flag]).warmup_ms):
        if flag_ms <= DEFAULT_WARMUP_MS:
            flag += ", which its default covers"
        elif record.cold_start and record.cold_start.first_query_ms > (record.warmup_ms or 0):
            flag += ", since its warm-up includes the first query"
        sentences.append(f"For trtexec: {flag}.")
    if record.idle:
        longest = record.idle[-1].pause_ms
        sentences.append(
            f"Pauses slow the next query from {record.slowdown_from_ms:g} ms on."
            if record.slowdown_from_ms
            else f"No slowdown shows after pauses of up to {longest:g} ms."
        )
    if not record.runs:
        wanders = any(finding.id == "clock-wanders" for finding in record.findings)
        if wanders:
            sentences.append("The GPU's clock changes.")
        elif record.clock_phases:
            sentences.append("The GPU's clock did not move.")
        sentences.append("These files hold no times, so its effect on the time is not known.")
    return " ".join(filter(None, sentences))


def _set_up(record: Warmup) -> str:
    if not (start := record.cold_start):
        return ""
    text = "The first query takes "
    if start.load_ms is not None:
        text = f"Each process loads for {duration(start.load_ms)}, and its first query takes "
    factor = start.first_query_ms / median(record.run_means_ms)
    return f"{text}{duration(start.first_query_ms)}, {rounded(factor, 2)} times a later one."


def _within(record: Warmup, change: Change | None) -> str:
    if not change:
        has_rows = any(run.samples for run in record.runs)
        return "No start that is slower or faster recurs." if has_rows else ""
    runs = moving_runs(record.runs, "warmup" if change.before_ms > change.after_ms else "slowdown")
    if not runs:
        return f"Queries at the start of a run take {_against(change)}. {_why(change)}"
    which = f"In {len(runs)} of {len(record.runs)} runs"
    if len(runs) == 1:
        which = "In the first run" if runs[0] is record.runs[0] else "In one run"
    length = duration(median(map(settling_ms, runs)))
    return f"{which}, queries in the first {length} take {_against(change)}. {_why(change)}"


def _across(record: Warmup, change: Change | None) -> str:
    if change:
        later = f"from run {record.settles_at_run} on" if record.settles_at_run else "in the last"
        first, last = (f"{rounded(ms, 4)} ms" for ms in (change.before_ms, change.after_ms))
        return f"Queries take {first} in the first run, and {last} {later}. {_why(change)}"
    if record.settles_at_run != 1:
        return ""
    within = spread(record.run_means_ms)
    return f"The first runs do not stand out from the others; all lie within {within}."


def _some(change: Change | None) -> str:
    if not change:
        return ""
    share = rounded(100 * (change.query_share or 0), 2)
    times = f"{rounded(change.after_ms)} ms and not {rounded(change.before_ms)} ms"
    return f"{share}% of the steady queries take about {times}. {_why(change)}"


def _against(change: Change) -> str:
    difference = change.before_ms / change.after_ms - 1
    return f"{percent(abs(difference))} {'longer' if difference > 0 else 'less'} than later ones"


def _times(change: Change) -> str:
    before, after = rounded(change.before_ms), rounded(change.after_ms)
    return f"A query of {before} ms takes {after} ms after a long pause."


def _why(change: Change) -> str:
    def named(verdict: str) -> list[str]:
        return [_name(found) for found in change.evidence if found.verdict == verdict]

    sentences = []
    for found in (found for found in change.evidence if found.verdict == "cause"):
        name = _SUSPECTS[found.suspect]
        amount = "is a cause" if found.share is None else f"can explain {found.share:.0%} of that"
        sentences.append(f"{name[0].upper()}{name[1:]} {amount}: {found.detail}.")
    if not sentences:
        sentences.append("No cause shows.")
    for label, verdict in (("Possible", "possible"), ("Ruled out", "ruled-out")):
        sentences += [f"{label}: {'; '.join(names)}."] if (names := named(verdict)) else []
    if unread := named("not-read"):
        sentences.append(f"Not read: {', '.join(unread)}.")
    return " ".join(sentences)


def _name(found: Evidence) -> str:
    name = _SUSPECTS[found.suspect]
    if found.detail.startswith("did not move"):
        return f"{name}, which {found.detail}"
    return f"{name} ({found.detail})" if found.verdict == "possible" and found.detail else name


def _runs(record: Warmup, most: int) -> Table:
    rows = []
    for run, mean_ms in zip(record.runs[:most], record.run_means_ms, strict=False):
        settling = duration(settling_ms(run)) if settling_ms(run) else ""
        clock = run.gpu and run.gpu.gpu_mhz
        mhz = whole_range(clock.min, clock.max) if clock else ""
        verdict = run.steady_state.verdict or ""
        rows.append([run.source, f"{rounded(mean_ms, 4)} ms", settling, verdict, mhz])
    if more := record.runs[most:]:
        rows.append([more_in_json(len(more))])
    times = Column("steady", "number"), Column("warm-up", "number")
    return Table([Column(kind="name"), *times, Column("series"), Column("GPU MHz")], rows)


def _phases(record: Warmup, most: int) -> Table:
    rows = []
    for phase in record.clock_phases[:most]:
        text = f"wanders over {whole_range(phase.min_mhz, phase.max_mhz)} MHz"
        if phase.steady_mhz:
            text = f"steady near {phase.steady_mhz:.0f} MHz"
        rows.append([phase.source, text, f"{phase.readings:,}"])
    clock = Column("the GPU's clock while busy")
    return Table([Column(kind="name"), clock, Column("readings", "number")], rows)


def traces(record: Warmup) -> list[Trace | None]:
    return [read_trace(run, steady_only=True) for run in record.runs if run.rows]
