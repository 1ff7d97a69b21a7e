"""A comparison as text."""

from steadyrt.analysis.run_rules import can_miss
from steadyrt.analysis.sampling.levels import runs_of
from steadyrt.commands.compare.allowances import origin
from steadyrt.commands.compare.verdict_text import answers, gate_answer
from steadyrt.records.comparison import Comparison
from steadyrt.render.conditions import describe_inputs, describe_runtime
from steadyrt.render.document import Block, Column, Facts, Section, Table, Title, Topic
from steadyrt.render.origin import builds_read_line
from steadyrt.render.text import TIME_NAMES, counted, duration, rounded, supported
from steadyrt.render.traces import Trace, build_traces

_DESIGNS = {"interleaved": "interleaved", "alternating": "one process at a time", "separate": ""}


def sections(record: Comparison, most: int | None) -> list[Section]:
    lines = [line for contrast in record.contrasts for line in answers(contrast, record)]
    read = builds_read_line(build for side in record.sides for build in side.builds)
    return [
        Section(
            [
                Title(side.name, describe_runtime(side.builds[0], side.options), side.label)
                for side in record.sides
            ],
            [gate_answer(record), *lines, _method(record)],
            [
                Block(Topic.COMPARISON, _table(record)),
                Block(Topic.COMPARISON, _tails(record)),
                Block(Topic.DETAILS, Facts([*_inputs(record), read])),
            ],
            record.findings,
            names_sources=True,
        )
    ]


def _method(record: Comparison) -> str:
    parts = []
    if stop := record.stop:
        rounds = max(sum(len(b.runs) for b in side.builds) for side in record.sides if side.live)
        why = {
            "precision": f"on reaching ±{(stop.precision or 0) * 100:g}%",
            "decisive": "once the answer was beyond doubt",
            "max-time": f"at the time limit of {stop.max_time_s or 0:g} s",
            "interrupted": "by an interrupt",
            "failed": "by a failure",
        }.get(stop.reason)
        made = f"{counted(rounds, 'round')} in {duration(stop.elapsed_s * 1e3)}"
        made = ", ".join(filter(None, [made, _DESIGNS[record.design]]))
        parts.append(f"{made}; stopped {why}." if why else f"{made}.")
    if by_date := [c for c in record.contrasts if c.order == "alternate"]:
        pairs = min(min(contrast.units) for contrast in by_date)
        how = f", and give {pairs} pairs" if all(c.paired for c in by_date) else ""
        parts.append(f"By their dates, the runs were made alternately{how}.")
    parts.append(_unseen(record))
    if len(record.contrasts) > 1:
        parts.append(
            f"Each ratio has a {record.confidence:.1%} interval, so that all hold together with "
            "95% confidence."
        )
    return " ".join(filter(None, parts))


def _unseen(record: Comparison) -> str:
    if not any(c.comparable and c.ratio.low is not None for c in record.contrasts):
        return ""
    runs = min(len(runs_of(side.builds)) for side in record.sides)
    rebuilt = [len(s.builds) for s in record.sides if len(s.builds) > 1 and origin(s)]
    bounds = [can_miss(runs, "process"), *([can_miss(min(rebuilt), "build")] if rebuilt else [])]
    return f"On each side, {', and '.join(bounds)}."


def _table(record: Comparison) -> Table:
    rows = []
    for side in record.sides:
        value, interval = supported(side.time_ms) if side.time_ms else ("", "")
        runs = sum(len(build.runs) for build in side.builds)
        first = side.builds[0].build
        builds = runs if first and first.tunes_at_load else len(side.builds)
        rows.append([side.label, value and f"{value} ms", interval, str(builds), str(runs)])
    time = Column(TIME_NAMES[record.metric], "number"), Column("95% interval")
    return Table([Column(), *time, Column("builds", "number"), Column("runs", "number")], rows)


def _tails(record: Comparison) -> Table:
    rows = []
    for side in record.sides:
        if tail := side.tail:
            times_ms = tail.p95_ms, tail.p99_ms, tail.max_ms
            times = (f"{rounded(ms)} ms" if ms else "" for ms in times_ms)
            rows.append([side.label, *times, f"{tail.queries:,}"])
    figures = (Column(heading, "number") for heading in ("p95", "p99", "max", "queries"))
    return Table([Column(), *figures], rows)


def _inputs(record: Comparison) -> list[tuple[str, str]]:
    """Those that all sides share are listed once."""
    lines = {
        side.label: describe_inputs(build)
        for side in record.sides
        if (build := side.builds[0].build)
    }
    first = next(iter(lines.values()), [])
    if len(lines) == len(record.sides) and all(own == first for own in lines.values()):
        return [("input", line) for line in first]
    return [(f"input of {label}", line) for label, own in lines.items() for line in own]


def traces(record: Comparison) -> list[Trace | None]:
    return [one for side in record.sides for one in build_traces(side.builds, side.label)]
