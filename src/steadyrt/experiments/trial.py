"""One build and its runs, each in a fresh process."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

from steadyrt.analysis.run import analyse_run, trtexec_warmup_queries
from steadyrt.backends.pace import Pace
from steadyrt.backends.protocol import Task
from steadyrt.demos.catalogue import PREFIX, check_demo
from steadyrt.experiments import jobs
from steadyrt.experiments.given_inputs import Source
from steadyrt.experiments.supervisor import Watch, run_job
from steadyrt.formats.model_file import ModelFile, open_model
from steadyrt.records.options import Options
from steadyrt.records.run import ColdStart, Run
from steadyrt.telemetry.nvml import open_nvml
from steadyrt.telemetry.protocol import Recorder, Sensor

SAMPLE_INTERVAL_S = 0.05
_BUILD_LIMIT_S = 4 * 3600.0
_FIRST_LOAD_LIMIT_S = 600.0
# Once something has been timed, its repeat has hung when it takes this many times as long, plus
# the grace.
_SLOWER, _GRACE_S = 5, 15.0


class Request(NamedTuple):
    model: str
    options: Options
    sources: list[Source]
    timeout_s: float | None = None
    telemetry: bool = True
    trtexec_defaults: bool = False
    build_only: bool = False
    verbose: bool = False


class Trial:
    def __init__(self, request: Request, built: jobs.Built, sensor: Sensor | None) -> None:
        self.request, self.built, self.sensor = request, built, sensor
        self.runs: list[Run] = []
        self._slowest_load_s = 0.0

    def run(self, pace: Pace, *, fixed_warmup: bool = False) -> None:
        """Adds a run. With `fixed_warmup` it leaves out `pace.warmup_s`, as trtexec does."""
        name, timeout_s = f"run {len(self.runs) + 1}", self.request.timeout_s
        learned_s = _SLOWER * self._slowest_load_s + _GRACE_S if self.runs else _FIRST_LOAD_LIMIT_S
        watch = _RunWatch(timeout_s or learned_s, timeout_s, pace, self.sensor)
        measured = run_job(partial(jobs.run_job, self.built, pace), name.capitalize(), watch)
        self._slowest_load_s = max(self._slowest_load_s, watch.load_s)

        queries, origin_s = measured.timed
        telemetry = watch.recorder.series(origin_s) if watch.recorder else None
        warmup = trtexec_warmup_queries(queries, pace.warmup_s * 1e3) if fixed_warmup else None
        run = analyse_run(name, queries, telemetry, warmup)
        run.cold_start, run.non_finite_outputs = measured.cold_start, measured.non_finite_outputs
        self.runs.append(run)


@contextmanager
def start_trial(request: Request, status: Callable[[str], None]) -> Iterator[Trial]:
    """Builds the model. What the build leaves lasts until the block ends."""
    demo = request.model if request.model.startswith(PREFIX) else None
    if demo:
        check_demo(demo)
    model = ModelFile(Path(demo), "onnx") if demo else open_model(Path(request.model))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="steadyrt-")))
        task = Task(
            model,
            request.options,
            folder,
            request.trtexec_defaults,
            request.build_only,
            request.verbose,
        )
        watch = _BuildWatch(request.timeout_s or _BUILD_LIMIT_S, status)
        built = run_job(partial(jobs.build_job, task, demo, request.sources), "The build", watch)
        device = built.build.device
        sensor = open_nvml(device) if device and request.telemetry else None
        if sensor:
            stack.callback(sensor.close)
        yield Trial(request, built, sensor)


class _BuildWatch(Watch):
    def __init__(self, limit_s: float, status: Callable[[str], None]) -> None:
        super().__init__(limit_s)
        self._status, self._text = status, "reading the model"
        self.tick()

    def note(self, value: Any) -> None:
        self._text = f"building with {value}"
        self.tick()

    def tick(self) -> None:
        self._status(self._text)


class _RunWatch(Watch):
    """Samples the device from the parent, where it cannot take the worker's interpreter lock."""

    def __init__(
        self, load_limit_s: float, timeout_s: float | None, pace: Pace, sensor: Sensor | None
    ) -> None:
        super().__init__(load_limit_s)
        self._timeout_s, self._pace, self._sensor = timeout_s, pace, sensor
        self._started = perf_counter()
        self.load_s = 0.0
        self.recorder: Recorder | None = None

    def note(self, value: ColdStart) -> None:
        pace, query_s = self._pace, value.first_query_ms / 1e3
        self.load_s = perf_counter() - self._started
        planned_s = pace.warmup_s + max(pace.duration_s, pace.min_queries * (query_s + pace.idle_s))
        self.allow(planned_s + (self._timeout_s or _SLOWER * pace.min_queries * query_s + _GRACE_S))
        if self._sensor:
            self.recorder, self.tick_s = Recorder(self._sensor), SAMPLE_INTERVAL_S

    def tick(self) -> None:
        if self.recorder:
            self.recorder.sample()
