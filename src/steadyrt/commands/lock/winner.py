"""Chooses the build to lock: races the candidates, tunes the winner if asked, and measures it."""

import math
from contextlib import closing, suppress
from dataclasses import dataclass
from time import perf_counter, sleep
from typing import cast

import numpy as np
from msgspec import structs

from steadyrt.analysis.machine_findings import cpu_contended, gpu_shared
from steadyrt.analysis.verification import LockedEntry
from steadyrt.commands.lock.api import LockConfig
from steadyrt.commands.lock.candidates import CandidateBuilder
from steadyrt.commands.lock.tuned_builds import eager_build, tuned_build
from steadyrt.commands.lock.tuner import Tuner
from steadyrt.errors import MismatchError
from steadyrt.fleet.job_context import JobContext
from steadyrt.formats.lock_file import MACHINE_OPTIONS, locked_options
from steadyrt.records.figures import Estimate
from steadyrt.records.finding import Finding
from steadyrt.records.lock import Entry
from steadyrt.records.locking import LockSearch, Rebuild
from steadyrt.records.options import CACHE_OPTIONS
from steadyrt.records.tuning import Tuning
from steadyrt.runner.building import build_model
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.rounds import time_round
from steadyrt.runner.schedule import measure_repeatedly, measure_until
from steadyrt.search.race import RaceCriterion, as_gain, summarise, typical
from steadyrt.stats.racing import Standings
from steadyrt.stats.ratios import judge
from steadyrt.telemetry.environment import describe_environment
from steadyrt.telemetry.host import HostMeter
from steadyrt.telemetry.sensors import open_sensor

# If this many winners fail their checks, the builder or the machine is the cause.
_MAX_WINNERS = 3
_CPU_SAMPLE_S = 0.3
# Most races end within this many rounds.
_USUAL_ROUNDS = 3


def entrants(record: LockSearch) -> list[int]:
    return [one.number for one in record.candidates if one.state == "raced"]


@dataclass
class Race:
    config: LockConfig
    record: LockSearch
    entries: dict[int, Entry]
    builder: CandidateBuilder

    def run(self, job: JobContext) -> tuple[LockSearch, Entry | None]:
        """Return the completed record and the winner's entry. Report after each round."""
        record, self.job = self.record, job
        # A tuning that is continued needs the same winner.
        max_time_s = -1 if record.tuning else self.config.max_time
        record.environment = describe_environment()
        race = RaceCriterion(lambda: entrants(record), record.rounds, record.margin, max_time_s)
        for _ in range(_MAX_WINNERS):
            if not entrants(record):
                break
            try:
                standings = self._race(race)
                leader = self._rebuild(standings.leader)
                tuned = self._tune(standings.leader, leader) if self.config.tune else None
                if entry := self._confirm(standings, leader, tuned):
                    return record, entry
            except MismatchError as error:
                record.rebuild = cast(Rebuild, error.record)
            job.report(record)
        return record, None

    def _race(self, race: RaceCriterion) -> Standings:
        race.add(0)
        measure_until(race, lambda _: self._run_round(race.standings), self.job.status, "round")
        for _, built in self.job.cache:
            built.close_preloaded()
        for number, time_ms in race.standings.times.items():
            candidate = self.record.candidates[number - 1]
            candidate.race_ms = None if math.isnan(time_ms) else time_ms
            candidate.runs = sum(number in times for times in race.rounds)
        return race.standings

    def _run_round(self, standings: Standings) -> float:
        """Time the next round, unless a rebuild fails. Return the seconds that it took."""
        numbers, took_s = standings.next_round, 0.0
        with suppress(MismatchError):
            builds, start = list(map(self._build_of, numbers)), perf_counter()
            times = self._measure(builds, _USUAL_ROUNDS)
            self.record.rounds.append(dict(zip(numbers, times, strict=True)))
            took_s = perf_counter() - start
        self.job.report(self.record)
        return took_s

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

    def _tune(self, number: int, start: BuiltModel) -> BuiltModel | None:
        record = self.record
        if not record.tuning or record.tuning.start != number:
            record.tuning = Tuning(start=number)
        tuner = Tuner(self.config, record, record.tuning, self.builder, start, self.job)
        return tuned_build(tuner, self.entries, self._rebuild)

    def _measure(self, builds: list[BuiltModel], rounds_left: int) -> list[float]:
        metric, side_s = self.record.metric, self.config.run_time
        return time_round(builds, metric, side_s, self._note_fallback, rounds_left)

    def _note_fallback(self, why: str) -> None:
        message = (
            "In at least one round, the candidates could not be interleaved. They ran one "
            f"process at a time, which cancels less noise. {why}"
        )
        remedy = "If memory was the cause, free some or use fewer --builds."
        self._add_finding(Finding("alternated", "warning", message, remedy))

    def _note_other_work(self, built: BuiltModel) -> None:
        """Warn of other work on the CPU or the GPU. None of our workers may be running."""
        meter = HostMeter()
        sleep(_CPU_SAMPLE_S)
        self._add_finding(cpu_contended([meter.state()]))
        if built.build.device and (sensor := open_sensor(built.build.device)):
            with closing(sensor):
                self._add_finding(gpu_shared(sensor.processes() or 0))

    def _add_finding(self, finding: Finding | None) -> None:
        if finding and all(other.id != finding.id for other in self.record.findings):
            self.record.findings.append(finding)

    def _typical(self) -> list[int]:
        if self.config.update:  # Its builds are not free.
            return []
        record, remaining = self.record, entrants(self.record)
        usual = (one for one in record.candidates if one.is_free and not one.graph_timing)
        own = (one.same_as or one.number for one in usual if not one.flags)
        timed = record.rounds[0] if record.rounds else remaining
        return typical(record.rounds, [n for n in own if n in timed and n in remaining])

    def _confirm(
        self, standings: Standings, leader: BuiltModel, tuned: BuiltModel | None
    ) -> Entry | None:
        """Measure the winner in fresh runs, and return its entry unless they show it is slower.

        The winner is the tuned build if those runs show that it is faster than the race's leader.
        """
        record, number, middle = self.record, standings.leader, self._typical()
        usual = [leader] if middle == [number] else list(map(self._build_of, middle))
        eager = eager_build(leader, self.job) if self.config.tune else None
        builds = list(dict.fromkeys(filter(None, [leader, *usual, tuned, eager])))
        runs, unit = self.config.runs, "measuring the winner, run"
        fresh = measure_repeatedly(
            runs, lambda done: self._measure(builds, runs - done), self.job.status, unit
        )
        self._note_other_work(leader)

        def compare(*sides: BuiltModel) -> tuple[Estimate, Estimate | None]:
            return summarise(np.array(fresh)[:, list(map(builds.index, sides))].tolist())

        winner = leader
        if (tuning := record.tuning) and tuned and (ratio := compare(tuned, leader)[1]):
            tuning.gain_percent, tuning.verdict = as_gain(ratio), judge(ratio, 0)
            if tuning.candidate and tuning.verdict == "faster":
                winner, number = tuned, tuning.candidate
        if tuning and eager and (ratio := compare(eager, winner)[1]):
            tuning.eager_gain_percent = as_gain(ratio)
        # Of two typical builds, the winner may be one. The median is still between the two.
        time_ms, ratio = compare(winner) if usual == [winner] else compare(winner, *usual)
        if ratio and judge(ratio, record.margin) == "slower":
            reason = f"In fresh runs it took {ratio.value - 1:.1%} more time than a typical build."
            for rejected in {number, standings.leader}:
                record.candidates[rejected - 1].reject("speed", reason)
            return None
        if ratio:
            record.gain_percent, record.verdict = as_gain(ratio), judge(ratio, record.margin)
        record.verified, record.winner, record.typical = True, number, middle
        record.time_ms, record.risk, record.rebuild = time_ms, standings.risk, winner.rebuild
        record.build, record.options = winner.build, winner.request.options

        entry, snapshot = self.entries[number], winner.result.snapshot
        assert snapshot
        # A build without a lock also tunes kernels that it then discards.
        return structs.replace(
            entry,
            pins=entry.pins.only(snapshot.pinned.pins.choices),
            metric=record.metric,
            time_ms=time_ms,
            gain_percent=record.gain_percent,
        )
