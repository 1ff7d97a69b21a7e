"""One build and its runs, each in a fresh process."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

from msgspec import structs

from steadyrt.analysis.run import analyse_run, trtexec_warmup_queries
from steadyrt.analysis.verification import Locked, mismatch, verify
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.protocol import Task
from steadyrt.demos.catalogue import PREFIX, check_demo
from steadyrt.errors import InputError, MismatchError
from steadyrt.formats.input_sources import Source
from steadyrt.formats.model_file import ModelFile, open_model
from steadyrt.records.columns import Tensors
from steadyrt.records.locking import Rebuild
from steadyrt.records.machine import HostState
from steadyrt.records.options import Metric, Options
from steadyrt.records.run import Run
from steadyrt.runner import jobs
from steadyrt.runner.given_inputs import as_sources
from steadyrt.runner.process import Process
from steadyrt.runner.sample_order import Cursor
from steadyrt.runner.supervisor import Watch, run_job
from steadyrt.runner.work_folder import work_folder
from steadyrt.telemetry.cpu import HostMeter
from steadyrt.telemetry.environment import describe_environment
from steadyrt.telemetry.protocol import Sensor
from steadyrt.telemetry.sensors import open_sensor

_BUILD_LIMIT_S = 4 * 3600.0


class Request(NamedTuple):
    model: str
    options: Options
    sources: list[Source]
    timeout_s: float | None = None
    telemetry: bool = True
    trtexec_defaults: bool = False
    build_only: bool = False
    verbose: bool = False
    profile_at: tuple[str, ...] | None = None
    """The sets of shapes to profile at, which may be none. None is for timing alone."""
    watch_closely: bool = False
    """Read clocks more often, the CPU's too, at some cost to the timing."""
    samples: int = 1
    """How many to make, where no values are given."""
    pinning: bool = False
    """Record the builder's choices."""
    locked: Locked | None = None
    """Replay these, and verify the result."""

    def refuse_overlap(self, who: str) -> None:
        if self.options.pipelined or (self.options.streams or 1) > 1:
            raise InputError(f"{who} runs one query at a time. Drop --pipelined and --streams.")

    def on_samples(self, samples: list[Tensors]) -> "Request":
        """For a free build on these very values."""
        options = structs.replace(self.options, shapes=None)
        return self._replace(options=options, sources=as_sources(samples), locked=None)


class BuiltModel:
    def __init__(
        self, request: Request, result: jobs.BuildResult, sensor: Sensor | None, cost_s: float
    ) -> None:
        self.request, self.result, self.sensor = request, result, sensor
        self.model, self.build = result.model, result.build
        self.cost_s = cost_s
        """What the build took, with its process."""
        self.rebuild: Rebuild | None = None
        """How it was verified, if it comes from a lock."""
        self.runs: list[Run] = []
        self._processes: list[Process] = []
        self._samples = max((given.samples for given in result.build.inputs), default=1)
        self._cursor = Cursor(self._samples, result.build.loop.streams)

    def start(self, name: str) -> Process:
        """A fresh process that begins to load the build. The caller closes it."""
        loads_s = [process.load_s for process in self._processes if process.load_s]
        process = Process(
            self.result,
            self._cursor,
            name,
            self.sensor,
            self.request.timeout_s,
            loads_s,
            self.request.watch_closely,
        )
        self._processes.append(process)
        return process

    def run(
        self,
        pace: LoopConfig,
        *,
        name: str = "",
        fixed_warmup: bool = False,
        identify: bool = False,
    ) -> Run:
        """Adds a run. With `fixed_warmup` it leaves out `pace.warmup_s`, as trtexec does."""
        name = name or f"run {len(self.runs) + 1}"
        with closing(self.start(name)) as process:
            process.wait_until_loaded()
            host_state = self._meter(process)
            queries, origin_s = process.measure(self._cursor.for_run(pace, fixed_warmup))
            host = host_state()
            fingerprint = process.identify() if identify else None
        warmup = trtexec_warmup_queries(queries, pace.warmup_s * 1e3) if fixed_warmup else None
        run = analyse_run(name, queries, process.telemetry(origin_s), warmup)
        run.cold_start, run.non_finite_outputs = process.loaded
        run.fingerprint, run.host, run.input_samples = fingerprint, host, self._samples
        self.runs.append(run)
        return run

    def check_metric(self, metric: Metric, name: str) -> None:
        if metric == "compute" and "compute_ms" not in self.result.build.clocks:
            raise InputError(f"{name} does not measure compute time. Choose another --metric.")

    def _meter(self, process: Process) -> Callable[[], HostState]:
        count = self.sensor.processes() if self.sensor else None
        # In some containers NVML does not list even our own.
        return partial(HostMeter(process.pid).state, count - 1 if count else None)


def find_model(name: str) -> ModelFile:
    if not name.startswith(PREFIX):
        return open_model(Path(name))
    check_demo(name)
    return ModelFile(Path(name), "onnx")


@contextmanager
def build_model(
    request: Request, status: Callable[[str], None], what: str = "The build"
) -> Iterator[BuiltModel]:
    """Builds the model. What the build leaves lasts until the block ends."""
    model, start = find_model(request.model), perf_counter()
    demo = request.model if request.model.startswith(PREFIX) else None
    with ExitStack() as stack:
        folder = stack.enter_context(work_folder())
        task = Task(
            model,
            request.options,
            folder,
            request.trtexec_defaults,
            request.build_only,
            request.verbose,
            request.profile_at is not None,
            request.pinning or request.locked is not None,
            request.locked.entry.pins if request.locked else None,
        )
        watch = _BuildWatch(request.timeout_s or _BUILD_LIMIT_S, status)
        shape_sets = list(request.profile_at or ())
        inputs = jobs.Inputs(request.sources, shape_sets, request.samples, request.locked)
        job = partial(jobs.build_job, task, demo, inputs)
        result = run_job(job, what, watch)
        device = result.build.device
        sensor = open_sensor(device) if device and request.telemetry else None
        if sensor:
            stack.callback(sensor.close)
        built = BuiltModel(request, result, sensor, perf_counter() - start)
        if request.locked:
            built.rebuild = _verified(request.locked, built)
        yield built


def _verified(locked: Locked, built: BuiltModel) -> Rebuild:
    result, environment = built.result, describe_environment(built.sensor)
    assert result.snapshot
    (_, misses, timed), queries = result.snapshot.pinned, result.snapshot.queries
    options = built.request.options
    record = verify(
        locked, result.model, result.build, options, environment, queries, misses, timed
    )
    if not record.verified:
        raise MismatchError(mismatch(record), record)
    result.build.findings += record.findings
    result.build.lock = locked.source
    return record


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
