"""Finds the best of three or more sides, and whether the runs show that it is the best."""

from collections.abc import Callable, Collection, Sequence
from statistics import fmean

from steadyrt.commands.compare.disagreement import is_wrong
from steadyrt.records.comparison import Contrast, Ranking, Side


def candidates(sides: Sequence[Side], unlike: Collection[str], has_limits: bool) -> list[Side]:
    """Return the sides that may be recommended, the fastest first."""

    def is_usable(side: Side) -> bool:
        is_unchecked = has_limits and side.accuracy is not None and not side.accuracy.passed
        return not (side.label in unlike or is_wrong(side) or is_unchecked)

    usable = filter(is_usable, sides)
    return sorted(usable, key=lambda side: fmean(build.mean_ms for build in side.builds))


def rank(
    ordered: Sequence[Side], by_items: bool, contrast: Callable[[Side, Side], Contrast]
) -> Ranking:
    """Compare the first side with each other one.

    A wrong side is shown to be the best only if it beats the truly best one. That is one of as many
    comparisons as there are with A, so the same confidence level serves.
    """
    best, *others = ordered
    behind = [contrast(best, other) for other in others]
    is_shown = all(one.verdict == "slower" for one in behind)
    return Ranking(best=best.label, by_items=by_items, shown=is_shown, others=behind)
