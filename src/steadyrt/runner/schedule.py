"""The measuring loop, and the rules for how long a run lasts and how many runs are enough."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from time import perf_counter
from typing import Generic, NamedTuple, TypeVar

from steadyrt.backends.loop_config import LoopConfig
from steadyrt.records.bench import StopReason
from steadyrt.records.run import Run

T = TypeVar("T")
DEFAULT_PRECISION = 0.01
DEFAULT_MAX_TIME_S = 30.0
# Fewer runs say too little about the spread between processes to stop on.
MIN_RUNS = 5
# Five runs too often miss a rare slow process, or drift. So more are made if there is time.
WANTED_RUNS = 10
MAX_QUERIES = 500_000
FEWEST_QUERIES, _WANTED_QUERIES = 3, 24
RUN_S = 1.0
_LONG_WAIT_S = 20.0
SIDE_S, _LONGEST_SIDE_S = 0.4, 1.5


class StoppingCriterion(Generic[T]):
    """Decides when there are enough measurements."""

    stop_reason: StopReason | None = None
    """None while another measurement is needed."""
    progress = ""
    """Follows "run 3" in the progress text."""

    def add(self, measurement: T) -> None:
        """Take a measurement into account, and update `stop_reason` and `progress`."""
        raise NotImplementedError


class FixedCount(StoppingCriterion[T]):
    def __init__(self, count: int) -> None:
        self._count, self.progress, self._start = count, f" of {count}", perf_counter()
        self.stop_reason = None if count else "runs"
        self.measurements: list[T] = []

    def add(self, measurement: T) -> None:
        self.measurements.append(measurement)
        self.stop_reason = "runs" if len(self.measurements) >= self._count else None
        left_s = (perf_counter() - self._start) * (self._count / len(self.measurements) - 1)
        self.progress = f" of {self._count}{time_left(left_s)}"


def time_left(seconds: float, until: str = "left") -> str:
    """Return the end of a progress text, or nothing if the wait is short."""
    if seconds < _LONG_WAIT_S:
        return ""
    amount = f"{seconds / 60:.0f} min" if seconds >= 100 else f"{round(seconds, -1):.0f} s"
    return f", about {amount} {until}"


def measure_until(
    criterion: StoppingCriterion[T],
    measure: Callable[[int], T],
    status: Callable[[str], None],
    unit: str = "run",
) -> StopReason:
    """Call `measure` with 0, 1, 2 and so on until the criterion is met, and return its reason."""
    index = 0
    while not criterion.stop_reason:
        status(f"{unit} {index + 1}{criterion.progress}")
        criterion.add(measure(index))
        index += 1
    return criterion.stop_reason


def measure_repeatedly(
    count: int, measure: Callable[[int], T], status: Callable[[str], None], unit: str = "run"
) -> list[T]:
    """Make a fixed number of measurements, and return them."""
    measure_until(criterion := FixedCount[T](count), measure, status, unit)
    return criterion.measurements


class RunLimits(NamedTuple):
    precision: float | None
    max_time_s: float | None
    runs: int | None = None
    run_time_s: float | None = None
    has_own_length: bool = False
    """A user's program decides how long its runs are."""


def plan_next_run(limits: RunLimits, runs: Sequence[Run], elapsed_s: float) -> LoopConfig:
    """Plan the next run: short, since more processes tell more, but long enough to warm up."""
    budget_s = limits.max_time_s or DEFAULT_MAX_TIME_S
    usual_s, longest_s = min(RUN_S, budget_s / 15), budget_s / (MIN_RUNS + 2)
    if not runs:
        # The first run is a longer pilot run. It can show a warm-up that outlasts a usual run.
        return LoopConfig(limits.run_time_s or 2 * usual_s, FEWEST_QUERIES, MAX_QUERIES)

    if limits.max_time_s and (missing := (limits.runs or MIN_RUNS) - len(runs)) > 0:
        # Where processes are slow to start, shorter runs leave time for enough of them.
        share_s = 0.9 * (budget_s - elapsed_s) / missing - _start_up_s(runs, elapsed_s)
        usual_s = min(usual_s, max(share_s, usual_s / 4))
    duration_s = max(usual_s, 3 * median(run.warmup_ms for run in runs) / 1e3)
    if len(runs) <= 2 and all(run.steady_state.verdict == "unsteady" for run in runs):
        duration_s = max(duration_s, 2 * _length_s(runs[-1]))
    affordable = int(longest_s * _rate_qps(runs[-1]))
    queries = max(FEWEST_QUERIES, min(_WANTED_QUERIES, affordable))
    return LoopConfig(limits.run_time_s or min(duration_s, longest_s), queries, MAX_QUERIES)


def stop_reason(
    limits: RunLimits, runs: Sequence[Run], margin: float | None, elapsed_s: float
) -> StopReason | None:
    """Return why to stop, or None if another run is needed and fits in the time."""
    if limits.runs is not None and len(runs) >= limits.runs:
        return "runs"
    is_precise = bool(limits.precision and margin is not None and margin <= limits.precision)
    if is_precise and len(runs) >= WANTED_RUNS:
        return "precision"
    if limits.max_time_s is None:
        return None
    planned = plan_next_run(limits, runs, elapsed_s)
    next_s = max(planned.duration_s, planned.min_queries / _rate_qps(runs[-1]))
    if limits.has_own_length:
        next_s = fmean(map(_length_s, runs))
    ends_at_s = elapsed_s + _start_up_s(runs, elapsed_s) + next_s
    if ends_at_s <= limits.max_time_s:
        return None
    return "precision" if is_precise and len(runs) >= MIN_RUNS else "max-time"


def _rate_qps(run: Run) -> float:
    return run.throughput_qps or run.queries / run.total_host_walltime_s


def _length_s(run: Run) -> float:
    return run.warmup_ms / 1e3 + run.total_host_walltime_s


def _start_up_s(runs: Sequence[Run], elapsed_s: float) -> float:
    return (elapsed_s - sum(map(_length_s, runs))) / len(runs)


@dataclass
class RoundTimes:
    took_s: float
    side_s: float
    warmup_s: float
    """Of the side with the longest warm-up."""

    def predict_s(self, side_s: float, sides: int) -> float:
        """Return how long a round like this one takes if each side is measured for `side_s`."""
        return self.took_s + (side_s - self.side_s) * sides


def plan_next_round(
    rounds: Sequence[RoundTimes],
    sides: int,
    max_time_s: float | None,
    fewest: int = MIN_RUNS,
    shortest_s: float = SIDE_S,
) -> float:
    """Return how long to measure each side: briefly, but long enough to warm up."""
    longest_s = (max_time_s or DEFAULT_MAX_TIME_S) / (fewest + 1) / sides
    if not rounds:
        # The first round is a longer pilot run. It can show a warm-up that outlasts the others.
        return min(2 * shortest_s, longest_s)
    start_up_s = median(max(done.took_s - done.side_s * sides, 0) for done in rounds)
    usual_s = min(max(start_up_s / sides, shortest_s), _LONGEST_SIDE_S)
    if max_time_s and (missing := fewest - len(rounds)) > 0:
        left_s = max_time_s - sum(done.took_s for done in rounds)
        usual_s = min(usual_s, max((0.9 * left_s / missing - start_up_s) / sides, SIDE_S / 4))
    return min(max(usual_s, 3 * median(done.warmup_s for done in rounds)), longest_s)
