"""One build and its runs, each in a fresh process."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from time import perf_counter

from steadyrt.analysis.run import analyse_run, trtexec_warmup_queries
from steadyrt.analysis.verification import LockedEntry, mismatch_message, verify
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.errors import InputError, MismatchError
from steadyrt.records.locking import Rebuild
from steadyrt.records.machine import HostState
from steadyrt.records.options import Metric
from steadyrt.records.run import Run
from steadyrt.runner.jobs import BuildResult, MeasureRequest, Request, build_job
from steadyrt.runner.process import Process
from steadyrt.runner.sample_order import Cursor
from steadyrt.runner.supervisor import Watch, run_job, work_folder
from steadyrt.telemetry.cpu import HostMeter
from steadyrt.telemetry.environment import describe_environment
from steadyrt.telemetry.protocol import Sensor
from steadyrt.telemetry.sensors import open_sensor

_BUILD_LIMIT_S = 4 * 3600.0


class BuiltModel:
    def __init__(
        self, request: Request, result: BuildResult, sensor: Sensor | None, cost_s: float
    ) -> None:
        self.request, self.result, self.sensor = request, result, sensor
        self.model, self.build = result.model, result.build
        self.cost_s = cost_s
        """The time of the build, including the start of its process."""
        self.rebuild: Rebuild | None = None
        """How it was verified, if it comes from a lock."""
        self.runs: list[Run] = []
        self._loads_s: list[float] = []
        samples = max((one.samples for one in result.build.inputs), default=1)
        self._cursor = Cursor(samples, result.build.loop.streams)

    def start(self, name: str) -> Process:
        """Start a fresh process that loads the build. The caller closes it."""
        return Process(name, self.request, self.result, self.sensor, self._cursor, self._loads_s)

    def run(
        self,
        config: LoopConfig,
        *,
        name: str = "",
        fixed_warmup: bool = False,
        identify: bool = False,
    ) -> Run:
        """Make one whole run. `fixed_warmup` leaves out `config.warmup_s`, as trtexec does."""
        name = name or f"run {len(self.runs) + 1}"
        with closing(self.start(name)) as process:
            process.wait_until_loaded()
            host_state = self._start_host_meter(process)
            queries, origin_s = process.run_loop(
                MeasureRequest(self._cursor.for_run(config, fixed_warmup))
            )
            host = host_state()
            fingerprint = process.identify() if identify else None
        warmup = trtexec_warmup_queries(queries, config.warmup_s * 1e3) if fixed_warmup else None
        run = analyse_run(name, queries, process.telemetry(origin_s), warmup)
        run.cold_start, run.non_finite_outputs = process.loaded
        run.fingerprint, run.host, run.input_samples = fingerprint, host, self._cursor.samples
        self.runs.append(run)
        return run

    def check_metric(self, metric: Metric, name: str) -> None:
        if metric == "compute" and "compute_ms" not in self.build.clocks:
            raise InputError(f"{name} does not measure compute time. Choose another --metric.")

    def _start_host_meter(self, process: Process) -> Callable[[], HostState]:
        count = self.sensor.processes() if self.sensor else None
        # In some containers NVML does not list even our own process.
        return partial(HostMeter(process.pid).state, count - 1 if count else None)


@contextmanager
def build_model(
    request: Request, status: Callable[[str], None], what: str = "The build"
) -> Iterator[BuiltModel]:
    """Build the model in a worker. The build's files exist until the block ends."""
    start, steps = perf_counter(), ["reading the model"]
    status(steps[0])
    with work_folder() as folder, ExitStack() as stack:
        watch = Watch(request.timeout_s or _BUILD_LIMIT_S, steps.append, lambda: status(steps[-1]))
        result = run_job(partial(build_job, request, folder), what, watch)
        device = result.build.device
        sensor = open_sensor(device) if device and request.telemetry else None
        if sensor:
            stack.callback(sensor.close)
        built = BuiltModel(request, result, sensor, perf_counter() - start)
        if request.locked:
            built.rebuild = _verify_lock(request.locked, built)
        yield built


def _verify_lock(locked: LockedEntry, built: BuiltModel) -> Rebuild:
    result, environment = built.result, describe_environment(built.sensor)
    assert result.snapshot
    (_, misses, timed), queries = result.snapshot.pinned, result.snapshot.queries
    options = built.request.options
    record = verify(locked, built.model, built.build, options, environment, queries, misses, timed)
    if not record.verified:
        raise MismatchError(mismatch_message(record), record)
    built.build.findings += record.findings
    built.build.lock = locked.source
    return record
