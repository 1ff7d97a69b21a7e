"""Chooses the build to lock: races the candidates, then rebuilds and measures the winner."""

import math
from contextlib import suppress
from dataclasses import dataclass
from time import perf_counter
from typing import cast

from msgspec import structs

from steadyrt.analysis.verification import LockedEntry
from steadyrt.commands.lock.api import LockConfig
from steadyrt.errors import MismatchError
from steadyrt.fleet.job_context import JobContext
from steadyrt.formats.lock_file import MACHINE_OPTIONS, locked_options
from steadyrt.records.finding import Finding
from steadyrt.records.lock import Entry
from steadyrt.records.locking import LockSearch, Rebuild
from steadyrt.records.options import CACHE_OPTIONS
from steadyrt.runner.built_model import BuiltModel, build_model
from steadyrt.runner.rounds import time_round
from steadyrt.search.race import as_gain, race, summarise, typical
from steadyrt.stats.racing import Standings
from steadyrt.stats.ratios import judge
from steadyrt.telemetry.environment import describe_environment

# If this many winners fail their checks, the builder or the machine is the cause.
_MAX_WINNERS = 3


def entrants(record: LockSearch) -> list[int]:
    return [one.number for one in record.candidates if one.state == "raced"]


@dataclass
class Race:
    config: LockConfig
    record: LockSearch
    entries: dict[int, Entry]
    spent_s: float = 0.0

    def run(self, job: JobContext) -> tuple[LockSearch, Entry | None]:
        """Return the completed record and the winner's entry. Report after each round."""
        self.job, self.record.environment = job, describe_environment()
        for _ in range(_MAX_WINNERS):
            if not entrants(self.record):
                break
            try:
                standings = self._race()
                if entry := self._confirm(standings, self._rebuild(standings.leader)):
                    return self.record, entry
            except MismatchError as error:
                self.record.rebuild = cast(Rebuild, error.record)
            job.report(self.record)
        return self.record, None

    def _race(self) -> Standings:
        record = self.record
        standings = race(
            lambda: entrants(record),
            record.rounds,
            self._run_round,
            record.margin,
            lambda: self.spent_s > self.config.max_time,
        )
        for number, time_ms in standings.times.items():
            candidate = record.candidates[number - 1]
            candidate.race_ms = None if math.isnan(time_ms) else time_ms
            candidate.runs = sum(number in times for times in record.rounds)
        return standings

    def _run_round(self, numbers: list[int]) -> None:
        rounds = self.record.rounds
        with suppress(MismatchError):
            builds = list(map(self._build_of, numbers))
            self.job.status(f"round {len(rounds) + 1} of the race, with {len(numbers)} candidates")
            start = perf_counter()
            rounds.append(dict(zip(numbers, self._measure(builds), strict=True)))
            self.spent_s += perf_counter() - start
        self.job.report(self.record)

    def _build_of(self, number: int) -> BuiltModel:
        """Return a candidate's build. One from another device or an earlier search is rebuilt."""
        entry, cache = self.entries[number], self.job.cache
        if not (built := next((built for other, built in cache if other is entry), None)):
            cache.append((entry, built := self._rebuild(number)))
        return cast(BuiltModel, built)

    def _rebuild(self, number: int) -> BuiltModel:
        """Rebuild a candidate from its entry alone. Reject it if its tactics or outputs differ."""
        job, entry, name = self.job, self.entries[number], f"candidate {number}"
        own = {option: getattr(job.request.options, option) for option in MACHINE_OPTIONS}
        options = structs.replace(locked_options(entry, name), **own | dict.fromkeys(CACHE_OPTIONS))
        request = job.request._replace(options=options, locked=LockedEntry(entry, name, True))
        status, what = f"rebuilding {name}", f"The rebuild of {name}"
        try:
            return job.stack.enter_context(build_model(request, lambda _: job.status(status), what))
        except MismatchError as error:
            self.record.candidates[number - 1].reject("rebuild", str(error))
            raise

    def _measure(self, builds: list[BuiltModel]) -> list[float]:
        return time_round(builds, self.record.metric, self.config.run_time, self._note_fallback)

    def _note_fallback(self, why: str) -> None:
        if all(finding.id != "alternated" for finding in self.record.findings):
            message = (
                "In at least one round, the candidates could not be interleaved. They ran one "
                f"process at a time, which cancels less noise. {why}"
            )
            remedy = "If memory was the cause, free some or use fewer --builds."
            self.record.findings.append(Finding("alternated", "warning", message, remedy))

    def _typical(self) -> list[int]:
        record, remaining = self.record, entrants(self.record)
        own = (one.same_as or one.number for one in record.candidates if not one.flags)
        timed = record.rounds[0] if record.rounds else remaining
        return typical(record.rounds, [n for n in own if n in timed and n in remaining])

    def _confirm(self, standings: Standings, winner: BuiltModel) -> Entry | None:
        """Measure the winner in fresh runs, and return its entry unless they show it is slower."""
        record, number, middle, fresh = self.record, standings.leader, self._typical(), []
        builds = [winner, *map(self._build_of, [] if middle == [number] else middle)]
        for run in range(1, self.config.runs + 1):
            self.job.status(f"measuring the winner, run {run} of {self.config.runs}")
            fresh.append(self._measure(builds))
        time_ms, ratio = summarise(fresh)
        if ratio and judge(ratio, record.margin) == "slower":
            reason = f"In fresh runs it took {ratio.value - 1:.1%} more time than a typical build."
            record.candidates[number - 1].reject("speed", reason)
            return None
        if ratio:
            record.gain_percent, record.verdict = as_gain(ratio), judge(ratio, record.margin)
        record.verified, record.winner, record.typical = True, number, middle
        record.time_ms, record.risk, record.rebuild = time_ms, standings.risk, winner.rebuild
        record.build, record.options = winner.build, winner.request.options

        entry, snapshot = self.entries[number], winner.result.snapshot
        assert snapshot
        # A build without a lock also tunes kernels that it then discards.
        used = {k: v for k, v in entry.pins.choices.items() if k in snapshot.pinned.pins.choices}
        return structs.replace(
            entry,
            pins=structs.replace(entry.pins, choices=used),
            metric=record.metric,
            time_ms=time_ms,
            gain_percent=record.gain_percent,
        )
