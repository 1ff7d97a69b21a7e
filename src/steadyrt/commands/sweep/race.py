"""Races the configurations that may meet the limits, and checks the leader in fresh runs."""

import math
from dataclasses import dataclass, field
from time import perf_counter

import numpy as np

from steadyrt.backends.loop_config import LoopConfig
from steadyrt.commands.sweep import verdicts
from steadyrt.commands.sweep.checks import Checker
from steadyrt.errors import RunError
from steadyrt.fleet.job_context import JobContext
from steadyrt.records.run import Run
from steadyrt.records.sweep import Configuration, Sweep
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.rounds import run_round
from steadyrt.runner.schedule import FEWEST_QUERIES, MAX_QUERIES, MIN_RUNS, measure_repeatedly
from steadyrt.stats.racing import Standings, standings
from steadyrt.stats.ratios import paired_ratio
from steadyrt.stats.tail_bounds import queries_needed
from steadyrt.telemetry.environment import describe_environment

# The rest of the time is for the fresh runs.
_RACE_SHARE = 0.6
# Twice the fewest, since bursts of slow queries count as one.
_WANTED_QUERIES = 2 * queries_needed(99)
# Each further look, and each further leader near the limit, is another chance to pass by luck.
_LOOK_GROWTH, _LATER_CONFIDENCE = 1.6, 0.99
_CLEARLY_UNDER = 0.75
_BASELINE_ROUNDS = 3


@dataclass
class Race:
    checker: Checker
    record: Sweep
    _spent_s: float = 0.0
    _tried: set[int] = field(default_factory=set)
    """The leaders that were not shown to meet the limits."""

    def run(self, job: JobContext) -> Sweep:
        """Return the completed record. Report it after each round and each fresh run."""
        self._job, record, limit_s = job, self.record, self.checker.config.max_time
        record.environment = describe_environment()
        while entrants := self._entrants():
            if is_last := self._spent_s >= limit_s and bool(self._tried):
                # There is time for only one more, so take one that is likely to pass.
                entrants = list(filter(self._is_clearly_under, entrants))
                if not entrants:
                    break
            now = standings(record.rounds, entrants, record.margin)
            if now.next_round and self._spent_s < _RACE_SHARE * limit_s:
                self._run_round(now.next_round)
            elif (self._confirm(now.leader) and self._conclude(now)) or is_last:
                break
        return record

    def _entrants(self) -> list[int]:
        rows = enumerate(self.record.configs)
        return [i for i, one in rows if i not in self._tried and verdicts.may_win(one, self.record)]

    def _is_clearly_under(self, index: int) -> bool:
        one, limit_ms = self.record.configs[index], self.record.max_p99_ms or math.inf
        return bool(one.feasible or (one.p99_ms and one.p99_ms.value < _CLEARLY_UNDER * limit_ms))

    def _build_of(self, index: int) -> BuiltModel | None:
        """Return its build. If another device or sweep made that, build and check it again."""
        if built := self.checker.kept_build(index, self._job):
            return built
        one = self.record.configs[index]
        self._job.status(f"building {one.name} again")
        self.checker.check(index, one, self._job)
        verdicts.update(one, self.record)
        return self.checker.kept_build(index, self._job)

    def _measure(self, indices: list[int]) -> dict[int, Run]:
        """Return a run of each, or no runs if one of them has failed."""
        builds = [built for built in map(self._build_of, indices) if built]
        if len(builds) < len(indices):
            return {}
        rows, start = [self.record.configs[index] for index in indices], perf_counter()
        names, run_s = [f"a run of {one.name}" for one in rows], self.checker.config.run_time
        try:
            return dict(zip(indices, run_round(builds, names, run_s, lambda _: None), strict=True))
        except RunError as error:
            # Its message names the run.
            named = [one for one in rows if f"run of {one.name} " in str(error)]
            if not named:
                raise
            verdicts.fail(max(named, key=lambda one: len(one.name)), error)
            return {}
        finally:
            self._spent_s += perf_counter() - start

    def _run_round(self, indices: list[int]) -> None:
        record = self.record
        self._job.status(f"round {len(record.rounds) + 1}, with {len(indices)} configurations")
        times = {}
        for index, run in self._measure(indices).items():
            (one := record.configs[index]).runs.append(run)
            times[index] = verdicts.race_time_ms(one, run, record.metric)
            verdicts.update(one, record)
        if times:
            record.rounds.append(times)
        self._job.report(record)

    def _confirm(self, index: int) -> bool:
        """Run the leader alone until its p99 is decided, or its time is over."""
        self._tried.add(index)
        one, record = self.record.configs[index], self.record
        left_s = max(self.checker.config.max_time - self._spent_s, 0)
        query_s = one.runs[-1].total_host_walltime_s / one.runs[-1].queries
        # Even after the time limit, a leader gets the share that the race was to leave.
        most_s = max(left_s, (1 - _RACE_SHARE) * self.checker.config.max_time)
        queries = FEWEST_QUERIES
        if record.max_p99_ms:
            if queries_needed(99) * query_s > most_s:
                return False
            queries = math.ceil(min(_WANTED_QUERIES, most_s / query_s) / MIN_RUNS) + 1
        if not (built := self._build_of(index)) or not verdicts.may_win(one, record):
            return False
        loop = LoopConfig(2 * self.checker.config.run_time, queries, MAX_QUERIES)
        # Unless it is likely to pass, half of the time is kept for the next leader.
        is_likely = self._is_clearly_under(index)
        end_s = self._spent_s + (most_s if is_likely else left_s / 2)
        runs, next_look = list[Run](), MIN_RUNS
        confidence = 0.95 if len(self._tried) == 1 or is_likely else _LATER_CONFIDENCE
        while True:
            self._job.status(f"fresh run {len(runs) + 1} of {one.name}")
            start = perf_counter()
            try:
                runs.append(built.run(loop, name=f"fresh run {len(runs) + 1} of {one.name}"))
            except RunError as error:
                verdicts.fail(one, error)
                return False
            self._spent_s += (took_s := perf_counter() - start)
            is_over = len(runs) >= MIN_RUNS and self._spent_s + took_s > end_s
            if len(runs) < next_look and not is_over:
                continue
            one.fresh_runs = list(runs)
            verdicts.update(one, record, confidence)
            self._job.report(record)
            if one.feasible is not None or is_over:
                return bool(one.feasible)
            next_look = math.ceil(len(runs) * _LOOK_GROWTH)
            if one.p99_ms and one.p99_ms.high:
                confidence = _LATER_CONFIDENCE

    def _conclude(self, now: Standings) -> bool:
        """Recommend the leader, unless it fails in the rounds with the baseline."""
        record, best = self.record, self.record.configs[now.leader]
        if (baseline := self._baseline(best, now)) is not None and baseline != now.leader:
            self._compare(now.leader, baseline)
        if not best.feasible:
            return False
        ties = (record.configs[index] for index in now.ties)
        record.near_ties = [one.name for one in ties if one.feasible is not False]
        record.best, record.risk = best.name, now.risk
        return True

    def _baseline(self, best: Configuration, now: Standings) -> int | None:
        """Return the first model's best configuration, or its first if that model has won."""
        rows = self.record.configs
        first = [index for index, one in enumerate(rows) if one.model == rows[0].model]
        fastest = (index for index in now.times if index in first and best.model != rows[0].model)
        ran = (index for index in first if rows[index].decided_by != "run")
        return next(fastest, next(ran, None))

    def _compare(self, best: int, baseline: int) -> None:
        record, pair = self.record, [best, baseline]
        unit = "comparing the best with the baseline, round"
        rounds = measure_repeatedly(
            _BASELINE_ROUNDS, lambda _: self._measure(pair), self._job.status, unit
        )
        if all(rounds):
            ours, theirs = (
                np.array(
                    [
                        verdicts.race_time_ms(record.configs[i], runs[i], record.metric)
                        for runs in rounds
                    ]
                )
                for i in pair
            )
            record.baseline = record.configs[baseline].name
            record.speedup = paired_ratio(ours, theirs, 0.95, sequential=False)
