"""Runs of which a file gives only a summary, as text: its own figures and no others."""

import re
from collections.abc import Sequence

from steadyrt.records.file_run import FileRun, Stated
from steadyrt.render.document import Block, Column, Facts, Section, Table, Title, Topic
from steadyrt.render.origin import origin_lines
from steadyrt.render.text import queries, rounded

_STATISTICS = ("mean", "min", "median", "p90", "p95", "p99", "max")
_MOST_FIGURES = 7
"""What fits a terminal beside the names of several runs."""


def summary_section(runs: Sequence[FileRun]) -> Section:
    """`runs` are those of one file."""
    first, setup = runs[0], runs[0].setup
    table: Table | None
    if len(runs) > 1:
        title, answer = Title(first.files[0]), f"{len(runs):,} runs, with their latencies in ms."
        table, lines = _table_of_runs(runs), origin_lines(*runs)
    else:
        library = setup.version and f"{setup.library} {setup.version}"
        title, answer = Title(first.source, [library, setup.device]), _answer(first)
        count = (first.queries or 0) // (setup.implicit_batch or 1)
        table = _table_of_one(first)
        lines = [
            ("figures", f"as printed, of {queries(count)}" if count else ""),
            *origin_lines(first),
            *(({"model": setup.model or ""} | first.configuration).items()),
        ]
    blocks = [Block(Topic.FIGURES, table), Block(Topic.DETAILS, Facts(lines))]
    return Section([title], [answer], blocks)


def as_stated(value: float) -> str:
    """Round to four digits, and add no zeros that the file may not have had."""
    text = rounded(value, 4)
    return text.rstrip("0").removesuffix(".") if "." in text else text


def _latencies(run: FileRun) -> dict[str, str]:
    stated = run.latency_ms or Stated()
    values = {name: getattr(stated, name) for name in _STATISTICS}
    values |= {f"p{rank.strip('p%')}": ms for rank, ms in stated.other_percentiles.items()}
    return {name: as_stated(ms) for name, ms in values.items() if ms is not None}


def _in_order(names: set[str]) -> list[str]:
    ranks = {"mean": -2, "min": -1, "median": 50, "max": 101}
    return sorted(names, key=lambda name: ranks.get(name) or float(name[1:]))


def _rate(run: FileRun) -> dict[str, str]:
    """Return the throughput by its unit, if there is one."""
    of_queries = run.throughput_qps and (run.setup.implicit_batch or 1) == 1
    rate = run.throughput_qps or run.samples_per_s
    return {"queries/s" if of_queries else "samples/s": as_stated(rate)} if rate else {}


def _answer(run: FileRun) -> str:
    latencies, parts = _latencies(run), []
    if name := next((name for name in ("mean", "median", *latencies) if name in latencies), None):
        word = name if name.startswith("p") else name.capitalize()
        parts.append(f"{word} latency {latencies[name]} ms")
    parts += [f"{rate} {unit}" for unit, rate in _rate(run).items()]
    return f"{' and '.join(parts) or 'No query times'}."


def _table_of_one(run: FileRun) -> Table | None:
    latencies = _latencies(run)
    if len(names := _in_order(set(latencies))) < 2:
        return None
    columns = [Column("ms"), *(Column(name, "number") for name in names)]
    return Table(columns, [["latency", *(latencies[name] for name in names)]])


def _table_of_runs(runs: Sequence[FileRun]) -> Table:
    figures = [_latencies(run) for run in runs]
    names = _in_order({name for own in figures for name in own})
    for run, own in zip(runs, figures, strict=True):
        own |= _rate(run)
    rates = sorted({unit for run in runs for unit in _rate(run)})
    if len(names) + len(rates) > _MOST_FIGURES:
        names = [name for name in names if name in _STATISTICS and name != "p90"]
    names += rates
    settings = {name for run in runs for name in run.configuration} - {"command"}
    varied = {name for name in settings if len({r.configuration.get(name) for r in runs}) > 1}
    rows = [
        [_name_within_file(run, varied), *(own.get(name, "-") for name in names)]
        for run, own in zip(runs, figures, strict=True)
    ]
    return Table([Column("run", "name"), *(Column(name, "number") for name in names)], rows)


def _name_within_file(run: FileRun, varied: set[str]) -> str:
    name = run.source.removeprefix(run.files[0])
    if re.fullmatch(r"#\d+", name):
        own = (f"{key} {value}" for key, value in run.configuration.items() if key in varied)
        return f"{name} {', '.join(own)}".strip()
    return re.sub(r" \((.*)\)", r" \1", name, count=1).strip() or run.source
