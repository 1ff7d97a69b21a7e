"""Queries after pauses, and in other loops, against those back to back in the same pass."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from steadyrt.commands.warmup.attribution import attributed
from steadyrt.commands.warmup.windows import Window, of_queries, pooled
from steadyrt.records.columns import Column, Queries, Telemetry
from steadyrt.records.figures import Estimate
from steadyrt.records.warmup import Change, Pause, Step
from steadyrt.stats.intervals import mean_interval, t_factor
from steadyrt.stats.ratios import paired_ratio

SLOWDOWN = 0.05


class Stretch(NamedTuple):
    queries: Queries
    first: int
    """The queries before this one did not yet follow a pause, or were a lead-in."""
    telemetry: Telemetry | None = None

    def window(self) -> Window:
        return of_queries(self.queries, slice(self.first, None), self.telemetry, as_caller=True)

    def period_ms(self) -> float:
        ends = self.queries.end_ms
        return float(ends[-1] - ends[self.first - 1]) / (len(ends) - self.first)

    def caller_ms(self) -> float:
        return float(self.queries.caller_ms[self.first :].mean())


Sweep = Mapping[float, Sequence[Stretch]]
"""For each pause in milliseconds, from 0 upwards, a stretch from each pass."""


def analyse_sweep(sweep: Sweep) -> list[Pause]:
    windows = {pause: [one.window() for one in passes] for pause, passes in sweep.items()}
    times = {pause: np.array([w.time_ms for w in passes]) for pause, passes in windows.items()}
    overall = {pause: pooled(passes) for pause, passes in windows.items()}
    return [
        Pause(
            pause_ms=pause,
            time_ms=mean_interval(times[pause]),
            ratio=paired_ratio(times[0], times[pause], 0.95, sequential=False),
            compute_ms=overall[pause].compute_ms,
            gpu_mhz=overall[pause].gpu_mhz,
            samples=[stretch.queries for stretch in passes],
        )
        for pause, passes in sweep.items()
    ]


def slowdown_from(idle: Sequence[Pause]) -> float | None:
    """The first pause that is slower beyond doubt, after which none is as fast as before."""
    for index, pause in enumerate(idle):
        stays = all(later.ratio.value > 1 + SLOWDOWN for later in idle[index:])
        if stays and (pause.ratio.low or 0) > 1:
            return pause.pause_ms
    return None


def idle_change(sweep: Sweep, idle: Sequence[Pause], *, on_gpu: bool) -> Change:
    """At the longest pause that is slower beyond doubt."""
    worst = max(pause.pause_ms for pause in idle if (pause.ratio.low or 0) > 1)
    busy, rested = (pooled([stretch.window() for stretch in sweep[at]]) for at in (0, worst))
    return attributed("after-pause", busy, rested, on_gpu=on_gpu)


def analyse_ladder(ladder: Mapping[Any, Sequence[Stretch]]) -> list[Step]:
    """Pipelined, a query's time is the inverse of the throughput. Otherwise it is the caller's."""
    steps: list[Step] = []
    earlier: Column | None = None
    for name, passes in ladder.items():
        times = np.array(
            [one.period_ms() if name == "trtexec" else one.caller_ms() for one in passes]
        )
        added = None if earlier is None else _difference(times - earlier)
        steps.append(Step(name=name, time_ms=mean_interval(times), added_ms=added))
        earlier = times
    return steps


def _difference(values: Column) -> Estimate:
    mean = float(values.mean())
    if len(values) < 2:
        return Estimate(mean)
    margin = t_factor(len(values) - 1) * float(values.std(ddof=1) / np.sqrt(len(values)))
    return Estimate(mean, mean - margin, mean + margin)
