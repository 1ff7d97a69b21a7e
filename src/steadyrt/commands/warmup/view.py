"""Shows the result of `warmup` as text and tables."""

from statistics import median

from steadyrt.commands.warmup.analysis import runs_with_verdict, unrecorded_ms, warmup_length_ms
from steadyrt.formats.trtexec.flags import DEFAULT_WARMUP_MS, parse_trtexec
from steadyrt.records.figures import Estimate
from steadyrt.records.warmup import Change, ChangeKind, Evidence, Warmup
from steadyrt.render.conditions import model_title
from steadyrt.render.document import Block, Facts, Heading, Section, Table, Title, Topic
from steadyrt.render.numbers import (
    duration,
    format_estimate,
    percent,
    rounded,
    signed,
    spread,
    whole_range,
)
from steadyrt.render.origins import read_line
from steadyrt.render.traces import Trace, read_trace

_MAX_ROWS = 20
_CHANGES: dict[ChangeKind, str] = {
    "within-run": "in a run",
    "across-runs": "across runs",
    "two-modes": "two modes",
    "stalls": "stalls",
    "after-pause": "idle",
}
_SUSPECTS = {
    "gpu-clock": "the GPU's clock",
    "memory-clock": "the memory clock",
    "cpu-clock": "the CPU's clock",
    "throttling": "throttling",
    "other-process": "another process",
    "host": "the host",
    "copies": "the copies",
}
_STEPS = {
    "trtexec": "trtexec's 1/throughput",
    "loop": "queries back to back",
    "pipelining": "+ waiting for each query",
    "transfers": "+ transfers",
    "enqueue": "+ enqueue, with no graph",
    "blocking": "+ a blocking wait",
}


def sections(record: Warmup, most: int | None) -> list[Section]:
    title = Title(record.source)
    if record.build:
        title = model_title(record.source, record.build, record.options)
    changes = {change.kind: change for change in record.changes}
    lines = [("set-up", _set_up(record))]
    for kind, label in _CHANGES.items():
        if change := changes.get(kind):
            lines.append((label, f"{_describe(record, change)} {_causes(change)}"))
        else:
            lines.append((label, _no_change(record, kind)))
    blocks = [
        Block(Topic.WARMUP, Facts(lines)),
        Block(Topic.WARMUP, _runs(record).first(most or _MAX_ROWS)),
        Block(Topic.CLOCKS, _phases(record).first(most or _MAX_ROWS) if record.telemetry else None),
        Block(Topic.IDLE, _pauses(record)),
        _loops(record),
        Block(Topic.DETAILS, Facts([read_line(record.runs)])),
    ]
    return [Section([title], [_answer(record)], blocks, record.findings, names_sources=True)]


def _answer(record: Warmup) -> str:
    sentences = []
    if (steady_from := record.settles_at_run) and steady_from > 1:
        sentences.append(f"The time reaches a steady state only at run {steady_from}.")
    has_warmup = any(change.kind in ("within-run", "across-runs") for change in record.changes)
    if record.warmup_ms and not has_warmup and all(map(unrecorded_ms, record.runs)):
        sentences.append("No warm-up was found beyond the one that trtexec left out.")
    elif record.warmup_ms:
        sentences.append(f"Warm up for {duration(record.warmup_ms)} after the first query.")
    elif record.warmup_ms == 0:
        sentences.append("No warm-up was found after the first query.")
    elif any(run.steady_state.verdict for run in record.runs):
        sentences.append("These runs reach no steady state, so no warm-up can be recommended.")
    elif record.runs:
        sentences.append("These runs have too few recorded queries to show a warm-up.")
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
            f"A pause of {record.slowdown_from_ms:g} ms or more slows the next query."
            if record.slowdown_from_ms
            else f"No slowdown was found after pauses of up to {longest:g} ms."
        )
    if not record.runs:
        if any(finding.id == "clock-wanders" for finding in record.findings):
            sentences.append("The GPU's clock changes.")
        elif record.clock_phases:
            sentences.append("The GPU's clock did not move.")
        sentences.append("These files contain no times, so its effect on the time is not known.")
    return " ".join(sentences)


def _set_up(record: Warmup) -> str:
    if not (start := record.cold_start):
        return ""
    text = "The first query takes "
    if start.load_ms is not None:
        text = f"Each process loads for {duration(start.load_ms)}, and its first query takes "
    factor = start.first_query_ms / median(record.run_means_ms)
    return f"{text}{duration(start.first_query_ms)}, {rounded(factor, 2)} times a later query."


def _no_change(record: Warmup, kind: ChangeKind) -> str:
    if kind == "within-run" and any(run.samples for run in record.runs):
        return "The runs do not repeatedly start slower or faster."
    if kind == "across-runs" and record.settles_at_run == 1:
        within = spread(record.run_means_ms)
        return f"The first runs do not stand out from the others. All runs are within {within}."
    return ""


def _describe(record: Warmup, change: Change) -> str:
    if change.kind == "within-run":
        return _within_run(record, change.before_ms / change.after_ms - 1)
    digits = 4 if change.kind == "across-runs" else 3
    before, after = (f"{rounded(ms, digits)} ms" for ms in (change.before_ms, change.after_ms))
    if change.kind == "across-runs":
        later = f"from run {record.settles_at_run} on" if record.settles_at_run else "in the last"
        return f"Queries take {before} in the first run, and {after} {later}."
    if change.kind == "after-pause":
        return f"A query of {before} takes {after} after a long pause."
    share = rounded(100 * (change.query_share or 0), 2)
    return f"{share}% of the steady queries take about {after} instead of {before}."


def _within_run(record: Warmup, excess: float) -> str:
    direction, verdict = ("longer", "warmup") if excess > 0 else ("less time", "slowdown")
    amount = f"{percent(abs(excess))} {direction} than later ones"
    if not (runs := runs_with_verdict(record.runs, verdict)):
        return f"Queries at the start of a run take {amount}."
    which = f"In {len(runs)} of {len(record.runs)} runs"
    if len(runs) == 1:
        which = "In the first run" if runs[0] is record.runs[0] else "In one run"
    length = duration(median(map(warmup_length_ms, runs)))
    return f"{which}, queries in the first {length} take {amount}."


def _causes(change: Change) -> str:
    def named(verdict: str) -> list[str]:
        return [_name(found) for found in change.evidence if found.verdict == verdict]

    sentences = []
    for found in (found for found in change.evidence if found.verdict == "cause"):
        name = _SUSPECTS[found.suspect]
        amount = "is a cause" if found.share is None else f"can explain {found.share:.0%} of that"
        sentences.append(f"{name[0].upper()}{name[1:]} {amount}: {found.detail}.")
    if not sentences:
        sentences.append("No cause was found.")
    for label, verdict in (("Possible", "possible"), ("Ruled out", "ruled-out")):
        if names := named(verdict):
            sentences.append(f"{label}: {'; '.join(names)}.")
    if unread := named("not-read"):
        sentences.append(f"Not measured: {', '.join(unread)}.")
    return " ".join(sentences)


def _name(found: Evidence) -> str:
    name = _SUSPECTS[found.suspect]
    if found.detail.startswith("did not move"):
        return f"{name}, which {found.detail}"
    return f"{name} ({found.detail})" if found.verdict == "possible" and found.detail else name


def _runs(record: Warmup) -> Table:
    rows = []
    for run, mean_ms in zip(record.runs, record.run_means_ms, strict=False):
        warmup = duration(length_ms) if (length_ms := warmup_length_ms(run)) else ""
        clock = run.gpu and run.gpu.gpu_mhz
        mhz = whole_range(clock.min, clock.max) if clock else ""
        verdict = run.steady_state.verdict or ""
        rows.append([run.source, f"{rounded(mean_ms, 4)} ms", warmup, verdict, mhz])
    times = Heading.numbers("steady", "warm-up")
    return Table([Heading(kind="name"), *times, Heading("series"), Heading("GPU MHz")], rows)


def _phases(record: Warmup) -> Table:
    rows = []
    for phase in record.clock_phases:
        text = f"varies from {phase.min_mhz:.0f} to {phase.max_mhz:.0f} MHz"
        if phase.steady_mhz:
            text = f"steady near {phase.steady_mhz:.0f} MHz"
        rows.append([phase.source, text, f"{phase.readings:,}"])
    clock = Heading("the GPU's clock while busy")
    return Table([Heading(kind="name"), clock, Heading("readings", "number")], rows)


def _pauses(record: Warmup) -> Table:
    on_gpu = bool(record.build and record.build.device)
    rows = [
        [
            f"{pause.pause_ms:g} ms",
            f"{rounded(pause.time_ms.value)} ms",
            *(format_estimate(pause.ratio) if pause.pause_ms else ("", "")),
            f"{rounded(pause.compute_ms)} ms" if on_gpu and pause.compute_ms else "",
            f"{pause.gpu_mhz:.0f}" if on_gpu and pause.gpu_mhz else "",
        ]
        for pause in record.idle
    ]
    times = Heading.numbers("pause", "query", "ratio")
    return Table([*times, Heading("95% interval"), *Heading.numbers("compute", "GPU MHz")], rows)


def _loops(record: Warmup) -> Block:
    if not record.gap:
        return Block(Topic.IDLE)
    rows = [
        [
            _STEPS.get(step.name) or f"+ idle, at {record.rate_qps:g} queries/s",
            f"{rounded(step.time_ms.value)} ms",
            *(_added(step.added_ms) if step.added_ms else ("", "")),
        ]
        for step in record.gap
    ]
    note = "Each of these two tables comes from one process."
    if record.gap[0].name == "trtexec":
        note += " The first row is trtexec 11's loop: pipelined, with no transfers, and as a CUDA"
        note += " graph where one can be captured."
    if defaults := record.trtexec_10:
        note += f" With trtexec 10's defaults, Latency is {rounded(defaults['latency_ms'])} ms and"
        note += f" 1/throughput is {rounded(1e3 / defaults['throughput_qps'])} ms."
    times = *Heading.numbers("query", "added"), Heading("95% interval")
    return Block(Topic.IDLE, Table([Heading("from benchmark to application"), *times], rows), note)


def _added(added: Estimate) -> tuple[str, str]:
    interval = ""
    if added.low is not None and added.high is not None:
        interval = f"{rounded(added.low, 2)} to {rounded(added.high, 2)}"
    return f"{signed(added.value, 2)} ms", interval


def traces(record: Warmup) -> list[Trace | None]:
    return [read_trace(run, steady_only=True) for run in record.runs if run.rows]


def csv_traces(record: Warmup) -> list[Trace]:
    """Return the queries of the sweep of pauses."""
    device = next((run.setup.device for run in record.runs), None) or ""
    return [
        Trace(f"pause of {pause.pause_ms:g} ms, pass {n}", samples, device=device, phase="idle")
        for pause in record.idle
        for n, samples in enumerate(pause.samples or (), 1)
    ]
