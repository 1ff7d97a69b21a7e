"""Finds how the time changes: at the start of a run, across runs, and after a pause."""

import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, median
from typing import Any, NamedTuple

import numpy as np

from steadyrt.analysis.bench.estimates import median_cold_start
from steadyrt.analysis.files.clock_logs import while_busy
from steadyrt.analysis.mixed_samples import normalised_times
from steadyrt.analysis.sampling.run_means import first_steady, run_mean
from steadyrt.commands.warmup import attribution
from steadyrt.commands.warmup.attribution import Window, query_window
from steadyrt.records.columns import Column, Mask, Queries, Telemetry
from steadyrt.records.figures import Estimate
from steadyrt.records.file_run import ClockLog, FileRun
from steadyrt.records.options import Metric
from steadyrt.records.run import ColdStart
from steadyrt.records.warmup import Change, ChangeKind, ClockPhase, Pause, Step, Warmup
from steadyrt.stats.intervals import mean_interval, t_factor
from steadyrt.stats.ratios import paired_ratio
from steadyrt.stats.series import outlying
from steadyrt.stats.steady_state import CLOCK_BAND, MIN_RUNS, find_plateau, first_steady_run

SAFETY_FACTOR = 1.5
_FIRST_ROW_MS = 50
# A slow start in one run is noise, unless it differs or changes the mean by these shares.
_MIN_START_EXCESS, _MIN_BIAS = 0.02, 0.001
# Every machine has shorter stalls.
STALL_FACTOR = 5
# Fewer readings before the plateau are only the clock's rise from idle.
_MIN_VARYING_READINGS = 3
IDLE_SLOWDOWN = 0.05


def analyse_runs(
    source: str, runs: Sequence[FileRun], logs: Sequence[ClockLog], metric: Metric = "latency"
) -> Warmup:
    """Return the record of runs in their order. The caller adds the findings."""
    means = [run_mean(run, metric).mean_ms for run in runs]
    steady_from = first_steady_run(means)
    series = [(log.source, log.readings) for log in logs] + [(r.source, r.telemetry) for r in runs]
    record = Warmup(
        source=source,
        settles_at_run=None if steady_from is None else steady_from + 1,
        runs=list(runs),
        run_means_ms=means,
        cold_start=_cold_start(runs),
        clock_phases=[p for name, read in series if read for p in _clock_phases(name, read)],
        telemetry=list(logs),
    )
    on_gpu = not any(run.setup.device == "CPU" for run in runs)
    changes = [_within_runs(runs, on_gpu), _across_runs(record, on_gpu)]
    changes += [_slow_queries(kind, runs, on_gpu) for kind in ("two-modes", "stalls")]
    record.changes = [change for change in changes if change and change.evidence]
    if (needed_ms := _needed_ms(record)) is not None:
        record.warmup_ms = _rounded_up(needed_ms)
        first_ms = record.cold_start.first_query_ms if record.cold_start else 0
        # trtexec's warm-up includes its first query, whose time another program's files lack.
        if not any(run.formats in (["table"], ["summary"]) for run in runs):
            flag_ms = _rounded_up(needed_ms + SAFETY_FACTOR * first_ms)
            record.trtexec_flag = f"--warmUp={flag_ms:.0f}"
    return record


def runs_with_verdict(runs: Sequence[FileRun], verdict: str) -> list[FileRun]:
    """Return the runs with this verdict if half of all have it, or else at most the first run."""
    found = [run for run in runs if run.steady_state.verdict == verdict and run.samples]
    if 2 * len(found) < len(runs):
        found = [run for run in found if run is runs[0]]
    return [] if len(found) == 1 and _is_negligible(found[0]) else found


def _is_negligible(run: FileRun) -> bool:
    """Return whether the run's start differs too little and too briefly to change its mean."""
    start, steady_ms = run.steady_state.start_query, run.steady_state.mean_ms
    if not (run.samples and start and steady_ms):
        return False
    times = normalised_times(run.samples)
    excess = abs(float(times[:start].mean() / times[start:].mean()) - 1)
    return excess < _MIN_START_EXCESS and excess * start / len(times) < _MIN_BIAS


def warmup_length_ms(run: FileRun) -> float:
    """Return the time from the run's first query to its steady state."""
    start = run.steady_state.start_query or 0
    if run.samples:
        starts = run.samples.start_ms
        return float(starts[start] - starts[min(start, _set_up_rows(run))])
    return start * (run.steady_state.mean_ms or 0)


def _set_up_rows(run: FileRun) -> int:
    """Return 1 if the first row is the set-up. steadyrt's own runs time that query separately."""
    is_whole = run.samples and not (run.cold_start or unrecorded_ms(run))
    return 1 if is_whole and run.steady_state.verdict == "warmup" else 0


def _set_up_ms(run: FileRun) -> float:
    return float(run.samples.latency_ms[0]) if run.samples and _set_up_rows(run) else 0.0


def _cold_start(runs: Sequence[FileRun]) -> ColdStart | None:
    firsts_ms = list(filter(None, map(_set_up_ms, runs)))
    return median_cold_start(runs) or (ColdStart(None, median(firsts_ms)) if firsts_ms else None)


def _within_runs(runs: Sequence[FileRun], on_gpu: bool) -> Change | None:
    heads, tails = [], []
    for run in max((runs_with_verdict(runs, kind) for kind in ("warmup", "slowdown")), key=len):
        assert run.samples
        first, cut = _set_up_rows(run), run.steady_state.start_query
        if first == cut:
            continue
        heads.append(query_window(run.samples, slice(first, cut), run.telemetry))
        tails.append(query_window(run.samples, slice(cut, None), run.telemetry))
    # A time and a clock can be compared only if they come from the same runs.
    if read := [index for index, head in enumerate(heads) if head.gpu_mhz or head.cpu_mhz]:
        heads, tails = ([side[index] for index in read] for side in (heads, tails))
    return attribution.explain_change("within-run", heads, tails, on_gpu) if heads else None


def _across_runs(record: Warmup, on_gpu: bool) -> Change | None:
    runs, steady_from = record.runs, record.settles_at_run
    if steady_from == 1 or len(runs) < MIN_RUNS:
        return None
    windows = [
        attribution.run_window(run, first_steady(run), mean_ms)
        for run, mean_ms in zip(runs, record.run_means_ms, strict=True)
    ]
    return attribution.explain_change(
        "across-runs", windows[:1], windows[(steady_from or 0) - 1 :], on_gpu
    )


def _slow_queries(kind: ChangeKind, runs: Sequence[FileRun], on_gpu: bool) -> Change | None:
    """Compare the slow queries of the steady state, of a second mode or stalls, with the others."""
    usual, slow, shares = [], [], []
    for run in runs:
        if not (queries := run.samples):
            continue
        first = min(first_steady(run), len(queries.start_ms) - 1)
        is_slow = _is_slow(kind, run, queries, first)
        shares.append(float(is_slow.mean()))
        if is_slow.any() and not is_slow.all():
            parts = (np.r_[np.zeros(first, bool), chosen] for chosen in (~is_slow, is_slow))
            windows = [query_window(queries, part, run.telemetry, as_caller=True) for part in parts]
            usual.append(windows[0])
            slow.append(windows[1])
    if not slow:
        return None
    change = attribution.explain_change(kind, usual, slow, on_gpu)
    change.query_share = fmean(shares)
    return change if change.after_ms > change.before_ms else None


def _is_slow(kind: ChangeKind, run: FileRun, queries: Queries, first: int) -> Mask:
    if kind == "two-modes":
        middle_ms = (run.modes.fast_ms + run.modes.slow_ms) / 2 if run.modes else np.inf
        return normalised_times(queries)[first:] > middle_ms
    # Take the caller's times, since a stall of the host can be outside the GPU's events.
    times = normalised_times(queries, queries.caller_ms)[first:]
    return outlying(times) & (times > STALL_FACTOR * np.median(times))


def _needed_ms(record: Warmup) -> float | None:
    """Return the longest of: the first run's warm-up, the median one, and the unsteady runs."""
    verdicts = [run.steady_state.verdict for run in record.runs if run.steady_state.verdict]
    steady = [run for run in record.runs if run.steady_state.start_query is not None]
    if record.settles_at_run is None and len(record.runs) >= MIN_RUNS:
        return None
    earlier = record.runs[: (record.settles_at_run or 1) - 1]
    earlier_ms = SAFETY_FACTOR * sum(map(_length_ms, earlier))
    if 2 * len(steady) < len(verdicts) or not steady:
        return earlier_ms or None
    # A run that is steady from its first row shows only that the rows left out were enough.
    recurs = len(runs_with_verdict(record.runs, "warmup")) > 1
    seen_ms = [0.0 if _is_negligible(r) and not recurs else warmup_length_ms(r) for r in steady]
    own_ms = [
        (ms + unrecorded_ms(run)) * (SAFETY_FACTOR if ms else 1)
        for run, ms in zip(steady, seen_ms, strict=True)
    ]
    return max(own_ms[0], median(own_ms), earlier_ms)


def unrecorded_ms(run: FileRun) -> float:
    """Return the warm-up that trtexec leaves out: of its log, and from 8.5 on of its times file."""
    start_ms = float(run.samples.start_ms[0]) if run.samples else run.warmup_ms or 0
    return start_ms if {"log", "times"} & set(run.formats) and start_ms > _FIRST_ROW_MS else 0.0


def _length_ms(run: FileRun) -> float:
    if run.samples:
        return float(run.samples.end_ms[-1]) - _set_up_ms(run)
    return (run.warmup_ms or 0) + (run.total_host_walltime_s or 0) * 1e3


def _rounded_up(milliseconds: float) -> float:
    if milliseconds <= 0:
        return 0.0
    step = 10.0 ** max(math.floor(math.log10(milliseconds)) - 1, 0)
    return math.ceil(milliseconds / step) * step


def _clock_phases(source: str, readings: Telemetry) -> Iterator[ClockPhase]:
    """Split the clock of a busy GPU into the phase in which it varies, and its plateau."""
    if readings.gpu_mhz is None:
        return
    chosen = (readings.gpu_mhz > 0) & while_busy(readings)
    if not len(mhz := readings.gpu_mhz[chosen]):
        return
    load = None if readings.busy_percent is None else readings.busy_percent[chosen]

    def phase(part: slice, steady_mhz: float | None) -> ClockPhase:
        return ClockPhase(
            source=source,
            readings=len(mhz[part]),
            min_mhz=float(mhz[part].min()),
            max_mhz=float(mhz[part].max()),
            steady_mhz=steady_mhz,
            peak_busy_percent=None if load is None else float(np.percentile(load[part], 75)),
        )

    if not (plateau := find_plateau(mhz)):
        level = float(np.median(mhz))
        yield phase(slice(None), level if np.ptp(mhz) <= 2 * CLOCK_BAND * level else None)
        return
    if plateau.start >= _MIN_VARYING_READINGS:
        yield phase(slice(plateau.start), None)
    yield phase(slice(plateau.start, None), plateau.mhz)


class Segment(NamedTuple):
    """Consecutive queries of one pass, with the same pause and loop."""

    queries: Queries
    first: int
    """The queries before this one did not yet follow a pause, or were a lead-in."""
    telemetry: Telemetry | None = None

    def window(self) -> Window:
        return query_window(self.queries, slice(self.first, None), self.telemetry, as_caller=True)

    def period_ms(self) -> float:
        ends = self.queries.end_ms
        return float(ends[-1] - ends[self.first - 1]) / (len(ends) - self.first)

    def caller_ms(self) -> float:
        return float(self.queries.caller_ms[self.first :].mean())


Sweep = Mapping[float, Sequence[Segment]]
"""For each pause in milliseconds, from 0 upwards, a segment from each pass."""


def analyse_sweep(sweep: Sweep) -> list[Pause]:
    windows = {pause: [one.window() for one in passes] for pause, passes in sweep.items()}
    times = {pause: np.array([w.time_ms for w in passes]) for pause, passes in windows.items()}
    overall = {pause: attribution.mean_window(passes) for pause, passes in windows.items()}
    return [
        Pause(
            pause_ms=pause,
            time_ms=mean_interval(times[pause]),
            ratio=paired_ratio(times[0], times[pause], 0.95, sequential=False),
            compute_ms=overall[pause].compute_ms,
            gpu_mhz=overall[pause].gpu_mhz,
            samples=[segment.queries for segment in passes],
        )
        for pause, passes in sweep.items()
    ]


def slowdown_from(idle: Sequence[Pause]) -> float | None:
    """Return the first significantly slower pause, if it and all longer ones are 5% slower."""
    for index, pause in enumerate(idle):
        stays = all(later.ratio.value > 1 + IDLE_SLOWDOWN for later in idle[index:])
        if stays and (pause.ratio.low or 0) > 1:
            return pause.pause_ms
    return None


def idle_change(sweep: Sweep, idle: Sequence[Pause], *, on_gpu: bool) -> Change:
    """Return the change at the longest pause that is significantly slower."""
    worst = max(pause.pause_ms for pause in idle if (pause.ratio.low or 0) > 1)
    busy, paused = ([segment.window() for segment in sweep[pause]] for pause in (0, worst))
    return attribution.explain_change("after-pause", busy, paused, on_gpu)


def analyse_loops(loops: Mapping[Any, Sequence[Segment]]) -> list[Step]:
    """Return a query's time in each loop: 1/throughput for trtexec's, and else the caller's."""
    steps: list[Step] = []
    earlier: Column | None = None
    for name, passes in loops.items():
        time_of = Segment.period_ms if name == "trtexec" else Segment.caller_ms
        times = np.array(list(map(time_of, passes)))
        added = None if earlier is None else _mean_difference(times - earlier)
        steps.append(Step(name=name, time_ms=mean_interval(times), added_ms=added))
        earlier = times
    return steps


def _mean_difference(values: Column) -> Estimate:
    mean = float(values.mean())
    margin = t_factor(len(values) - 1) * float(values.std(ddof=1) / np.sqrt(len(values)))
    return Estimate(mean, mean - margin, mean + margin)
