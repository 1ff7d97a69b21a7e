"""Sides as one record."""

from collections.abc import Sequence

from steadyrt.analysis.sampling.levels import top_means
from steadyrt.analysis.sampling.shared_rules import mark_odd
from steadyrt.analysis.sampling.tail import tail_of
from steadyrt.commands.compare import findings as compare_rules
from steadyrt.commands.compare.contrasts import contrasts
from steadyrt.commands.compare.differences import Conditions, find_differences, mixed_runs
from steadyrt.commands.compare.gate import far_runs, judge_gate
from steadyrt.commands.compare.measured_ratio import each_confidence
from steadyrt.commands.compare.question import Question
from steadyrt.records.bench import Stop
from steadyrt.records.comparison import Comparison, Design, Side
from steadyrt.records.finding import Finding, by_severity
from steadyrt.stats.intervals import series_interval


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
        side.tail = tail_of(side.builds, question.metric)
    found = contrasts(sides, question, sequential=sequential)
    conditions = {side.label: conditions_of(side) for side in sides}
    differences = [*find_differences(sides, conditions), *mixed_runs(sides), *far_runs(sides)]
    for contrast in found:
        if any(one.label == contrast.label for one in question.obstacles(differences)):
            contrast.comparable, contrast.heavy_tail = False, None
            contrast.verdict = contrast.model_verdict = "inconclusive"
    record = Comparison(
        ratio=found[0].ratio,
        verdict=found[0].verdict,
        scope=found[0].scope,
        model_verdict=found[0].model_verdict,
        contrasts=found,
        confidence=each_confidence(len(sides)),
        margin=question.margin,
        metric=question.metric,
        design=design,
        differences=differences,
        allowed=list(question.allowed),
        sides=sides,
        stop=stop,
    )
    why = None
    if question.limit is not None:
        record.gate, why = judge_gate(record, question.limit)
    record.findings = by_severity([why, *findings, *compare_rules.apply(record)])
    return record


def conditions_of(side: Side) -> list[Conditions]:
    return [Conditions(build.conditions, build.model, build.build) for build in side.builds]
