"""A run from files as text: the answer, trtexec's figures, and what they leave out."""

from steadyrt.formats.trtexec.flags import DEFAULT_WARMUP_MS
from steadyrt.records.file_run import FileRun, Stated
from steadyrt.render.conditions import describe_gpu, describe_switches
from steadyrt.render.document import Block, Column, Facts, Section, Table, Title, Topic
from steadyrt.render.origin import origin_lines
from steadyrt.render.sizes import size_text
from steadyrt.render.text import counted, queries, rounded, supported

_ROWS = {
    "latency_ms": "latency",
    "h2d_ms": "  copy to GPU",
    "compute_ms": "  compute",
    "d2h_ms": "  copy from GPU",
    "end_to_end_ms": "end to end",
    "enqueue_ms": "enqueue",
}
_COLUMNS = ("mean", "min", "median", "p95", "p99", "max")


def run_section(run: FileRun) -> Section:
    setup = run.setup
    library = setup.version and f"{setup.library} {setup.version}"
    return Section(
        [Title(run.source, [library, setup.device])],
        [_answer(run)],
        [Block(Topic.FIGURES, _table(run)), Block(Topic.DETAILS, Facts(_details(run)))],
    )


def headline(run: FileRun) -> tuple[str, float] | None:
    """The main time's name and mean."""
    latency = None if _only_compute(run) else run.latency_ms
    for name, stated in (("latency", latency), ("compute time", run.compute_ms)):
        if stated and stated.mean is not None:
            return name, stated.mean
    return None


def _only_compute(run: FileRun) -> bool:
    return run.formats == ["table"] and run.compute_ms == run.latency_ms


def _answer(run: FileRun) -> str:
    if not (main := headline(run)):
        if run.error or run.status == "failed":
            return "The run failed."
        built = f"The engine was built in {rounded(run.build_s)} s. " if run.build_s else ""
        return f"{built}No query times."
    text = f"Mean {main[0]} {rounded(main[1], 4)} ms"
    if run.throughput_qps:
        unit = "samples" if (run.setup.implicit_batch or 1) > 1 else "queries"
        text += f" and {rounded(run.throughput_qps, 4)} {unit}/s"
    text += "."
    if run.steady_mean_ms:
        value, interval = supported(run.steady_mean_ms)
        start = run.steady_state.start_query or 0
        before = counted(start, "row") if run.rows else f"{start:,} timed queries"
        since = f"after {before}" if start else "from the start"
        if run.warmup_queries and not (start or run.warmup_rows):
            since = "from the first timed query"
        text += f" Steady {since}, at {value} ms"
        text += f" (95% interval for this run alone: {interval})."
    return text


def _table(run: FileRun) -> Table | None:
    def cells(stated: Stated) -> list[str]:
        values = (getattr(stated, column) for column in _COLUMNS)
        return ["-" if value is None else rounded(value, 4) for value in values]

    shown = {label: stated for name, label in _ROWS.items() if (stated := getattr(run, name))}
    if _only_compute(run):
        shown = {"compute": run.compute_ms}
    if run.setup.transfers is False:
        shown.pop(_ROWS["end_to_end_ms"], None)
    if not any(stated.min for stated in shown.values()) and len(shown) == 1:
        return None
    rows = [[label, *cells(stated)] for label, stated in shown.items() if stated.mean != 0]
    return Table([Column("ms"), *(Column(name, "number") for name in _COLUMNS)], rows)


def _details(run: FileRun) -> list[tuple[str, str]]:
    setup = run.setup
    switches = {
        "transfers": setup.transfers,
        "CUDA graph": setup.cuda_graph,
        "spin wait": setup.spin_wait,
    }
    inputs = [f"{name} {shape}" for name, shape in setup.inputs.items()]
    return [
        ("figures", _origin(run)),
        *origin_lines(run),
        ("series", _series(run)),
        ("GPU", describe_gpu([run.gpu]) + " during the run" if run.gpu else ""),
        ("model", setup.model or ""),
        ("inputs", ", ".join(inputs)),
        ("engine", size_text(run.engine_size)),
        ("loop", describe_switches(switches) if headline(run) else ""),
        ("also", ", ".join(run.files[len(run.formats) :])),
    ]


def _origin(run: FileRun) -> str:
    if run.formats == ["log"]:
        if run.averages and not run.throughput_qps:
            return f"the mean of {counted(len(run.averages.compute_ms), 'line')} of averages"
        return "as printed" if headline(run) else ""
    timed = (run.rows or 0) - (run.warmup_rows or 0) if run.rows else run.queries or 0
    text = f"from {counted(timed, 'row')}"
    if run.warmup_rows:
        text += f", after {run.warmup_rows:,} of warm-up"
    elif run.rows and run.warmup_queries:
        text += f", which leave out {queries(run.warmup_queries, 'warm-up')}"
    if run.warmup_assumed:
        text += (
            f" (taking trtexec's default of {DEFAULT_WARMUP_MS:g} ms; pass the log or --warmup-ms "
            "if it was not)"
        )
    return text + ("; they agree with the log's summary" if run.printed else "")


def _series(run: FileRun) -> str:
    if not run.drift or run.drift.low is None:
        return "too short to judge" if run.rows else ""
    drift, margin = run.drift.value, run.drift.value - run.drift.low
    parts = [str(run.steady_state.verdict), f"drift {drift:+.2%} ±{margin:.2%}"]
    if run.rows:
        parts.append("two modes" if run.modes else "one mode")
        parts.append(counted(run.stalls.count, "stall") if run.stalls else "no stalls")
    return ", ".join(parts)
