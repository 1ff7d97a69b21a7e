"""Why a comparison has no verdict, and what would give it one."""

import math
from collections.abc import Iterator

from steadyrt.records.comparison import Allowance, Comparison, Contrast, Side
from steadyrt.records.figures import Estimate
from steadyrt.records.finding import Finding
from steadyrt.stats.intervals import t_factor
from steadyrt.stats.ratios import judge
from steadyrt.stats.rebuilds import MAX_PLANNED, units_needed


def inconclusive(record: Comparison) -> Iterator[Finding]:
    """A side has too few runs for an interval, or the interval allows no verdict."""
    if record.gate and record.gate.passed:
        return
    first, *others = record.sides
    for side, contrast in zip(others, record.contrasts, strict=True):
        if contrast.verdict != "inconclusive" or not contrast.comparable:
            continue
        measured = contrast.measured or contrast.ratio
        if measured.high is None:
            yield _too_few_runs(record, contrast, (first, side))
            continue
        if contrast.allowance:
            yield _within_allowance(contrast, contrast.allowance)
        if judge(measured, record.margin) == "inconclusive":
            yield _too_noisy(record, contrast, measured)


def without_allowance(added: Allowance) -> str:
    """Return how to do without each part of an allowance."""
    remedies = []
    if added.drift:
        remedies.append(
            "Measure the sides in turns, or give compare both models. If the machine's speed "
            f"changes by less than {added.drift * 100:g}%, say so with --drift."
        )
    if added.single_builds:
        remedies.append(
            "Compare five builds of each. To judge these builds alone, pass --build-sd 0."
        )
    return " ".join(remedies)


def _more_runs(record: Comparison) -> str:
    return "--runs" if record.stop and record.stop.reason == "runs" else "--max-time"


def _too_few_runs(record: Comparison, contrast: Contrast, sides: tuple[Side, Side]) -> Finding:
    lone = [side.label for side, count in zip(sides, contrast.units, strict=True) if count < 2]
    return Finding(
        id="too-few-runs",
        severity="warning",
        message=f"{' and '.join(lone)} {'has' if len(lone) == 1 else 'have'} one run, "
        "and however many queries it holds, one run cannot show how much processes differ.",
        remedy=f"Raise {_more_runs(record)}."
        if contrast.order == "together"
        else "Collect five or more runs of each, in fresh processes and in turn (A, B, B, A and "
        "so on). Put each one's files in a folder.",
    )


def _within_allowance(contrast: Contrast, added: Allowance) -> Finding:
    causes = {"a drift of the machine": added.drift, "a lucky build": added.single_builds}
    return Finding(
        id="within-allowance",
        severity="warning",
        message=f"A small difference between {contrast.label} and A can come from "
        f"{' or '.join(cause for cause, applies in causes.items() if applies)}. More runs of the "
        "same kind cannot rule that out.",
        remedy=without_allowance(added),
    )


def _too_noisy(record: Comparison, contrast: Contrast, ratio: Estimate) -> Finding:
    assert ratio.high
    count, units = min(contrast.units), f"{contrast.unit}s"
    freedom = count - 1 if contrast.paired else 2 * (count - 1)
    sd = math.log(ratio.high / ratio.value) * math.sqrt(count)
    sd /= t_factor(freedom, record.confidence)
    # Whatever the truth, an interval this narrow either leaves 1 or fits in the margin.
    needed = units_needed(sd, record.margin / 2, record.confidence)
    amount = f"about {_roughly(max(needed, count + 1)):,}" if needed else f"over {MAX_PLANNED:,}"
    remedy = f"Collect more {units}"
    if contrast.order == "together":
        remedy = f"Raise {'--builds' if contrast.unit == 'build' else _more_runs(record)}"
    widest = max(ratio.high - 1, 1 - (ratio.low or 1))
    if widest <= 1 and not contrast.allowance:
        remedy += f", or pass --margin {math.ceil(widest * 100)}% if that is close enough"
    return Finding(
        id="inconclusive",
        severity="warning",
        message=f"The {units} are too noisy to tell whether {contrast.label} differs from A or is "
        f"within {record.margin * 100:g}% of it. That needs {amount} {units} of each, and there "
        f"are {count}.",
        remedy=f"{remedy}.",
    )


def _roughly(count: int) -> int:
    return int(float(f"{count:.2g}"))
