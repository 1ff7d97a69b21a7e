"""From the turns that processes took in one round to a run for each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from steadyrt.analysis.mixed_samples import levelled
from steadyrt.analysis.run import analyse_run, lead_in_queries
from steadyrt.records.columns import Mask, Queries, Telemetry
from steadyrt.records.run import Run
from steadyrt.stats.steady_state import find_steady_state


class Turns(NamedTuple):
    source: str
    turns: list[Queries]
    """In order, on one time axis."""
    telemetry: Telemetry | None = None


def analyse_round(sides: Sequence[Turns], lead_in_ms: float) -> list[Run]:
    """The turns that any side needed to warm up are untimed for all, so that the rest pair up."""
    joined = [_Joined(side.turns, lead_in_ms) for side in sides]
    first_turn = max(rows.first_warm_turn() for rows in joined)
    return [rows.run(side, first_turn) for side, rows in zip(sides, joined, strict=True)]


class _Joined:
    def __init__(self, turns: list[Queries], lead_in_ms: float) -> None:
        self._turns = turns
        # A turn starts with cold caches and a GPU that has just switched context.
        self._leads = [lead_in_queries(turn, turn.start_ms[0] + lead_in_ms) for turn in turns]
        sizes = [len(turn.start_ms) for turn in turns]
        self._kept: Mask = np.concatenate(
            [np.arange(size) >= lead for size, lead in zip(sizes, self._leads, strict=True)]
        )
        self._starts = np.cumsum([0, *np.subtract(sizes, self._leads)])
        columns = [turn.columns() for turn in turns]
        self._columns = {name: np.concatenate([c[name] for c in columns]) for name in columns[0]}

    def _queries(self, rows: Mask) -> Queries:
        return Queries(**{name: column[rows] for name, column in self._columns.items()})

    def first_warm_turn(self) -> int:
        start = find_steady_state(levelled(self._queries(self._kept))).start_query
        return min(int(np.searchsorted(self._starts, start)), len(self._turns) - 1)

    def run(self, side: Turns, first_turn: int) -> Run:
        timed, lead_in = self._queries(self._kept), self._queries(~self._kept)
        run = analyse_run(side.source, timed, side.telemetry, int(self._starts[first_turn]))
        spans_ms = [
            float(turn.end_ms[-1] - (turn.end_ms[lead - 1] if lead else turn.start_ms[0]))
            for turn, lead in zip(self._turns, self._leads, strict=True)
        ]
        # The time between its turns was the other sides'.
        run.warmup_ms = sum(spans_ms[:first_turn])
        run.total_host_walltime_s = max(sum(spans_ms[first_turn:]), 1e-6) / 1e3
        run.throughput_qps, run.lead_in = run.queries / run.total_host_walltime_s, lead_in
        return run
