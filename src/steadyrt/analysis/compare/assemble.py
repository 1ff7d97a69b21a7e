"""Sides as one record."""

from collections.abc import Sequence
from typing import NamedTuple

from steadyrt.analysis.compare import compare_rules
from steadyrt.analysis.compare.contrasts import contrasts, each_confidence
from steadyrt.analysis.sampling.levels import top_means
from steadyrt.analysis.sampling.shared_rules import mark_odd
from steadyrt.records.bench import Stop
from steadyrt.records.comparison import Comparison, Contrast, Design, Gate, Side
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.sampling import Metric
from steadyrt.stats.intervals import series_interval


class Question(NamedTuple):
    metric: Metric
    margin: float
    limit: float | None = None
    """The slowdown that fails the gate."""


def analyse_comparison(
    sides: list[Side],
    question: Question,
    design: Design,
    stop: Stop | None = None,
    findings: Sequence[Finding] = (),
) -> Comparison:
    sequential = stop is not None and stop.precision is not None
    for side in sides:
        mark_odd(side.builds)
        means = top_means(side.builds)
        side.time_ms = series_interval(float(means.mean()), means.tolist(), sequential=False)
    found = contrasts(sides, question.margin, sequential=sequential)
    record = Comparison(
        ratio=found[0].ratio,
        verdict=found[0].verdict,
        contrasts=found,
        confidence=each_confidence(len(sides)),
        margin=question.margin,
        metric=question.metric,
        design=design,
        gate=None if question.limit is None else _gate(found, question.limit),
        sides=sides,
        stop=stop,
    )
    record.findings = by_severity([*findings, *compare_rules.apply(record)])
    return record


def _gate(found: Sequence[Contrast], limit: float) -> Gate:
    if any(compare_rules.fails(contrast, limit) for contrast in found):
        return Gate(limit, False)
    return Gate(limit, all(compare_rules.clears(contrast, limit) for contrast in found) or None)
