"""A comparison's verdicts as sentences that claim no more than the runs show."""

import math

from steadyrt.commands.compare.allowances import origin
from steadyrt.commands.compare.gate import narrowed
from steadyrt.records.comparison import Allowance, Comparison, Contrast, HeavyTail, Verdict
from steadyrt.records.figures import Estimate
from steadyrt.render.text import percent, supported
from steadyrt.stats.ratios import judge

_SD_SOURCES = {
    "measured": "that of the other side's builds",
    "given": "--build-sd",
    "assumed": "assumed; --build-sd sets it",
}


def answers(contrast: Contrast, record: Comparison) -> list[str]:
    label, ratio = contrast.label, contrast.ratio
    if not contrast.comparable:
        return [f"{label} cannot be compared with A, so there is no verdict."]
    verdict = _claim(label, contrast.verdict, ratio, record.margin)
    if contrast.verdict != "inconclusive" and (scope := narrowed([contrast])):
        verdict = f"{scope.strip().capitalize()}, {verdict}"
    if contrast.verdict == "inconclusive" and record.gate and record.gate.passed:
        verdict = f"No difference shows between {label} and A"
    if ratio.low is None:
        return [f"{verdict}: it took {supported(ratio)[0]} times as long, with no interval."]
    more = _bounds(contrast) if contrast.verdict == "inconclusive" else _models(contrast, record)
    return [
        f"{verdict}: it takes {_times(ratio)}. {more}".strip(),
        _allowance(contrast, contrast.allowance, record.margin) if contrast.allowance else "",
        _tail(label, contrast.heavy_tail, record.margin) if contrast.heavy_tail else "",
    ]


def gate_answer(record: Comparison) -> str:
    if not record.gate:
        return ""
    if not record.gate.passed:
        return "The gate is undecided." if record.gate.passed is None else "The gate failed."
    limit = f"{record.gate.limit * 100:g}%"
    return f"The gate passed: a slowdown of over {limit} is ruled out{narrowed(record.contrasts)}."


def _claim(label: str, verdict: Verdict, ratio: Estimate, margin: float) -> str:
    change = percent(abs(ratio.value - 1))
    return {
        "faster": f"{label} is faster than A, by {change}",
        "slower": f"{label} is slower than A, by {change}",
        "equivalent": f"{label} is equivalent to A, within ±{margin * 100:g}%",
        "inconclusive": f"{label} against A is inconclusive",
    }[verdict]


def _times(ratio: Estimate) -> str:
    value, interval = supported(ratio)
    return f"{value} times as long ({interval})"


def _bounds(contrast: Contrast) -> str:
    slower, faster = (contrast.ratio.high or 1) - 1, 1 - (contrast.ratio.low or 1)
    scope = narrowed([contrast])
    return f"So{scope} it is at most {_up(slower)} slower, and at most {_up(faster)} faster."


def _up(share: float) -> str:
    """Round a bound outwards."""
    step = 10.0 ** (math.floor(math.log10(max(share, 0.001))) - 1)
    return percent(math.ceil(share / step) * step)


def _models(contrast: Contrast, record: Comparison) -> str:
    """Return what a verdict about some runs or builds says of the models."""
    if contrast.scope not in ("builds", "runs"):
        return ""
    if contrast.model_verdict == contrast.verdict:
        return "That is also beyond the allowances for drift and for a lucky build."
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
    return f"{text} These runs alone give {_times(measured)}."


def _tail(label: str, tail: HeavyTail, margin: float) -> str:
    claim = _claim(label, tail.median_verdict, tail.median_ratio, margin)
    text = f"Long queries make the mean noisy. By the median, {claim}: {_times(tail.median_ratio)}."
    if spikes := tail.spikes:
        ours, theirs = map(percent, spikes.rates)
        chance = "more than chance explains" if spikes.differ else "which chance can explain"
        text += f" Queries over twice the median are {ours} of A's and {theirs} of {label}'s"
        text += "." if ours == theirs else f", {chance}."
    return text
