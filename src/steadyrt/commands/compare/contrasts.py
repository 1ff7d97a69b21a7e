"""Each side against the first: the ratio, the verdict, and what the verdict is about."""

from collections.abc import Sequence

from steadyrt.commands.compare.allowances import allowance, with_allowance
from steadyrt.commands.compare.heavy_tails import heavy_tail
from steadyrt.commands.compare.measured_ratio import each_confidence, measured_ratio
from steadyrt.commands.compare.question import Question
from steadyrt.records.comparison import Contrast, Side
from steadyrt.stats.ratios import judge


def contrasts(sides: Sequence[Side], question: Question, *, sequential: bool) -> list[Contrast]:
    first, *others = sides
    confidence = each_confidence(len(sides))
    return [_contrast(first, other, question, confidence, sequential) for other in others]


def _contrast(
    a: Side, b: Side, question: Question, confidence: float, sequential: bool
) -> Contrast:
    measured = measured_ratio(a, b, confidence, sequential=sequential)
    added, scope = allowance(a, b, measured.order, question, for_models=False)
    widest, _ = allowance(a, b, measured.order, question, for_models=True)
    ratio = with_allowance(measured.ratio, added, confidence)
    contrast = Contrast(
        label=b.label,
        ratio=ratio,
        verdict=judge(ratio, question.margin),
        paired=measured.paired,
        unit="build" if max(len(a.builds), len(b.builds)) > 1 else "run",
        units=measured.units,
        order=measured.order,
        scope=scope,
        model_verdict=judge(with_allowance(measured.ratio, widest, confidence), question.margin),
        measured=measured.ratio,
        allowance=added if added.drift or added.single_builds else None,
    )
    if contrast.verdict == "inconclusive" and question.metric != "median":
        contrast.heavy_tail = heavy_tail(a, b, contrast, question.margin, confidence)
    return contrast
