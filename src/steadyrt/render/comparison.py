"""A comparison as text."""

from steadyrt.records.comparison import Comparison, Contrast
from steadyrt.render.conditions import describe_inputs, describe_runtime
from steadyrt.render.document import Block, Column, Facts, Section, Table, Title, Topic
from steadyrt.render.origin import builds_read_line
from steadyrt.render.text import TIME_NAMES, counted, duration, percent, rounded, supported

_DESIGNS = {"interleaved": "interleaved", "alternating": "one process at a time", "separate": ""}


def comparison_section(record: Comparison) -> Section:
    answers = [_answer(contrast, record) for contrast in record.contrasts]
    read = builds_read_line(build for side in record.sides for build in side.builds)
    return Section(
        [
            Title(side.name, describe_runtime(side.builds[0], side.options), side.label)
            for side in record.sides
        ],
        [_gate(record), *answers, _method(record)],
        [
            Block(Topic.COMPARISON, _table(record)),
            Block(Topic.COMPARISON, _tails(record)),
            Block(Topic.DETAILS, Facts([*_inputs(record), read])),
        ],
        record.findings,
        names_sources=True,
    )


def _answer(contrast: Contrast, record: Comparison) -> str:
    if not contrast.comparable:
        return f"{contrast.label} cannot be compared with A, so there is no verdict."
    value, interval = supported(contrast.ratio)
    label, change = contrast.label, percent(abs(contrast.ratio.value - 1))
    verdict = {
        "faster": f"{label} is faster than A, by {change}",
        "slower": f"{label} is slower than A, by {change}",
        "equivalent": f"{label} is equivalent to A, within ±{record.margin * 100:g}%",
        "inconclusive": f"{label} against A is inconclusive",
    }[contrast.verdict]
    if contrast.verdict == "inconclusive" and record.gate and record.gate.passed:
        verdict = f"No difference shows between {label} and A"
    if contrast.ratio.low is None:
        return f"{verdict}: it took {value} times as long, with no interval."
    return f"{verdict}: it takes {value} times as long ({interval})."


def _gate(record: Comparison) -> str:
    if not record.gate:
        return ""
    if not record.gate.passed:
        return "The gate is undecided." if record.gate.passed is None else "The gate failed."
    return f"The gate passed: a slowdown of over {record.gate.limit * 100:g}% is ruled out."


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
    if len(record.contrasts) > 1:
        parts.append(
            f"Each ratio has a {record.confidence:.1%} interval, so that all hold together with "
            "95% confidence."
        )
    return " ".join(parts)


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
