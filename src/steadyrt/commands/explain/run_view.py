"""Shows runs from files. For a summary, it shows only the figures that the file states."""

import re
from collections.abc import Iterable, Sequence

from msgspec import structs

from steadyrt.formats.trtexec.flags import DEFAULT_WARMUP_MS
from steadyrt.records.file_run import FileRun, Stated
from steadyrt.render.conditions import describe_gpu, describe_switches
from steadyrt.render.document import Block, Facts, Heading, Section, Table, Title, Topic
from steadyrt.render.numbers import format_estimate, rounded
from steadyrt.render.origins import origin_lines
from steadyrt.render.sizes import size_text
from steadyrt.render.text import counted, joined, queries

_ROWS = {
    "latency_ms": "latency",
    "h2d_ms": "  copy to GPU",
    "compute_ms": "  compute",
    "d2h_ms": "  copy from GPU",
    "end_to_end_ms": "end to end",
    "enqueue_ms": "enqueue",
}
_USUAL_STATISTICS = ["mean", "min", "median", "p95", "p99", "max"]
_MAX_FIGURES = 7
"""The columns that fit a terminal beside the names of several runs."""


def runs_section(runs: Sequence[FileRun]) -> Section:
    """Return the section for one run, or for several summaries from one file."""
    run, setup = runs[0], runs[0].setup
    if len(runs) > 1:
        title, answer = Title(run.files[0]), f"{len(runs):,} runs, with their latencies in ms."
        table, details = _summaries_table(runs), origin_lines(*runs)
    else:
        library = setup.version and f"{setup.library} {setup.version}"
        title, answer = Title(run.source, [library, setup.device]), _answer(run)
        table, details = _statistics_table(run), _details(run)
    blocks = [Block(Topic.FIGURES, table), Block(Topic.DETAILS, Facts(details))]
    return Section([title], [answer], blocks, names_sources=len(runs) > 1, subject=run)


def overview(runs: Sequence[FileRun]) -> Table:
    """Return a table with a row for each run."""
    rows, failed = [], [index for index, run in enumerate(runs) if run.status == "failed"]
    for run in runs:
        _, mean_ms = main_time(run) or ("", None)
        qps = run.throughput_qps and run.throughput_qps / (run.setup.implicit_batch or 1)
        mean = "failed" if run.status == "failed" else _figure(run, mean_ms)
        rows.append([run.source, mean, _figure(run, run.steady_state.mean_ms), _figure(run, qps)])
    figures = Heading.numbers("mean ms", "steady ms", "queries/s")
    return Table([Heading("run", "name"), *figures], rows, failed)


def main_time(run: FileRun) -> tuple[str, float] | None:
    """Return the name and the mean of the latency, or else of the compute time."""
    latency = None if _has_only_compute(run) else run.latency_ms
    for name, stated in (("latency", latency), ("compute time", run.compute_ms)):
        if stated and stated.mean is not None:
            return name, stated.mean
    return None


def _has_only_compute(run: FileRun) -> bool:
    return run.formats == ["table"] and run.compute_ms == run.latency_ms


def _figure(run: FileRun, value: float | None) -> str:
    """Round to four digits. For a summary, add no zeros that its file may not have had."""
    text = "-" if value is None else rounded(value, 4)
    return text.rstrip("0").removesuffix(".") if run.is_summary and "." in text else text


def _statistics(run: FileRun, stated: Stated | None) -> dict[str, str]:
    """Return the statistics that are stated, by name."""
    values = structs.asdict(stated or Stated())
    values |= {f"p{rank.strip('p%')}": ms for rank, ms in values.pop("other_percentiles").items()}
    names = _in_order(name for name, ms in values.items() if ms is not None)
    return {name: _figure(run, values[name]) for name in names}


def _in_order(statistics: Iterable[str]) -> list[str]:
    ranks = {"mean": -2, "min": -1, "median": 50, "max": 101}
    return sorted(statistics, key=lambda name: ranks.get(name) or float(name[1:]))


def _throughput(run: FileRun) -> dict[str, str]:
    """Return the throughput by its unit, if there is one."""
    of_queries = run.throughput_qps and (run.setup.implicit_batch or 1) == 1
    rate = run.throughput_qps or run.samples_per_s
    return {"queries/s" if of_queries else "samples/s": _figure(run, rate)} if rate else {}


def _answer(run: FileRun) -> str:
    rates = [f"{rate} {unit}" for unit, rate in _throughput(run).items()]
    if main := main_time(run):
        time = f"Mean {main[0]} {_figure(run, main[1])} ms"
    elif run.is_summary and (latencies := _statistics(run, run.latency_ms)):
        name = "median" if "median" in latencies else next(iter(latencies))
        time = f"{name if name.startswith('p') else name.capitalize()} latency {latencies[name]} ms"
    elif run.is_summary and rates:
        time = ""
    elif run.has_failed:
        return "The run failed."
    else:
        built = f"The engine was built in {rounded(run.build_s)} s. " if run.build_s else ""
        return f"{built}No query times."
    text = joined(time, *rates, separator=" and ") + "."
    if run.steady_mean_ms:
        value, interval = format_estimate(run.steady_mean_ms)
        if start := run.steady_state.start_query:
            since = f"after {counted(start, 'row') if run.rows else queries(start, 'timed')}"
        elif run.warmup_queries and not run.warmup_rows:
            since = "from the first timed query"
        else:
            since = "from the start"
        text += f" Steady {since}, at {value} ms (95% interval for this run alone: {interval})."
    return text


def _statistics_table(run: FileRun) -> Table | None:
    shown = {label: stated for name, label in _ROWS.items() if (stated := getattr(run, name))}
    if _has_only_compute(run):
        shown = {"compute": run.compute_ms}
    if run.setup.transfers is False:
        shown.pop(_ROWS["end_to_end_ms"], None)
    rows = {label: _statistics(run, one) for label, one in shown.items() if one.mean != 0}
    # A single figure is already in the answer.
    if sum(map(len, rows.values())) < 2:
        return None
    names = list(rows["latency"]) if run.is_summary else _USUAL_STATISTICS
    return _figures_table(Heading("ms"), names, rows.items())


def _summaries_table(runs: Sequence[FileRun]) -> Table | None:
    figures = [_statistics(run, run.latency_ms) | _throughput(run) for run in runs]
    units = sorted({unit for run in runs for unit in _throughput(run)})
    names = _in_order({name for row in figures for name in row} - {*units})
    if len(names) + len(units) > _MAX_FIGURES:
        names = [name for name in names if name in _USUAL_STATISTICS]
    settings = {name for run in runs for name in run.configuration} - {"command"}
    varied = {name for name in settings if len({run.configuration.get(name) for run in runs}) > 1}
    labels = (_name_within_file(run, varied) for run in runs)
    return _figures_table(Heading("run", "name"), names + units, zip(labels, figures, strict=True))


def _figures_table(
    first: Heading, names: list[str], rows: Iterable[tuple[str, dict[str, str]]]
) -> Table:
    cells = [[label, *(figures.get(name, "-") for name in names)] for label, figures in rows]
    return Table([first, *Heading.numbers(*names)], cells)


def _name_within_file(run: FileRun, varied: set[str]) -> str:
    name = run.source.removeprefix(run.files[0])
    if re.fullmatch(r"#\d+", name):
        settings = (f"{key} {value}" for key, value in run.configuration.items() if key in varied)
        return f"{name} {', '.join(settings)}".strip()
    return re.sub(r" \((.*)\)", r" \1", name, count=1).strip() or run.source


def _details(run: FileRun) -> list[tuple[str, str]]:
    setup = run.setup
    settings = {"model": setup.model or ""} | (run.configuration if run.is_summary else {})
    return [
        ("figures", _source_of_figures(run)),
        *origin_lines(run),
        ("series", _describe_series(run)),
        ("GPU", describe_gpu([run.gpu]) + " during the run" if run.gpu else ""),
        *settings.items(),
        ("inputs", ", ".join(f"{name} {shape}" for name, shape in setup.inputs.items())),
        ("engine", size_text(run.engine_size)),
        ("loop", describe_switches(setup) if main_time(run) else ""),
        ("also", ", ".join(run.files[len(run.formats) :])),
    ]


def _source_of_figures(run: FileRun) -> str:
    if run.is_summary:
        return f"as printed, of {queries(run.timed_queries)}" if run.timed_queries else ""
    if run.formats == ["log"]:
        if run.averages and not run.throughput_qps:
            return f"the mean of {counted(len(run.averages.compute_ms), 'line')} of averages"
        return "as printed" if main_time(run) else ""
    text = f"from {counted(run.timed_queries, 'row')}"
    if run.warmup_rows:
        text += f", after {run.warmup_rows:,} of warm-up"
    elif run.rows and run.warmup_queries:
        text += f", which leave out {queries(run.warmup_queries, 'warm-up')}"
    if run.warmup_assumed:
        text += f" (assuming trtexec's default of {DEFAULT_WARMUP_MS:g} ms; if it was different, "
        text += "pass the log or --warmup-ms)"
    return text + ("; they agree with the log's summary" if run.printed else "")


def _describe_series(run: FileRun) -> str:
    if not run.drift or run.drift.low is None:
        return "too short to judge" if run.rows else ""
    drift, margin = run.drift.value, run.drift.value - run.drift.low
    parts = [str(run.steady_state.verdict), f"drift {drift:+.2%} ±{margin:.2%}"]
    if run.rows:
        parts.append("two modes" if run.modes else "one mode")
        parts.append(counted(run.stalls.count, "stall") if run.stalls else "no stalls")
    return ", ".join(parts)
