"""Each side against the first, from the top level that was sampled."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from steadyrt.analysis.sampling.levels import query_noise, runs_of, top_means
from steadyrt.records.columns import Column
from steadyrt.records.comparison import Contrast, Side
from steadyrt.stats.ratios import judge, paired_ratio, unpaired_ratio

CONFIDENCE = 0.95


def each_confidence(sides: int) -> float:
    """Bonferroni's correction."""
    return 1 - (1 - CONFIDENCE) / (sides - 1)


def contrasts(sides: Sequence[Side], margin: float, *, sequential: bool) -> list[Contrast]:
    """`sequential` says that the number of rounds was chosen by looking at these intervals."""
    first, *others = sides
    confidence = each_confidence(len(sides))
    return [_contrast(first, other, margin, confidence, sequential) for other in others]


def _contrast(a: Side, b: Side, margin: float, confidence: float, sequential: bool) -> Contrast:
    builds, paired = max(len(a.builds), len(b.builds)), a.live and b.live
    if paired:
        ours, theirs = _by_round(a, builds), _by_round(b, builds)
        ratio = paired_ratio(ours, theirs, confidence, sequential=sequential)
    else:
        ours, theirs = top_means(a.builds), top_means(b.builds)
        ratio = unpaired_ratio(ours, theirs, confidence, (_noise(a), _noise(b)))
    return Contrast(
        label=b.label,
        ratio=ratio,
        verdict=judge(ratio, margin),
        paired=paired,
        unit="build" if builds > 1 else "run",
        units=(len(ours), len(theirs)),
    )


def _by_round(side: Side, builds: int) -> Column:
    """Rounds go through the builds in turn, and those that share builds count as one."""
    means = defaultdict(list)
    for run in runs_of(side.builds):
        assert run.round is not None
        means[run.round % builds if builds > 1 else run.round].append(run.mean_ms)
    return np.array([fmean(means[key]) for key in sorted(means)])


def _noise(side: Side) -> float:
    """A few runs can agree, by luck, better than their own queries allow."""
    runs = runs_of(side.builds)
    return math.sqrt(query_noise(runs) * len(top_means(side.builds)) / len(runs))
