"""A machine with planted truths, measured by the public functions in virtual time.

Only the builds and their processes are simulated. The scripts in benchmarks/ use this too.
"""

import random
from contextlib import ExitStack, contextmanager, nullcontext
from datetime import datetime, timedelta
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from files import STAMP, log, summary, trace
from planted import back_to_back, noise

import steadyrt
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.protocol import TimedQueries
from steadyrt.commands.variance.rebuilds import shuffled_runs
from steadyrt.records.build import Build, Model
from steadyrt.records.run import ColdStart
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.jobs import Loaded

MODEL = "demo:tiny"
START_UP_S = 0.3
_TICK_S, _TICKS, _STRETCH = 0.05, 4000, 2500


class Truth(NamedTuple):
    """Every effect has a mean of 1, so that a query takes `time_ms` in the steady state."""

    time_ms: float = 1.0
    query_sd: float = 0.02
    correlation: float = 0.0
    spike_share: float = 0.0
    """Queries that take 11 times as long."""
    tail_share: float = 0.0
    """Queries that get a delay with a heavy tail: Pareto's, of index 2.5. Its mean is a third."""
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
    heating: float = 0.0
    """How much it slows down in all, two thirds of that in the first 10 s."""
    process_correlation: float = 0.0
    """Between the levels of one process and the next."""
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
    """Of a new process, without the parts that the machine draws."""
    times = noise(rng, count, truth.query_sd, truth.correlation)
    times *= rare(rng, truth.spike_share, 10, count)
    if truth.tail_share:
        delays = 0.5 * rng.pareto(2.5, count) * (rng.random(count) < truth.tail_share)
        times *= (1 + delays) / (1 + truth.tail_share / 3)
    if truth.warmup_queries:
        times *= 1 + 0.4 * np.maximum(1 - np.arange(count) / truth.warmup_queries, 0)
    if truth.spell_queries:
        flips = np.cumsum(rng.random(count) < 1 / truth.spell_queries) + rng.integers(2)
        times *= np.where(flips % 2, 1.05, 0.95)
    return truth.time_ms * rare(rng, truth.slow_process_share, 0.1) * times


class Machine:
    def __init__(self, truth, rng):
        self.rng, self.now_s = rng, 0.0
        self._levels = noise(rng, _TICKS, truth.wander_sd, np.exp(-_TICK_S / 5))
        seconds = np.arange(_TICKS) * _TICK_S
        self._levels *= 1 + truth.ramp * seconds / 30 - truth.heating * np.expm1(-seconds / 10)
        self.processes = iter(noise(rng, 1000, truth.process_sd, truth.process_correlation))

    @property
    def date(self):
        return datetime(2026, 1, 5, 9) + timedelta(seconds=int(self.now_s))

    def slowness(self, seconds):
        """Over a stretch that starts now."""
        return self._levels[((self.now_s + seconds) / _TICK_S).astype(int) % _TICKS]

    def order(self):
        return random.Random(int(self.rng.integers(2**32)))


class SimulatedProcess:
    loaded = Loaded(ColdStart(1, 1), [])

    def __init__(self, truth, level, machine):
        self._machine, self._ready_s = machine, machine.now_s + START_UP_S
        self._times = (
            level * next(machine.processes) * query_times(truth, machine.rng, 2 * _STRETCH)
        )
        self._next, self._usual_ms = 0, truth.time_ms * level

    def wait_until_loaded(self):
        self._machine.now_s = max(self._machine.now_s, self._ready_s)

    def measure(self, config):
        machine, seconds = self._machine, config.warmup_s + config.duration_s
        count = max(
            round(seconds * 1e3 / self._usual_ms), config.min_queries + bool(config.warmup_s)
        )
        places = self._next + np.arange(count)
        times = self._times[np.where(places < _STRETCH, places, _STRETCH + places % _STRETCH)]
        times = times * machine.slowness(np.cumsum(times) / 1e3)
        timed = TimedQueries(back_to_back(times), machine.now_s)
        self._next += count
        machine.now_s += times.sum() / 1e3
        return timed

    take_turn = measure

    def run_loop(self, asked):
        return self.measure(asked.config)

    def nothing(self, *_):
        return None

    pause = close = telemetry = identify = nothing


class SimulatedBuild(BuiltModel):
    def __init__(self, truth, machine, request=None):
        rng, tunes = machine.rng, truth.autotunes
        build = Build(backend="tensorrt", library="Sim", library_version="1", tunes_at_build=tunes)
        model = Model(MODEL, "onnx")
        built = SimpleNamespace(model=model, build=build, files=[], peak_memory_bytes=0)
        super().__init__(request, built, None, 0.0)
        self.level = noise(rng, 1, truth.build_sd)[0] * rare(rng, 0.5, truth.variant_gap)
        self.level *= rare(rng, truth.bad_build_share, 1)
        self._truth, self._machine = truth, machine

    def _start_host_meter(self, process):
        return lambda: None

    def start(self, name):
        return SimulatedProcess(self._truth, self.level, self._machine)


@contextmanager
def running_on(machine, truths):
    """Side A's builds get the first truth, B's the second, and so on."""

    def build_model(request, status, what):
        side = "ABCDEFGH".find(what[-1]) if len(truths) > 1 else 0
        return nullcontext(SimulatedBuild(truths[side], machine, request))

    def clock():
        return machine.now_s

    order = machine.order()
    replaced = {
        "commands.bench.run": {"perf_counter": clock},
        "commands.compare.run": {"perf_counter": clock},
        "runner.rounds": {"perf_counter": clock, "Random": lambda: order},
        "runner.lifecycle": {"perf_counter": clock, "build_model": build_model},
        "commands.variance.rebuilds": {
            "perf_counter": clock,
            "build_model": build_model,
            "shuffled_runs": partial(shuffled_runs, rng=order),
        },
    }
    with ExitStack() as stack:
        for module, names in replaced.items():
            stack.enter_context(patch.multiple(import_module(f"steadyrt.{module}"), **names))
        yield


def simulate_bench(truth, rng, **keywords):
    with running_on(Machine(truth, rng), [truth]):
        return steadyrt.bench(MODEL, **keywords)


def simulate_compare(truths, rng, **keywords):
    """The first truth's machine serves all."""
    with running_on(Machine(truths[0], rng), truths):
        return steadyrt.compare(*[MODEL] * len(truths), **keywords)


def simulate_files(truths, rng, order="AAAAABBBBB", dated=True, **keywords):
    """Compare trtexec's files of one engine a side, run in an order such as "ABBA".

    Its logs have dates, and its times files have none.
    """
    machine = Machine(truths[0], rng)
    builds = dict(zip("AB", (SimulatedBuild(truth, machine) for truth in truths), strict=True))
    with TemporaryDirectory() as name:
        folder = Path(name)
        for number, side in enumerate(order):
            process = builds[side].start("")
            process.wait_until_loaded()
            times = process.measure(LoopConfig(1, 3, 5000)).queries.latency_ms
            (folder / side).mkdir(exist_ok=True)
            if dated:
                text = log(summary(times, 0, 0), flags=f"--loadEngine={side}.engine")
                text = text.replace(STAMP.format(0), f"[{machine.date:%m/%d/%Y-%H:%M:%S}]")
            else:
                text = trace(times, h2d=0, d2h=0, start=200)
            (folder / side / f"run{number}.txt").write_text(text)
        return steadyrt.compare(folder / "A", folder / "B", **keywords)


def simulate_records(truths, rng, builds=(1, 1), **keywords):
    """Compare records that were made one after the other: of `bench`, or of `variance`."""
    machine = Machine(truths[0], rng)
    with TemporaryDirectory() as folder:
        paths = [Path(folder, f"{side}.json") for side in "AB"]
        for truth, count, path in zip(truths, builds, paths, strict=True):
            with running_on(machine, [truth]):
                if count == 1:
                    record = steadyrt.bench(MODEL, runs=5)
                else:
                    record = steadyrt.variance(MODEL, builds=count, runs=1)
            record.created = machine.date.isoformat()
            steadyrt.save(record, path)
        return steadyrt.compare(*paths, **keywords)


def simulate_variance(truth, rng, runs=(3,) * 8):
    """`runs` says how many each build keeps. Also returns a further build's measured mean."""
    machine = Machine(truth, rng)
    with running_on(machine, [truth]):
        record = steadyrt.variance(MODEL, builds=len(runs), runs=max(runs), run_time=1)
    if min(runs) < max(runs):
        for build, count in zip(record.builds, runs, strict=True):
            build.runs = build.runs[:count]
        with TemporaryDirectory() as folder:
            steadyrt.save(record, path := Path(folder, "variance.json"))
            record = steadyrt.variance(from_=path)
    further = SimulatedBuild(truth, machine)
    times = [
        further.run(LoopConfig(1, 3, 5000)).latency_ms.mean for _ in range(int(np.median(runs)))
    ]
    return record, np.mean(times)
