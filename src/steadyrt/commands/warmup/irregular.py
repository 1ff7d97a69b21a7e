"""Slow queries within a steady state, a second mode or stalls, against the usual ones."""

from collections.abc import Callable, Sequence
from statistics import fmean

import numpy as np

from steadyrt.analysis.mixed_samples import levelled
from steadyrt.analysis.sampling.run_means import first_steady
from steadyrt.commands.warmup.attribution import attributed
from steadyrt.commands.warmup.windows import Window, of_queries, pooled
from steadyrt.records.columns import Mask, Queries
from steadyrt.records.file_run import FileRun
from steadyrt.records.warmup import Change, ChangeKind
from steadyrt.stats.series import outlying

# Every machine has shorter stalls.
STALL_FACTOR = 5


def irregular(runs: Sequence[FileRun], on_gpu: bool) -> list[Change | None]:
    steady = [
        (run, run.samples, min(first_steady(run), len(run.samples.start_ms) - 1))
        for run in runs
        if run.samples
    ]
    return [
        _change("two-modes", _slow_mode, steady, on_gpu),
        _change("stalls", _stalls, steady, on_gpu),
    ]


def _slow_mode(run: FileRun, queries: Queries, first: int) -> Mask:
    middle_ms = (run.modes.fast_ms + run.modes.slow_ms) / 2 if run.modes else np.inf
    return levelled(queries)[first:] > middle_ms


def _stalls(run: FileRun, queries: Queries, first: int) -> Mask:
    """As the caller sees them, since a stall of the host's can lie outside the GPU's events."""
    times = levelled(queries, queries.caller_ms)[first:]
    return outlying(times) & (times > STALL_FACTOR * np.median(times))


def _change(
    kind: ChangeKind,
    find: Callable[[FileRun, Queries, int], Mask],
    steady: Sequence[tuple[FileRun, Queries, int]],
    on_gpu: bool,
) -> Change | None:
    usual, slow, shares = list[Window](), list[Window](), []
    for run, queries, first in steady:
        found = find(run, queries, first)
        shares.append(float(found.mean()))
        if found.any() and not found.all():
            for windows, chosen in ((usual, ~found), (slow, found)):
                part = np.r_[np.zeros(first, bool), chosen]
                windows.append(of_queries(queries, part, run.telemetry, as_caller=True))
    if not slow:
        return None
    before, after = pooled(usual), pooled(slow)
    if after.time_ms <= before.time_ms:
        return None
    change = attributed(kind, before, after, on_gpu=on_gpu)
    change.query_share = fmean(shares)
    return change
