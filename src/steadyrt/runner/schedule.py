"""How long the next run lasts, and when there have been enough. Plain numbers in and out."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from steadyrt.backends.loop_config import LoopConfig
from steadyrt.records.bench import StopReason
from steadyrt.records.run import Run

DEFAULT_PRECISION = 0.01
DEFAULT_MAX_TIME_S = 30.0
# Fewer runs say too little about the spread between processes to stop on.
MIN_RUNS = 5
# Five runs miss a rare slow process, or a machine that moves, too often. Time permitting, go on.
WANTED_RUNS = 10
MAX_QUERIES = 500_000
FEWEST_QUERIES, _WANTED_QUERIES = 3, 24
RUN_S = 1.0


class Goal(NamedTuple):
    precision: float | None
    max_time_s: float | None
    runs: int | None = None
    run_time_s: float | None = None


def next_pace(goal: Goal, runs: Sequence[Run], elapsed_s: float) -> LoopConfig:
    """Short runs, since processes differ more than seconds do, but long enough to warm up."""
    budget_s = goal.max_time_s or DEFAULT_MAX_TIME_S
    usual_s, longest_s = min(RUN_S, budget_s / 15), budget_s / (MIN_RUNS + 2)
    if not runs:
        # The first run is a scout: a warm-up that outlasts the others shows in it.
        return LoopConfig(goal.run_time_s or 2 * usual_s, FEWEST_QUERIES, MAX_QUERIES)

    if goal.max_time_s and (missing := (goal.runs or MIN_RUNS) - len(runs)) > 0:
        # Where processes are slow to start, shorter runs leave time for enough of them.
        share_s = 0.9 * (budget_s - elapsed_s) / missing - _start_up_s(runs, elapsed_s)
        usual_s = min(usual_s, max(share_s, usual_s / 4))
    duration_s = max(usual_s, 3 * median(run.warmup_ms for run in runs) / 1e3)
    if len(runs) <= 2 and all(run.steady_state.verdict == "unsteady" for run in runs):
        duration_s = max(duration_s, 2 * _length_s(runs[-1]))
    affordable = int(longest_s * runs[-1].throughput_qps)
    queries = max(FEWEST_QUERIES, min(_WANTED_QUERIES, affordable))
    return LoopConfig(goal.run_time_s or min(duration_s, longest_s), queries, MAX_QUERIES)


def stop_reason(
    goal: Goal, runs: Sequence[Run], margin: float | None, elapsed_s: float
) -> StopReason | None:
    """None while another run is wanted and fits in the time."""
    if goal.runs is not None and len(runs) >= goal.runs:
        return "runs"
    is_precise = bool(goal.precision and margin is not None and margin <= goal.precision)
    if is_precise and len(runs) >= WANTED_RUNS:
        return "precision"
    if goal.max_time_s is None:
        return None
    pace = next_pace(goal, runs, elapsed_s)
    next_s = max(pace.duration_s, pace.min_queries / runs[-1].throughput_qps)
    ends_at_s = elapsed_s + _start_up_s(runs, elapsed_s) + next_s
    if ends_at_s <= goal.max_time_s:
        return None
    return "precision" if is_precise and len(runs) >= MIN_RUNS else "max-time"


def _length_s(run: Run) -> float:
    return run.warmup_ms / 1e3 + run.total_host_walltime_s


def _start_up_s(runs: Sequence[Run], elapsed_s: float) -> float:
    return (elapsed_s - sum(map(_length_s, runs))) / len(runs)
