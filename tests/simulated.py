"""A machine with planted truths, driven by the real experiments in virtual time.

Only the processes are simulated. benchmarks/calibration.py uses this too.
"""

import random
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from planted import back_to_back, noise

from steadyrt.analysis.compare.assemble import Question, analyse_comparison
from steadyrt.analysis.sampling.run_means import run_mean
from steadyrt.analysis.variance.assemble import analyse_variance
from steadyrt.backends.pace import Pace
from steadyrt.backends.protocol import Timed
from steadyrt.experiments.contest import Contest
from steadyrt.experiments.jobs import Loaded
from steadyrt.experiments.rebuilds import shuffled_runs
from steadyrt.experiments.round_schedule import DEFAULT_BUILDS, RoundGoal
from steadyrt.experiments.trial import Trial
from steadyrt.records.bench import Stop
from steadyrt.records.build import Build
from steadyrt.records.comparison import Side
from steadyrt.records.run import ColdStart
from steadyrt.records.sampling import SampledBuild

START_UP_S = 0.3
_TICK_S, _TICKS, _STRETCH = 0.05, 4000, 2500


class Truth(NamedTuple):
    """Every effect has a mean of 1, so that a query takes `time_ms` in the steady state."""

    time_ms: float = 1.0
    query_sd: float = 0.02
    correlation: float = 0.0
    spike_share: float = 0.0
    """Queries that take 11 times as long."""
    spell_queries: int = 0
    """The mean length of spells that are in turn 5% slower and 5% faster."""
    warmup_queries: int = 0
    """They start 40% slower."""
    process_sd: float = 0.005
    slow_process_share: float = 0.0
    """Processes that take 10% longer."""
    build_sd: float = 0.0
    variant_gap: float = 0.0
    """Between two equally likely variants."""
    bad_build_share: float = 0.0
    """Builds that take twice as long."""
    ramp: float = 0.0
    """How much the machine slows down in 30 s."""
    wander_sd: float = 0.0
    """Of the machine's speed, which it forgets in about 5 s."""

    @property
    def autotunes(self):
        return bool(self.build_sd or self.variant_gap or self.bad_build_share)

    def sd_percent(self):
        """By level."""

        def combined(*variances):
            return 100 * np.sqrt(np.prod([1 + variance for variance in variances]) - 1)

        def of_rare(share, extra):
            return share * (1 - share) * (extra / (1 + extra * share)) ** 2

        bad, spells = of_rare(self.bad_build_share, 1), 0.05**2 * bool(self.spell_queries)
        return {
            "build": combined(self.build_sd**2, of_rare(0.5, self.variant_gap), bad),
            "process": combined(self.process_sd**2, of_rare(self.slow_process_share, 0.1)),
            "query": combined(self.query_sd**2, of_rare(self.spike_share, 10), spells),
        }


def rare(rng, share, extra, size=None):
    return (1 + extra * (rng.random(size) < share)) / (1 + extra * share)


def query_times(truth, rng, count):
    """Of a new process, without the machine's part."""
    times = noise(rng, count, truth.query_sd, truth.correlation)
    times *= rare(rng, truth.spike_share, 10, count)
    if truth.warmup_queries:
        times *= 1 + 0.4 * np.maximum(1 - np.arange(count) / truth.warmup_queries, 0)
    if truth.spell_queries:
        flips = np.cumsum(rng.random(count) < 1 / truth.spell_queries) + rng.integers(2)
        times *= np.where(flips % 2, 1.05, 0.95)
    level = noise(rng, 1, truth.process_sd)[0] * rare(rng, truth.slow_process_share, 0.1)
    return truth.time_ms * level * times


class Machine:
    def __init__(self, truth, rng):
        self.rng, self.now_s = rng, 0.0
        self._levels = noise(rng, _TICKS, truth.wander_sd, np.exp(-_TICK_S / 5))
        self._levels *= 1 + truth.ramp * np.arange(_TICKS) * _TICK_S / 30

    def slowness(self, seconds):
        """Over a stretch that starts now."""
        return self._levels[((self.now_s + seconds) / _TICK_S).astype(int) % _TICKS]

    def order(self):
        return random.Random(int(self.rng.integers(2**32)))


class SimulatedProcess:
    loaded = Loaded(ColdStart(1, 1), [])

    def __init__(self, truth, level, machine):
        self._machine, self._ready_s = machine, machine.now_s + START_UP_S
        self._times = level * query_times(truth, machine.rng, 2 * _STRETCH)
        self._next, self._usual_ms = 0, truth.time_ms * level

    def wait_until_loaded(self):
        self._machine.now_s = max(self._machine.now_s, self._ready_s)

    def measure(self, pace):
        machine, seconds = self._machine, pace.warmup_s + pace.duration_s
        count = max(round(seconds * 1e3 / self._usual_ms), pace.min_queries + bool(pace.warmup_s))
        places = self._next + np.arange(count)
        times = self._times[np.where(places < _STRETCH, places, _STRETCH + places % _STRETCH)]
        times = times * machine.slowness(np.cumsum(times) / 1e3)
        timed = Timed(back_to_back(times), machine.now_s)
        self._next += count
        machine.now_s += times.sum() / 1e3
        return timed

    take_turn = measure

    def nothing(self, *_):
        return None

    pause = close = telemetry = identify = nothing


class SimulatedTrial(Trial):
    def __init__(self, truth, machine):
        build = Build(backend="simulated", library="Simulated", library_version="1")
        super().__init__(None, SimpleNamespace(build=build), None, 0.0)
        rng = machine.rng
        self.level = noise(rng, 1, truth.build_sd)[0] * rare(rng, 0.5, truth.variant_gap)
        self.level *= rare(rng, truth.bad_build_share, 1)
        self._truth, self._machine = truth, machine

    def _meter(self, process):
        return lambda: None

    def start(self, name):
        return SimulatedProcess(self._truth, self.level, self._machine)


def simulate_compare(truths, rng, interleaved=True, margin=0.01, metric="latency", **goal):
    """`steadyrt compare` with its defaults. The first truth's machine serves all."""
    machine, question = Machine(truths[0], rng), Question(metric, margin)
    trials = {
        label: [
            SimulatedTrial(truth, machine) for _ in range(DEFAULT_BUILDS * truth.autotunes or 1)
        ]
        for label, truth in zip("ABCDEFGH", truths, strict=False)
    }
    goal = RoundGoal(margin / 2, builds=max(map(len, trials.values())), **goal)
    sides = [Side(label=label, name=label, live=True, builds=[]) for label in trials]
    contest = Contest(
        sides,
        trials,
        question,
        interleaved=interleaved,
        rng=machine.order(),
        clock=lambda: machine.now_s,
    )
    reason = contest.run(goal, lambda _: None)
    stop = Stop(reason, machine.now_s, goal.precision if goal.is_sequential else None)
    return analyse_comparison(contest.sides, question, contest.design, stop)


def simulate_saved(truths, rng, runs=5):
    """All of A's runs, and then all of B's, compared afterwards."""
    machine, sides = Machine(truths[0], rng), []
    for label, truth in zip("AB", truths, strict=True):
        trial = SimulatedTrial(truth, machine)
        means = [run_mean(trial.run(Pace(1, 3, 5000)), "latency") for _ in range(runs)]
        builds = [SampledBuild(name=label, runs=means)]
        sides.append(Side(label=label, name=label, live=False, builds=builds))
    return analyse_comparison(sides, Question("latency", 0.01), "separate")


def simulate_variance(truth, rng, runs=(3,) * 8):
    """`runs` says how many each build keeps. Also returns a further build's measured mean."""
    machine = Machine(truth, rng)
    trials = {index: SimulatedTrial(truth, machine) for index in range(len(runs))}
    done = list(shuffled_runs(trials, max(runs), 1.0, lambda _: None, machine.order()))
    builds = []
    for index, count in enumerate(runs):
        own = [ran.run for ran in done if ran.number == index][:count]
        builds.append(SampledBuild(name=str(index), runs=[run_mean(r, "latency") for r in own]))
    further = SimulatedTrial(truth, machine)
    times = [further.run(Pace(1, 3, 5000)).latency_ms.mean for _ in range(int(np.median(runs)))]
    return analyse_variance("simulated", builds, "latency", 0.01), np.mean(times)
