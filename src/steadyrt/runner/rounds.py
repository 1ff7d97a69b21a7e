"""One round of a comparison: a fresh process for each side, measured close together."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from random import Random
from time import perf_counter

import numpy as np
from msgspec import structs

from steadyrt.analysis.mixed_samples import normalised_times
from steadyrt.analysis.run import analyse_run, lead_in_queries
from steadyrt.analysis.sampling.run_means import queries_needed, run_mean
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.protocol import TimedQueries
from steadyrt.errors import SteadyrtError
from steadyrt.records.columns import Queries, Telemetry
from steadyrt.records.options import Metric
from steadyrt.records.run import Run
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.preloading import preload
from steadyrt.runner.sample_order import MIN_TURNS
from steadyrt.runner.schedule import FEWEST_QUERIES, MAX_QUERIES
from steadyrt.stats.steady_state import find_steady_state
from steadyrt.telemetry.host import available_bytes

TURN = LoopConfig(duration_s=0.02, min_queries=1, max_queries=50_000, warmup_s=0.005)
_SPARE_FACTORS = (1.25, 2.5, 10)


class CannotInterleave(Exception):
    """A side failed to load while the others were loaded."""


def run_round(
    built_models: Sequence[BuiltModel],
    names: Sequence[str],
    side_s: float,
    on_fallback: Callable[[str], None],
    *,
    interleaved: bool = True,
    order: Sequence[int] | None = None,
    min_queries: int = 0,
) -> list[Run]:
    """Make one run of each build: interleaved, or else whole runs, by default in a random order.

    If the builds cannot be interleaved, `on_fallback` gets the reason. With `min_queries`, each run
    has that many timed queries, and is whole: the starts of short turns would be in its tail.
    """
    rng, count, obstacle = Random(), len(built_models), None
    interleaved = interleaved and not min_queries and count > 1 and can_take_turns(built_models)
    if interleaved and not (obstacle := why_not_interleave(built_models)):
        try:
            return interleave(built_models, names, side_s, rng)
        except CannotInterleave as error:
            # If memory was not the cause, the failure comes again below and is raised.
            obstacle = f"Loading them together failed: {error}"
    order = order or rng.sample(range(count), count)
    runs = {
        side: _whole_run(built_models[side], names[side], side_s, min_queries) for side in order
    }
    if obstacle:
        on_fallback(obstacle)
    return [runs[side] for side in range(count)]


def _whole_run(built: BuiltModel, name: str, side_s: float, min_queries: int) -> Run:
    """Make one run, and a longer one in its place if the warm-up left too few queries."""
    for factor in _SPARE_FACTORS:
        queries = max(FEWEST_QUERIES, round(factor * min_queries))
        run = built.run(LoopConfig(side_s, queries, MAX_QUERIES), name=name)
        if run.queries >= min_queries or built.build.is_program:
            break
    return run


def time_round(
    built_models: Sequence[BuiltModel],
    metric: Metric,
    side_s: float,
    on_fallback: Callable[[str], None] = lambda _: None,
    rounds_left: int = 1,
) -> list[float]:
    """Run one round, and return each build's time in ms. Slow processes load for later ones too."""
    preload(built_models, rounds_left)
    names = [f"run {index + 1} of this round" for index in range(len(built_models))]
    runs = run_round(built_models, names, side_s, on_fallback, min_queries=queries_needed(metric))
    return [run_mean(run, metric).mean_ms for run in runs]


def balanced_orders(count: int) -> Iterator[list[int]]:
    """Yield a random order and then its reverse, without end. No side runs earlier on average."""
    rng = Random()
    while True:
        yield (order := rng.sample(range(count), count))
        yield order[::-1]


def can_take_turns(built_models: Sequence[BuiltModel]) -> bool:
    """Return False if one is another program, since that cannot be asked for a few queries."""
    return not any(built.starts_program for built in built_models)


def why_not_interleave(built_models: Sequence[BuiltModel]) -> str | None:
    """Return the reason why these builds cannot take turns, if one is known in advance."""
    # A host that runs out of memory swaps, or kills some other program, before a load fails.
    needed = sum(built.result.peak_memory_bytes or 0 for built in built_models) / 2**30
    if needed <= (free := available_bytes() / 2**30):
        return None
    return f"Together they may take {needed:.1f} GiB of memory, and {free:.1f} GiB is free."


def interleave(
    built_models: Sequence[BuiltModel], names: Sequence[str], side_s: float, rng: Random
) -> list[Run]:
    """Start a process for each build, and let them take short turns."""
    order = rng.sample(range(len(built_models)), len(built_models))
    # A process that times kernels while it loads needs the machine to itself.
    load_alone = any(built.build.tunes_at_load for built in built_models)
    with ExitStack() as stack:
        processes = {}
        try:
            for group in [[side] for side in order] if load_alone else [order]:
                for side in group:
                    processes[side] = built_models[side].start(names[side])
                    stack.callback(processes[side].close)
                for side in group:
                    processes[side].wait_until_loaded()
                    processes[side].pause()
        except SteadyrtError as error:
            raise CannotInterleave(error) from error
        sides = [partial(processes[side].take_turn, TURN) for side in sorted(order)]
        turns = take_turns(sides, side_s, rng)

    runs = analyse_round(on_one_axis(names, turns, lambda side, s: processes[side].telemetry(s)))
    for side, run in enumerate(runs):
        # The cold start is left out, because the other processes loaded at the same time.
        run.non_finite_outputs = processes[side].loaded.non_finite_outputs
    return runs


def take_turns(
    sides: Sequence[Callable[[], TimedQueries]], side_s: float, rng: Random
) -> list[list[TimedQueries]]:
    """Return each side's turns. They run in a random order and then its reverse, as in ABBA."""
    turns: list[list[TimedQueries]] = [[] for _ in sides]
    end = perf_counter() + side_s * len(sides)
    while len(turns[0]) < MIN_TURNS or perf_counter() < end:
        order = rng.sample(range(len(sides)), len(sides))
        for side in (*order, *reversed(order)):
            turns[side].append(sides[side]())
    return turns


def on_one_axis(
    names: Sequence[str],
    turns: list[list[TimedQueries]],
    telemetry: Callable[[int, float], Telemetry | None],
) -> list["Turns"]:
    """`telemetry` gets a side's index, and the origin of the axis."""
    origin_s, sides = min(own[0].origin_s for own in turns), []
    for side, own in enumerate(turns):
        queries = [_shifted(turn.queries, (turn.origin_s - origin_s) * 1e3) for turn in own]
        sides.append(Turns(names[side], queries, telemetry(side, origin_s)))
    return sides


class Turns:
    """One process's turns, in order and on one time axis."""

    def __init__(self, name: str, turns: list[Queries], telemetry: Telemetry | None = None) -> None:
        self._name, self._turns, self._telemetry = name, turns, telemetry
        # A turn starts with cold caches and a GPU that has just switched context.
        self._leads = [lead_in_queries(t, t.start_ms[0] + TURN.warmup_s * 1e3) for t in turns]
        sizes = [len(turn.start_ms) for turn in turns]
        kept = np.concatenate(list(map(np.arange, sizes))) >= np.repeat(self._leads, sizes)
        self._starts = np.cumsum([0, *np.subtract(sizes, self._leads)])
        columns = [turn.columns() for turn in turns]
        joined = {name: np.concatenate([c[name] for c in columns]) for name in columns[0]}
        self._timed = Queries(**{name: column[kept] for name, column in joined.items()})
        self._lead_in = Queries(**{name: column[~kept] for name, column in joined.items()})

    def first_warm_turn(self) -> int:
        start = find_steady_state(normalised_times(self._timed)).start_query
        return min(int(np.searchsorted(self._starts, start)), len(self._turns) - 1)

    def to_run(self, first_turn: int) -> Run:
        run = analyse_run(self._name, self._timed, self._telemetry, int(self._starts[first_turn]))
        spans_ms = [
            float(turn.end_ms[-1] - (turn.end_ms[lead - 1] if lead else turn.start_ms[0]))
            for turn, lead in zip(self._turns, self._leads, strict=True)
        ]
        # The time between the turns belongs to the other sides.
        run.warmup_ms = sum(spans_ms[:first_turn])
        run.total_host_walltime_s = max(sum(spans_ms[first_turn:]), 1e-6) / 1e3
        run.throughput_qps, run.lead_in = run.queries / run.total_host_walltime_s, self._lead_in
        return run


def analyse_round(sides: Sequence[Turns]) -> list[Run]:
    """Return each side's run. All skip the longest warm-up, so that their turns stay paired."""
    first_turn = max(side.first_warm_turn() for side in sides)
    return [side.to_run(first_turn) for side in sides]


def _shifted(queries: Queries, shift_ms: float) -> Queries:
    columns = queries.columns().items()
    starts = {name: (ms + shift_ms).round(6) for name, ms in columns if name.endswith("start_ms")}
    return structs.replace(queries, **starts)
