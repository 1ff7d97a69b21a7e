"""Runs in their order, as three things: set-up, warm-up within a run, and settling across runs."""

import math
from collections.abc import Sequence
from statistics import median

from steadyrt.analysis.bench.estimates import median_cold_start
from steadyrt.analysis.mixed_samples import levelled
from steadyrt.analysis.sampling.run_means import first_steady, run_mean
from steadyrt.commands.warmup.attribution import attributed
from steadyrt.commands.warmup.clock_phases import clock_phases
from steadyrt.commands.warmup.irregular import irregular
from steadyrt.commands.warmup.windows import Window, of_queries, of_run, pooled
from steadyrt.records.clock_log import ClockLog
from steadyrt.records.file_run import FileRun
from steadyrt.records.options import Metric
from steadyrt.records.run import ColdStart
from steadyrt.records.warmup import Change, ChangeKind, Warmup
from steadyrt.stats.settling import MIN_RUNS, first_settled_run

RESERVE = 1.5
_FIRST_ROW_MS = 50
# A start that does not recur is noise, unless it differs or moves the mean by these shares.
_SINGLE_START, _SLIGHT_BIAS = 0.02, 0.001


def analyse_runs(
    source: str, runs: Sequence[FileRun], logs: Sequence[ClockLog], metric: Metric = "latency"
) -> Warmup:
    """Without findings, which need the rest of the record."""
    means = [run_mean(run, metric).mean_ms for run in runs]
    settled = first_settled_run(means)
    series = [(log.source, log.readings) for log in logs] + [(r.source, r.telemetry) for r in runs]
    record = Warmup(
        source=source,
        settles_at_run=None if settled is None else settled + 1,
        runs=list(runs),
        run_means_ms=means,
        cold_start=_cold_start(runs),
        clock_phases=[p for name, read in series if read for p in clock_phases(name, read)],
        telemetry=list(logs),
    )
    on_gpu = not any(run.setup.device == "CPU" for run in runs)
    changes = _within(runs, on_gpu), _across(record, on_gpu), *irregular(runs, on_gpu)
    record.changes = list(filter(None, changes))
    if (needed_ms := _needed_ms(record)) is not None:
        record.warmup_ms = _rounded_up(needed_ms)
        first_ms = record.cold_start.first_query_ms if record.cold_start else 0
        # trtexec's warm-up is also spent on the first query's set-up. Another program's
        # set-up says nothing of that.
        if not any(run.formats in (["table"], ["summary"]) for run in runs):
            record.trtexec_flag = f"--warmUp={_rounded_up(needed_ms + RESERVE * first_ms):.0f}"
    return record


def moving_runs(runs: Sequence[FileRun], verdict: str) -> list[FileRun]:
    """The runs with this verdict, if it is the rule or holds for the one from idle."""
    found = [run for run in runs if run.steady_state.verdict == verdict and run.samples]
    if 2 * len(found) < len(runs):
        found = [run for run in found if run is runs[0]]
    return [] if len(found) == 1 and _is_slight(found[0]) else found


def _is_slight(run: FileRun) -> bool:
    """Whether its start differs too little, and for too short a time, to move its mean."""
    start, steady_ms = run.steady_state.start_query, run.steady_state.mean_ms
    if not (run.samples and start and steady_ms):
        return False
    times = levelled(run.samples)
    excess = abs(float(times[:start].mean() / times[start:].mean()) - 1)
    return excess < _SINGLE_START and excess * start / len(times) < _SLIGHT_BIAS


def settling_ms(run: FileRun) -> float:
    """How long after its first query the run was steady."""
    start = run.steady_state.start_query or 0
    if run.samples:
        starts = run.samples.start_ms
        return float(starts[start] - starts[min(start, _set_up_rows(run))])
    return start * (run.steady_state.mean_ms or 0)


def _set_up_rows(run: FileRun) -> int:
    """Our own runs time the first query apart. In another program's file it is the first row."""
    is_whole = run.samples and not (run.cold_start or unseen_ms(run))
    return 1 if is_whole and run.steady_state.verdict == "warmup" else 0


def _set_up_ms(run: FileRun) -> float:
    return float(run.samples.latency_ms[0]) if run.samples and _set_up_rows(run) else 0.0


def _cold_start(runs: Sequence[FileRun]) -> ColdStart | None:
    firsts_ms = list(filter(None, map(_set_up_ms, runs)))
    return median_cold_start(runs) or (ColdStart(None, median(firsts_ms)) if firsts_ms else None)


def _within(runs: Sequence[FileRun], on_gpu: bool) -> Change | None:
    heads, tails = [], []
    for run in max(moving_runs(runs, "warmup"), moving_runs(runs, "slowdown"), key=len):
        assert run.samples
        first, cut = _set_up_rows(run), run.steady_state.start_query
        if first == cut:
            continue
        heads.append(of_queries(run.samples, slice(first, cut), run.telemetry))
        tails.append(of_queries(run.samples, slice(cut, None), run.telemetry))
    # A time and a clock can be set against each other only if they come from the same runs.
    read = [index for index, head in enumerate(heads) if head.gpu_mhz or head.cpu_mhz]
    if read:
        heads, tails = ([side[index] for index in read] for side in (heads, tails))
    return _change("within-run", heads, tails, on_gpu) if heads else None


def _across(record: Warmup, on_gpu: bool) -> Change | None:
    runs, settled = record.runs, record.settles_at_run
    if settled == 1 or len(runs) < MIN_RUNS:
        return None
    windows = [
        of_run(run, first_steady(run), mean_ms)
        for run, mean_ms in zip(runs, record.run_means_ms, strict=True)
    ]
    return _change("across-runs", windows[:1], windows[(settled or 0) - 1 :], on_gpu)


def _change(
    kind: ChangeKind, early: list[Window], late: list[Window], on_gpu: bool
) -> Change | None:
    before, after = pooled(early), pooled(late)
    if before.time_ms == after.time_ms:
        return None
    return attributed(kind, before, after, on_gpu=on_gpu)


def _needed_ms(record: Warmup) -> float | None:
    """The longest of the first run's, the usual one, and the runs that had not yet settled."""
    verdicts = [run.steady_state.verdict for run in record.runs if run.steady_state.verdict]
    steady = [run for run in record.runs if run.steady_state.start_query is not None]
    if record.settles_at_run is None and len(record.runs) >= MIN_RUNS:
        return None
    earlier_ms = RESERVE * sum(map(_length_ms, record.runs[: (record.settles_at_run or 1) - 1]))
    if 2 * len(steady) < len(verdicts) or not steady:
        return earlier_ms or None
    # A run that is steady from its first row shows only that the rows left out were enough.
    recurs = len(moving_runs(record.runs, "warmup")) > 1
    seen_ms = [0.0 if _is_slight(run) and not recurs else settling_ms(run) for run in steady]
    own_ms = [
        (ms + unseen_ms(run)) * (RESERVE if ms else 1)
        for run, ms in zip(steady, seen_ms, strict=True)
    ]
    return max(own_ms[0], median(own_ms), earlier_ms)


def unseen_ms(run: FileRun) -> float:
    """A log's rows, and from TensorRT 8.5 on a file's, begin after trtexec's own warm-up."""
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
