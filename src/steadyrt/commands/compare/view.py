"""Shows a comparison as text. Its sentences claim no more than the runs show."""

import math
from collections.abc import Iterator

from steadyrt.analysis.run_findings import describe_unseen_share
from steadyrt.analysis.sampling.run_means import runs_of
from steadyrt.commands.compare.gate import scope_words
from steadyrt.commands.compare.headline import decision
from steadyrt.commands.compare.items import batch_of, decides_by_items
from steadyrt.commands.compare.output_text import disagreements, output_facts
from steadyrt.commands.compare.ratios import origin
from steadyrt.records.comparison import Allowance, Comparison, Contrast, HeavyTail, Verdict
from steadyrt.records.figures import Estimate
from steadyrt.render.conditions import describe_inputs, describe_runtime
from steadyrt.render.document import Block, Facts, Heading, Section, Table, Title, Topic
from steadyrt.render.numbers import (
    TIME_NAMES,
    duration,
    format_estimate,
    percent,
    rounded,
    with_interval,
)
from steadyrt.render.origins import builds_read_line
from steadyrt.render.text import counted
from steadyrt.render.traces import Trace, build_traces
from steadyrt.stats.ratios import judge

_DESIGNS = {"interleaved": ", interleaved", "alternating": ", one process at a time"}
_SD_SOURCES = {
    "measured": "that of the other side's builds",
    "given": "--build-sd",
    "assumed": "assumed; --build-sd sets it",
}


def sections(record: Comparison, most: int | None) -> list[Section]:
    sides = record.sides
    titles = [Title(s.name, describe_runtime(s.builds[0], s.options), s.label) for s in sides]
    verdicts = [line for contrast in record.contrasts for line in _verdict(contrast, record)]
    answers = [*_headlines(record), *verdicts, " ".join(_method(record))]
    read = builds_read_line(build for side in sides for build in side.builds)
    blocks = [
        Block(Topic.RESULT, _table(record)),
        Block(Topic.COMPARISON, _tails(record)),
        Block(Topic.COMPARISON, Facts(output_facts(record))),
        Block(Topic.DETAILS, Facts([*_inputs(record), read])),
    ]
    return [Section(titles, answers, blocks, record.findings, names_sources=True)]


def _headlines(record: Comparison) -> list[str]:
    """Return what comes before the verdicts. The first paragraph names any wrong outputs."""
    gate, wrong = _gate_answer(record), disagreements(record)
    if record.ranking:
        return [f"{gate} {decision(record, record.ranking)}".strip(), wrong]
    return [f"{gate} {wrong}".strip()]


def _gate_answer(record: Comparison) -> str:
    if not record.gate:
        return ""
    gate, parts = record.gate, []
    if not gate.passed:
        start = "The gate is undecided" if gate.passed is None else "The gate failed"
        judged = (s for s in record.sides if s.accuracy and s.accuracy.passed is gate.passed)
        labels = " and ".join(side.label for side in judged) if gate.accuracy_limits else ""
        if not labels or record.ranking:
            return f"{start}."
        how = "could not be judged by" if gate.passed is None else "do not meet"
        return f"{start}: the outputs of {labels} {how} {gate.accuracy_limits}."
    if gate.limit is not None:
        scope = scope_words(record.contrasts)
        parts.append(f"a slowdown of over {gate.limit * 100:g}% is ruled out{scope}")
    if gate.accuracy_limits:
        labels = " and ".join(side.label for side in record.sides if side.accuracy)
        is_generated = any(side.outputs and side.outputs.is_generated for side in record.sides)
        inputs = ", on generated inputs" if is_generated else ""
        parts.append(f"the outputs of {labels} meet {gate.accuracy_limits}{inputs}")
    return f"The gate passed: {', and '.join(parts)}."


def _verdict(contrast: Contrast, record: Comparison) -> list[str]:
    label, ratio = contrast.label, contrast.ratio
    if not contrast.comparable:
        return [f"{label} cannot be compared with A, so there is no verdict."]
    if not (items := _items(contrast, record)):
        return _time_verdict(contrast, record)
    if not decides_by_items(record.metric):
        return [*_time_verdict(contrast, record), items]
    added = contrast.allowance
    return [
        f"{items} A query takes {_times(ratio)}.",
        _allowance(contrast, added, record.margin) if added else "",
    ]


def _items(contrast: Contrast, record: Comparison) -> str:
    """Return the verdict in items per second, if the side's batch differs from A's."""
    label, ratio, verdict = contrast.label, contrast.items_ratio, contrast.items_verdict
    of_a, own = (batch_of(side) for side in record.sides if side.label in ("A", label))
    if not ratio or of_a == own:
        return ""
    if verdict == "inconclusive":
        claim = f"the items per second of {label} and A cannot be told apart"
    elif verdict == "equivalent":
        claim = f"{label} serves as many items per second as A, within ±{record.margin * 100:g}%"
    else:
        amount = f"{percent(abs(ratio.value - 1))} {'more' if verdict == 'faster' else 'fewer'}"
        claim = f"{label} serves {amount} items per second than A"
    start = f"At batch {own:g} against {of_a:g}{scope_words([contrast])}"
    return f"{start}, {claim}: {with_interval(ratio, 'times as many')}."


def _time_verdict(contrast: Contrast, record: Comparison) -> list[str]:
    label, ratio, scope = contrast.label, contrast.ratio, scope_words([contrast])
    claim = _claim(label, contrast.verdict, ratio, record.margin)
    if record.metric == "p99":
        claim = f"{claim}{',' if contrast.verdict != 'inconclusive' else ''} at p99"
    if contrast.verdict != "inconclusive" and scope:
        claim = f"{scope.strip().capitalize()}, {claim}"
    if contrast.verdict == "inconclusive" and record.gate and record.gate.rules_out_slowdown:
        claim = f"No difference was found between {label} and A"
    if ratio.low is None or ratio.high is None:
        return [f"{claim}: it took {_times(ratio)}, with no interval."]
    if contrast.verdict == "inconclusive":
        slower, faster = _rounded_up(ratio.high - 1), _rounded_up(1 - (ratio.low or 1))
        more = f"So{scope} it is at most {slower} slower, and at most {faster} faster."
    else:
        more = _about_models(contrast, record)
    return [
        f"{claim}: it takes {_times(ratio)}. {more}".strip(),
        _allowance(contrast, contrast.allowance, record.margin) if contrast.allowance else "",
        _heavy_tail(label, contrast.heavy_tail, record.margin) if contrast.heavy_tail else "",
    ]


def _claim(label: str, verdict: Verdict, ratio: Estimate, margin: float) -> str:
    if verdict == "inconclusive":
        return f"{label} compared with A is inconclusive"
    if verdict == "equivalent":
        return f"{label} is equivalent to A, within ±{margin * 100:g}%"
    return f"{label} is {verdict} than A, by {percent(abs(ratio.value - 1))}"


def _times(ratio: Estimate) -> str:
    return with_interval(ratio, "times as long")


def _rounded_up(share: float) -> str:
    step = 10.0 ** (math.floor(math.log10(max(share, 0.001))) - 1)
    return percent(math.ceil(share / step) * step)


def _about_models(contrast: Contrast, record: Comparison) -> str:
    """Return what a verdict about some runs or builds says about the models."""
    if contrast.scope not in ("builds", "runs"):
        return ""
    if contrast.model_verdict == contrast.verdict:
        return "That is also true with the allowances for drift and for a lucky build."
    if contrast.scope == "runs":
        return "The files have no dates, so a change in the machine is not ruled out."
    sides = (side for side in record.sides if side.label in ("A", contrast.label))
    if all(origin(side) in (None, "unknown") for side in sides):
        return ""
    return "For the models it is inconclusive, since a rebuild can have another speed."


def _allowance(contrast: Contrast, added: Allowance, margin: float) -> str:
    reasons = []
    if added.drift:
        reasons.append(f"a drift of the machine of up to {added.drift * 100:g}% (--drift)")
    if added.build_sd_source:
        sd = f"an sd of {percent(added.build_sd)} ({_SD_SOURCES[added.build_sd_source]})"
        reasons.append(f"rebuilds of {' and '.join(added.single_builds)} that differ with {sd}")
    text = f"The interval allows for {', and for '.join(reasons)}."
    measured = contrast.measured or contrast.ratio
    if contrast.verdict == "inconclusive" and (alone := judge(measured, margin)) != "inconclusive":
        claim = _claim(contrast.label, alone, measured, margin)
        return f"{text} In these runs alone, {claim}: {_times(measured)}."
    return f"{text} In these runs alone, it takes {_times(measured)}."


def _heavy_tail(label: str, tail: HeavyTail, margin: float) -> str:
    claim = _claim(label, tail.median_verdict, tail.median_ratio, margin)
    text = f"Long queries make the mean noisy. By the median, {claim}: {_times(tail.median_ratio)}."
    if spikes := tail.spikes:
        of_a, of_b = map(percent, spikes.rates)
        text += f" {of_a} of A's queries and {of_b} of {label}'s take over twice the median."
        if of_a != of_b:
            text += f" Chance {'cannot' if spikes.differ else 'can'} explain that difference."
    return text


def _method(record: Comparison) -> Iterator[str]:
    """Yield sentences on how the sides were measured, and on what the runs can miss."""
    sides, contrasts = record.sides, record.contrasts
    if stop := record.stop:
        rounds = max(len(runs_of(side.builds)) for side in sides if side.live)
        why = {
            "precision": f"; stopped on reaching ±{(stop.precision or 0) * 100:g}%",
            "decisive": "; stopped once the answer was beyond doubt",
            "max-time": f"; stopped at the time limit of {stop.max_time_s or 0:g} s",
            "interrupted": "; stopped by an interrupt",
            "failed": "; stopped by a failure",
        }.get(stop.reason, "")
        took = duration(stop.elapsed_s * 1e3)
        yield f"{counted(rounds, 'round')} in {took}{_DESIGNS.get(record.design, '')}{why}."
    if by_date := [contrast for contrast in contrasts if contrast.order == "alternate"]:
        pairs = min(min(contrast.units) for contrast in by_date)
        paired = f", and give {pairs} pairs" if all(c.paired for c in by_date) else ""
        yield f"By their dates, the runs were made alternately{paired}."
    if any(contrast.comparable and contrast.ratio.low is not None for contrast in contrasts):
        fewest_runs = min(len(runs_of(side.builds)) for side in sides)
        bounds = [describe_unseen_share(fewest_runs, "process")]
        if rebuilt := [len(side.builds) for side in sides if len(side.builds) > 1 and origin(side)]:
            bounds.append(describe_unseen_share(min(rebuilt), "build"))
        yield f"On each side, {', and '.join(bounds)}."
    if len(contrasts) > 1:
        level = f"{record.confidence:.1%}"
        yield f"Each ratio has a {level} interval, which gives 95% confidence for all together."


def _table(record: Comparison) -> Table:
    rows = []
    for side in record.sides:
        value, interval = format_estimate(side.time_ms) if side.time_ms else ("", "")
        runs, first = len(runs_of(side.builds)), side.builds[0].build
        builds = runs if first and first.tunes_at_load else len(side.builds)
        name = side.name if record.ranking else ""
        items = format_estimate(side.items_per_s)[0] if side.items_per_s else ""
        time_ms = value and f"{value} ms"
        rows.append([side.label, name, time_ms, interval, items, str(builds), str(runs)])
    time = Heading(TIME_NAMES[record.metric], "number"), Heading("95% interval")
    counts = Heading.numbers("items/s", "builds", "runs")
    return Table([Heading(), Heading("", "name"), *time, *counts], rows).compact()


def _tails(record: Comparison) -> Table:
    rows = []
    for side in record.sides:
        if tail := side.tail:
            # With fewer queries, the p99 is only the maximum again.
            times_ms = tail.p95_ms, tail.p99_ms if tail.queries >= 100 else None, tail.max_ms
            times = (f"{rounded(ms)} ms" if ms else "" for ms in times_ms)
            rows.append([side.label, *times, f"{tail.queries:,}"])
    return Table([Heading(), *Heading.numbers("p95", "p99", "max", "queries")], rows)


def _inputs(record: Comparison) -> list[tuple[str, str]]:
    """Return each side's inputs. If all sides have the same, list them once."""
    builds = {side.label: side.builds[0].build for side in record.sides}
    lines = {label: describe_inputs(build) for label, build in builds.items() if build}
    if all(builds.values()) and all(own == lines["A"] for own in lines.values()):
        return [("input", line) for line in lines["A"]]
    return [(f"input of {label}", line) for label, own in lines.items() for line in own]


def traces(record: Comparison) -> list[Trace | None]:
    return [one for side in record.sides for one in build_traces(side.builds, side.label)]
