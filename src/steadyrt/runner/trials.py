"""Workers that build many trials each, and time them in turns with a finished build.

A worker imports its library and loads the model once, which is most of the time of a small build.
Both sides run in that one process, so whatever makes a process fast or slow cancels.
"""

import gc
import math
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from steadyrt.analysis.sampling.run_means import run_mean
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.probing import Probing
from steadyrt.backends.protocol import Runner, TimedQueries
from steadyrt.backends.trials import ProfiledCall, TrialBuilding, TrialPlan
from steadyrt.cores import usual_threads
from steadyrt.errors import SteadyrtError
from steadyrt.records.columns import Tensors
from steadyrt.records.lock import Pins
from steadyrt.records.options import Metric
from steadyrt.records.tuning import Site, SiteChoice
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.jobs import BuildResult, MeasureRequest, measure_as_asked, open_built
from steadyrt.runner.outputs import BuildOutputs
from steadyrt.runner.rounds import TURN, analyse_round, on_one_axis, take_turns
from steadyrt.runner.sample_order import Cursor, SampleOrder
from steadyrt.runner.supervisor import Watch, Worker
from steadyrt.runner.worker import Link
from steadyrt.telemetry.host import available_bytes

_MOST_WORKERS = 8
# Part of a trial's memory is freed only when its process ends.
_TRIALS_PER_WORKER, _MEMORY_FACTOR = 12, 2
_PROFILE = LoopConfig(0.1, 5, 30)
_OUT_OF_MEMORY = re.compile(r"out ?of ?memory", re.I)


class TimedTrial(NamedTuple):
    pins: Pins
    outputs: list[Tensors]
    ratio: float
    error: float
    start_ms: float
    calls: list[ProfiledCall]
    neighbours: dict[str, list[SiteChoice]]


class _WorkerState:
    def __init__(self, result: BuildResult) -> None:
        backend, samples = open_built(result)
        self._backend, self._build = TrialBuilding.require(backend), result.build
        self._order = SampleOrder(samples)
        self._samples = [samples[number] for number in self._order.order]
        self._start = backend.load(self._samples, result.build.loop)
        self._start.query()

    def describe(self) -> tuple[BuildOutputs, list[Site]]:
        precision = Probing.require(self._backend).survey(self._samples[0]).precision
        outputs = BuildOutputs(self._outputs(self._start), precision)
        return outputs, self._backend.sites(self._build, self._samples)

    def _outputs(self, runner: Runner) -> list[Tensors]:
        outputs = []
        for position in self._order.order.argsort():
            runner.query(int(position))
            outputs.append(runner.outputs())
        return outputs

    def prepare(self, trials: list[Pins]) -> list[TrialPlan]:
        return self._backend.prepare_trials(trials, self._samples)

    def build(self, plan: TrialPlan) -> None:
        gc.enable()
        self._trial = self._backend.build_trial(plan, self._build, self._samples)
        gc.collect()
        gc.disable()

    def measure(self, metric: Metric, side_s: float) -> TimedTrial:
        trial, outputs = self._trial, self._outputs(self._trial.runner)
        turns = take_turns([self._turn(self._start), self._turn(trial.runner)], side_s, Random())
        runs = analyse_round(on_one_axis(["the start", "the trial"], turns, lambda *_: None))
        start, own = means = [run_mean(run, metric) for run in runs]
        error = math.hypot(*((one.error_ms or 0) / one.mean_ms for one in means))
        ratio, calls = own.mean_ms / start.mean_ms, trial.profile(_PROFILE)
        return TimedTrial(trial.pins, outputs, ratio, error, start.mean_ms, calls, trial.neighbours)

    def _turn(self, runner: Runner) -> Callable[[], TimedQueries]:
        cursor = Cursor(len(self._samples), self._build.loop.streams)

        def take_turn() -> TimedQueries:
            config, lead_in = cursor.for_turn(TURN)
            timed = measure_as_asked(runner, MeasureRequest(config, lead_in=lead_in), self._order)
            cursor.advance(config.cycle, timed.queries)
            return timed

        return take_turn


def _job(result: BuildResult, link: Link) -> None:
    state, answer = _WorkerState(result), None
    while True:
        answer = link.ask(answer)(state)


class TrialPool:
    """The caller closes it."""

    def __init__(self, start: BuiltModel, kernel_cache: Path, on_wait: Callable[[], None]) -> None:
        result = start.result._replace(task=start.result.task._replace(kernel_cache=kernel_cache))
        self._job, self._python = partial(_job, result), start.request.options.python
        self._watch = Watch(start.request.build_limit_s, tick=on_wait)
        each = _MEMORY_FACTOR * (start.result.peak_memory_bytes or 1)
        self.size = max(min(usual_threads(), _MOST_WORKERS, int(available_bytes() / each)), 1)
        """How many trials are built side by side."""
        self._workers: dict[Worker, int] = {}
        """Each with the number of trials that it may still build."""

    def close(self) -> None:
        for worker in list(self._workers):
            self._end(worker)

    def _end(self, worker: Worker) -> None:
        worker.close()
        del self._workers[worker]

    def _fill(self, count: int) -> list[Worker]:
        """Return at most that many workers. There are fewer if the device lacks the memory."""
        missing = range(count - len(self._workers))
        new = [Worker(self._job, "A trial", python=self._python) for _ in missing]
        self._workers |= dict.fromkeys(new, _TRIALS_PER_WORKER)
        for worker in new:
            if isinstance(error := self._answer(worker), SteadyrtError):
                if not self._workers:
                    raise error
                self.size = len(self._workers)
        return list(self._workers)[:count]

    def _ask(self, worker: Worker, call: Callable[[_WorkerState], Any]) -> None:
        worker.resume()
        worker.reply(call)

    def _answer(self, worker: Worker) -> Any:
        """Return the worker's answer and pause it, or else return its error and end it."""
        try:
            answer = worker.answer(self._watch)
        except SteadyrtError as error:
            self._end(worker)
            return error
        worker.pause()
        return answer

    def describe(self, meanwhile: Callable[[], object]) -> tuple[BuildOutputs, list[Site]]:
        """Return the finished build's outputs and sites. Inductor compiles again for that."""
        self._ask(worker := self._fill(self.size)[0], _WorkerState.describe)
        meanwhile()
        if isinstance(answer := self._answer(worker), SteadyrtError):
            raise answer
        outputs, sites = answer
        return outputs, sites

    def run(
        self, trials: list[Pins], metric: Metric, side_s: float
    ) -> Iterator[tuple[int, TimedTrial | SteadyrtError]]:
        """Build side by side, and then time one by one. Yield each trial's index and result.

        A trial is left out if it cannot be built beside the others. The pool is then smaller.
        """
        plans = self._prepare(trials)
        workers = self._fill(len(plans))
        for worker, plan in zip(workers, plans, strict=False):
            self._ask(worker, partial(_WorkerState.build, plan=plan))
        errors = list(map(self._answer, workers))
        for index, (worker, result) in enumerate(zip(workers, errors, strict=True)):
            if result is None:
                self._ask(worker, partial(_WorkerState.measure, metric=metric, side_s=side_s))
                result = self._answer(worker)
            if isinstance(result, TimedTrial):
                self._count_trial(worker)
            elif len(workers) > 1 and _OUT_OF_MEMORY.search(str(result)):
                self.size = max(min(self.size, len(workers)) - 1, 1)
                continue
            yield index, result

    def _prepare(self, trials: list[Pins]) -> list[TrialPlan]:
        if len(trials) > 1:
            self._ask(worker := self._fill(1)[0], partial(_WorkerState.prepare, trials=trials))
            if isinstance(plans := self._answer(worker), list):
                return plans
            self.size = 1
        return [TrialPlan(trials[0])]

    def _count_trial(self, worker: Worker) -> None:
        self._workers[worker] -= 1
        if not self._workers[worker]:
            self._end(worker)
