"""From candidates to the one build that is locked."""

import math
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter
from typing import NamedTuple, cast

from msgspec import structs

from steadyrt.commands.lock.pool import CandidatePool
from steadyrt.errors import MismatchError
from steadyrt.records.finding import Finding
from steadyrt.records.lock import Entry
from steadyrt.records.locking import LockSearch, Rebuild
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.rounds import play
from steadyrt.search.race import as_gain, race, summarise, typical
from steadyrt.stats.racing import Standings
from steadyrt.stats.ratios import judge

# After so many winners that failed their checks, the builder or the machine is to blame.
_MOST_WINNERS = 3


class Timing(NamedTuple):
    max_time_s: float
    side_s: float
    runs: int


class Search:
    def __init__(
        self,
        field: CandidatePool,
        record: LockSearch,
        timing: Timing,
        save: Callable[[], None],
        status: Callable[[str], None],
    ) -> None:
        """It fills in `record`."""
        self._field, self._record, self._timing = field, record, timing
        self._save, self._status, self._raced_s = save, status, 0.0

    def run(self) -> Entry | None:
        for _ in range(_MOST_WINNERS):
            if not self._field.entrants():
                break
            try:
                now = self._race()
                if entry := self._conclude(now, self._field.rebuild(now.leader)):
                    return entry
            except MismatchError as error:
                self._record.rebuild = cast(Rebuild, error.record)
            self._save()
        return None

    def _race(self) -> Standings:
        record, rounds = self._record, self._field.progress.rounds
        now = race(
            self._field.entrants,
            rounds,
            self._play,
            record.margin,
            lambda: self._raced_s > self._timing.max_time_s,
        )
        for number, time_ms in now.times.items():
            candidate = record.candidates[number - 1]
            candidate.race_ms = None if math.isnan(time_ms) else time_ms
            candidate.runs = sum(number in done for done in rounds)
        return now

    def _play(self, numbers: list[int]) -> None:
        field, rounds = self._field, self._field.progress.rounds
        with suppress(MismatchError):
            built_models = list(map(field.built, numbers))
            self._status(f"round {len(rounds) + 1} of the race, with {len(numbers)} candidates")
            start = perf_counter()
            times = self._measure(built_models)
            rounds.append(dict(zip(numbers, times, strict=True)))
            self._raced_s += perf_counter() - start
        self._save()

    def _measure(self, built_models: list[BuiltModel]) -> list[float]:
        return play(built_models, self._record.metric, self._timing.side_s, self._note_fallback)

    def _note_fallback(self, why: str) -> None:
        if all(finding.id != "alternated" for finding in self._record.findings):
            message = (
                "In at least one round, the candidates could not run side by side. They ran one "
                f"process at a time, which cancels less noise. {why}"
            )
            remedy = "If memory was the cause, free some or use fewer --builds."
            self._record.findings.append(Finding("alternated", "warning", message, remedy))

    def _conclude(self, now: Standings, winner: BuiltModel) -> Entry | None:
        """Return None if fresh runs show that the race was wrong about the winner."""
        record, field, fresh = self._record, self._field, []
        middle = typical(field.progress.rounds, field.usual())
        built_models = [winner, *map(field.built, [] if middle == [now.leader] else middle)]
        for number in range(1, self._timing.runs + 1):
            self._status(f"measuring the winner afresh, run {number} of {self._timing.runs}")
            fresh.append(self._measure(built_models))
        time_ms, ratio = summarise(fresh)
        if ratio and judge(ratio, record.margin) == "slower":
            reason = f"In fresh runs it took {ratio.value - 1:.1%} more time than a typical build."
            record.candidates[now.leader - 1].reject("speed", reason)
            return None
        record.time_ms = time_ms
        if ratio:
            record.gain_percent, record.verdict = as_gain(ratio), judge(ratio, record.margin)
        record.verified, record.winner, record.typical = True, now.leader, middle
        record.risk, record.rebuild = now.risk, winner.rebuild
        record.build, record.options = winner.build, winner.request.options

        entry, evidence = field.progress.entries[now.leader], winner.result.snapshot
        assert evidence
        # A free build also tunes kernels that it then discards.
        used = {k: v for k, v in entry.pins.choices.items() if k in evidence.pinned.pins.choices}
        return structs.replace(
            entry,
            pins=structs.replace(entry.pins, choices=used),
            metric=record.metric,
            time_ms=record.time_ms,
            gain_percent=record.gain_percent,
        )
