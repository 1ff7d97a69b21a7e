"""Slow queries within a steady state, a second mode or stalls, against the usual ones."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Literal

import numpy as np

from steadyrt.analysis.sampling.run_means import first_steady
from steadyrt.analysis.warmup.attribution import attribute
from steadyrt.analysis.warmup.windows import Window, of_queries, pooled
from steadyrt.records.columns import Mask, Queries
from steadyrt.records.file_run import FileRun
from steadyrt.records.warmup import Change
from steadyrt.stats.series import outlying

# Every machine has shorter stalls.
STALL_FACTOR = 5


def irregular(runs: Sequence[FileRun], on_gpu: bool) -> list[Change | None]:
    return [
        _change("two-modes", _slow_mode, runs, on_gpu),
        _change("stalls", _stalls, runs, on_gpu),
    ]


def _slow_mode(run: FileRun, queries: Queries, first: int) -> Mask:
    middle_ms = (run.modes.fast_ms + run.modes.slow_ms) / 2 if run.modes else np.inf
    return queries.latency_ms[first:] > middle_ms


def _stalls(run: FileRun, queries: Queries, first: int) -> Mask:
    """As the caller sees them, since a stall of the host's can lie outside the GPU's events."""
    times = (queries.latency_ms if queries.round_trip_ms is None else queries.round_trip_ms)[first:]
    return outlying(times) & (times > STALL_FACTOR * np.median(times))


def _change(
    kind: Literal["two-modes", "stalls"],
    find: Callable[[FileRun, Queries, int], Mask],
    runs: Sequence[FileRun],
    on_gpu: bool,
) -> Change | None:
    usual, slow, shares = list[Window](), list[Window](), []
    for run in runs:
        if not run.samples:
            continue
        first = min(first_steady(run), len(run.samples.start_ms) - 1)
        found = find(run, run.samples, first)
        shares.append(float(found.mean()))
        if found.any() and not found.all():
            for windows, chosen in ((usual, ~found), (slow, found)):
                part = np.r_[np.zeros(first, bool), chosen]
                windows.append(of_queries(run.samples, part, run.telemetry, as_caller=True))
    if not slow or pooled(slow).time_ms <= pooled(usual).time_ms:
        return None
    before, after = pooled(usual), pooled(slow)
    return Change(
        kind=kind,
        before_ms=before.time_ms,
        after_ms=after.time_ms,
        query_share=fmean(shares),
        evidence=attribute(before, after, on_gpu=on_gpu, by_run=False),
    )
