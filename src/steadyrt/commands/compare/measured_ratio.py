"""The ratio of two sides as their runs show it, paired where the order of the runs allows."""

import math
from collections import defaultdict
from statistics import fmean
from typing import NamedTuple

import numpy as np

from steadyrt.analysis.sampling.levels import dates_s, query_noise, runs_of, top_means
from steadyrt.records.columns import Column
from steadyrt.records.comparison import Order, Side
from steadyrt.records.figures import Estimate
from steadyrt.stats.pairing import Pairs, pair_by_time
from steadyrt.stats.ratios import paired_ratio, unpaired_ratio

CONFIDENCE = 0.95


class Measured(NamedTuple):
    ratio: Estimate
    order: Order
    paired: bool
    units: tuple[int, int]


def each_confidence(sides: int) -> float:
    """Bonferroni's correction."""
    return 1 - (1 - CONFIDENCE) / (sides - 1)


def measured_ratio(a: Side, b: Side, confidence: float, *, sequential: bool) -> Measured:
    """`sequential` says that the number of rounds was chosen by looking at this interval."""
    order: Order = "together"
    if a.live and b.live:
        builds = max(len(a.builds), len(b.builds))
        ours, theirs = _by_round(a, builds), _by_round(b, builds)
    else:
        ours, theirs = top_means(a.builds), top_means(b.builds)
        order, pairs = ("consecutive", None) if a.live or b.live else _by_date(a, b)
        if not pairs:
            ratio = unpaired_ratio(ours, theirs, confidence, (_noise(a), _noise(b)))
            return Measured(ratio, order, False, (len(ours), len(theirs)))
        # Neighbouring pairs are not quite independent, so these get the wider interval.
        (ours, theirs), sequential = pairs.values(ours, theirs), True
    ratio = paired_ratio(ours, theirs, confidence, sequential=sequential)
    return Measured(ratio, order, True, (len(ours), len(theirs)))


def _by_round(side: Side, builds: int) -> Column:
    """Rounds go through the builds in turn, and those that share builds count as one."""
    means = defaultdict(list)
    for run in runs_of(side.builds):
        assert run.round is not None
        means[run.round % builds if builds > 1 else run.round].append(run.mean_ms)
    return np.array([fmean(means[key]) for key in sorted(means)])


def _by_date(a: Side, b: Side) -> tuple[Order, Pairs | None]:
    runs = runs_of(a.builds), runs_of(b.builds)
    a_s, b_s = map(dates_s, runs)
    if not (a_s and b_s) or len({*a_s, *b_s}) == 1:
        return "unknown", None
    if len(a_s) + len(b_s) < sum(map(len, runs)):
        is_apart = max(a_s) < min(b_s) or max(b_s) < min(a_s)
        return "consecutive" if is_apart else "unknown", None
    of_runs, builds = pair_by_time(a_s, b_s), max(len(a.builds), len(b.builds))
    if of_runs and 1 < builds < of_runs.size:
        # The builds are the units, and the runs of each are mixed with those of the other side.
        return "alternate", None
    pairs = pair_by_time(_top_seconds(a), _top_seconds(b))
    return "alternate" if pairs or of_runs else "consecutive", pairs


def _top_seconds(side: Side) -> list[float]:
    if len(side.builds) == 1:
        return dates_s(side.builds[0].runs)
    return [fmean(dates_s(build.runs)) for build in side.builds]


def _noise(side: Side) -> float:
    """A few runs can agree, by luck, better than their own queries allow."""
    runs = runs_of(side.builds)
    return math.sqrt(query_noise(runs) * len(top_means(side.builds)) / len(runs))
