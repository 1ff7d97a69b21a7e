"""One round of a comparison: a fresh process for each side, measured close together."""

import random
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from time import perf_counter

from msgspec import structs

from steadyrt.analysis.sampling.run_means import run_mean
from steadyrt.analysis.turns import Turns, analyse_round
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.protocol import Timed
from steadyrt.errors import SteadyrtError
from steadyrt.records.columns import Queries
from steadyrt.records.options import Metric
from steadyrt.records.run import Run
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.process import Process
from steadyrt.runner.schedule import FEWEST_QUERIES, MAX_QUERIES
from steadyrt.telemetry.memory import available_bytes

TURN = LoopConfig(duration_s=0.02, min_queries=1, max_queries=50_000, warmup_s=0.005)
_FEWEST_TURNS = 4


class NoRoom(Exception):
    """A side failed to load beside the others."""


def interleave(
    built_models: Sequence[BuiltModel],
    names: Sequence[str],
    side_s: float,
    rng: random.Random,
    clock: Callable[[], float],
) -> list[Run]:
    """The processes take short turns, in a random order and then its reverse, as in ABBA."""
    order = rng.sample(range(len(built_models)), len(built_models))
    turns: list[list[Timed]] = [[] for _ in built_models]
    with ExitStack() as stack:
        processes = _load(built_models, names, order, stack)
        end = clock() + side_s * len(built_models)
        while len(turns[0]) < _FEWEST_TURNS or clock() < end:
            rng.shuffle(order)
            for side in (*order, *reversed(order)):
                turns[side].append(processes[side].take_turn(TURN))

    origin_s = min(own[0].origin_s for own in turns)
    sides = [
        Turns(name, [_from(origin_s, turn) for turn in own], processes[side].telemetry(origin_s))
        for side, (name, own) in enumerate(zip(names, turns, strict=True))
    ]
    runs = analyse_round(sides, TURN.warmup_s * 1e3)
    for side, run in enumerate(runs):
        # Its cold start was shared with the others' and says nothing.
        run.non_finite_outputs = processes[side].loaded.non_finite_outputs
    return runs


def alternate(
    built_models: Sequence[BuiltModel], names: Sequence[str], side_s: float, rng: random.Random
) -> list[Run]:
    """One process at a time, in a random order."""
    pace = LoopConfig(side_s, FEWEST_QUERIES, MAX_QUERIES)
    order = rng.sample(range(len(built_models)), len(built_models))
    runs = {side: built_models[side].run(pace, name=names[side]) for side in order}
    return [runs[side] for side in sorted(runs)]


def lack_of_memory(built_models: Iterable[BuiltModel]) -> str | None:
    """A host that runs out of memory swaps, or kills some other program, before a load fails."""
    needed = sum(built.result.peak_memory_bytes or 0 for built in built_models)
    if needed <= (available := available_bytes()):
        return None
    return (
        f"Together they may take {needed / 2**30:.1f} GiB of memory, and "
        f"{available / 2**30:.1f} GiB is free."
    )


def play(
    built_models: Sequence[BuiltModel],
    metric: Metric,
    side_s: float,
    on_fallback: Callable[[str], None] = lambda _: None,
) -> list[float]:
    """Time a fresh process of each, in turns. If they cannot run side by side, report why."""
    rng, names = random.Random(), [f"run {at + 1} of this round" for at in range(len(built_models))]
    if len(built_models) == 1:
        return [run_mean(alternate(built_models, names, side_s, rng)[0], metric).mean_ms]
    try:
        if why := lack_of_memory(built_models):
            raise NoRoom(why)
        runs = interleave(built_models, names, side_s, rng, perf_counter)
    except NoRoom as error:
        on_fallback(str(error))
        runs = alternate(built_models, names, side_s, rng)
    return [run_mean(run, metric).mean_ms for run in runs]


def _load(
    built_models: Sequence[BuiltModel], names: Sequence[str], order: list[int], stack: ExitStack
) -> dict[int, Process]:
    # A process that times kernels as it loads needs the machine to itself.
    alone = any(built.build.tunes_at_load for built in built_models)
    processes = {}
    try:
        for batch in [[side] for side in order] if alone else [order]:
            for side in batch:
                processes[side] = stack.enter_context(
                    closing(built_models[side].start(names[side]))
                )
            for side in batch:
                processes[side].wait_until_loaded()
                processes[side].pause()
    except SteadyrtError as error:
        raise NoRoom(str(error)) from error
    return processes


def _from(origin_s: float, turn: Timed) -> Queries:
    shift_ms = (turn.origin_s - origin_s) * 1e3
    columns = turn.queries.columns().items()
    starts = {name: (ms + shift_ms).round(6) for name, ms in columns if name.endswith("start_ms")}
    return structs.replace(turn.queries, **starts)
