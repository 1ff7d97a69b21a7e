"""What `lock --tune` gains over a lock, and over cheaper ways to a fast build.

    python benchmarks/tuned_builds.py MODEL LOCK STEP... [--tune-time SECONDS]

    tune      tunes a copy of LOCK, which it writes as LOCK.tuned
    rebuild   three rebuilds from that copy
    rivals    its time over that of LOCK's build and of each rival, in interleaved fresh processes
    cold      its time over that of LOCK's build, with the L2 cache overwritten before each query

The rivals of TensorRT are six free builds, and its builder with 64 timing iterations. Those of
Inductor are four free builds, its default mode and eager PyTorch.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
from msgspec import structs
from turns import locked_request, show, time_in_turns

import steadyrt
from steadyrt.backends.cuda import driver
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.trials import TrialPlan
from steadyrt.runner.building import build_model
from steadyrt.runner.jobs import open_built

REBUILDS = 3
COLD_ROUNDS, COLD_QUERIES, OVERWRITTEN_BYTES = 20, 25, 256 * 2**20


class Steps:
    def __init__(self, model, lock, tune_time):
        self._model, self._start, self._tune_time = model, lock, tune_time
        self._tuned = lock.with_name(f"{lock.name}.tuned")

    def _request(self, lock):
        return locked_request(self._model, lock)

    def tune(self):
        shutil.copyfile(self._start, self._tuned)
        search = {"tune": True, "tune_time": self._tune_time, "output": f"{self._tuned}.json.gz"}
        print(steadyrt.to_text(steadyrt.lock(self._model, lock=self._tuned, **search)))

    def rebuild(self):
        for _ in range(REBUILDS):
            print(steadyrt.to_text(steadyrt.build(self._model, lock=self._tuned, load=False)))

    def _rivals(self):
        start = self._request(self._start)
        free = start._replace(locked=None)

        def changed(**options):
            return free._replace(options=structs.replace(free.options, **options))

        yield "the lock's build", start
        if not free.options.compile:
            yield from ((f"free build {n + 1}", changed(no_selector=True)) for n in range(6))
            yield "64 timing iterations", changed(no_selector=True, timing_iterations=64)
            return
        yield from ((f"free build {n + 1}", free) for n in range(4))
        yield "the default mode", changed(compile="default")
        yield "eager", changed(compile=None, aot=False)

    def rivals(self):
        sides = {"tuned": self._request(self._tuned), **dict(self._rivals())}
        metric = sides["tuned"].locked.entry.metric
        _, (tuned, *others) = time_in_turns(sides.values(), metric)
        for name, times in zip(list(sides)[1:], others, strict=True):
            show(name, tuned, times)

    def cold(self):
        pins = self._request(self._tuned).locked.entry.pins
        with build_model(self._request(self._start), lambda _: None) as built:
            backend, samples = open_built(built.result)
            start = backend.load(samples, built.build.loop)
            start.query()
            runners = backend.build_trial(TrialPlan(pins), built.build, samples).runner, start
            memory = driver.check(driver.api().cuMemAlloc(OVERWRITTEN_BYTES))
            rounds = [[_cold_ms(one, memory) for one in runners] for _ in range(COLD_ROUNDS)]
        show("the lock's build, with a cold L2 cache", *np.array(rounds).T)


def _cold_ms(runner, memory):
    times = []
    for _ in range(COLD_QUERIES):
        driver.check(driver.api().cuMemsetD8(memory, 0, OVERWRITTEN_BYTES))
        driver.check(driver.api().cuCtxSynchronize())
        times.append(runner.measure(LoopConfig(0, 1, 1)).queries.compute_ms[0])
    return np.median(times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("model")
    parser.add_argument("lock", type=Path)
    parser.add_argument("steps", nargs="+", choices=["tune", "rebuild", "rivals", "cold"])
    parser.add_argument("--tune-time", type=float, default=300)
    given = parser.parse_args()
    steps = Steps(given.model, given.lock, given.tune_time)
    for step in given.steps:
        getattr(steps, step)()
