"""One build, and the fresh processes that load and run it."""

from collections.abc import Callable
from contextlib import closing
from functools import cached_property, partial
from time import perf_counter, sleep

from msgspec import structs

from steadyrt.analysis.run import analyse_run, trtexec_warmup_queries
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.protocol import TimedQueries
from steadyrt.errors import InputError
from steadyrt.records.bench import Environment
from steadyrt.records.columns import Telemetry
from steadyrt.records.locking import Rebuild
from steadyrt.records.machine import HostState
from steadyrt.records.options import Metric
from steadyrt.records.run import Fingerprint, Run
from steadyrt.runner.interpreters import checked_version
from steadyrt.runner.jobs import BuildResult, Loaded, MeasureRequest, Request, timing_job
from steadyrt.runner.sample_order import Cursor
from steadyrt.runner.supervisor import Watch, Worker
from steadyrt.telemetry.environment import describe_environment
from steadyrt.telemetry.host import HostMeter, core_mhz
from steadyrt.telemetry.sensors import Recorder, Sensor

SAMPLE_INTERVAL_S, SHORT_INTERVAL_S = 0.05, 0.01
FIRST_LOAD_LIMIT_S = 600.0
# A step has hung when it takes this many times as long as it did before, plus the grace time.
_SLOWER, _GRACE_S = 5, 15.0


def hang_limit_s(earlier_s: list[float]) -> float:
    """Return the time after which a process has hung, given how long the earlier ones took."""
    return _SLOWER * max(earlier_s) + _GRACE_S if earlier_s else FIRST_LOAD_LIMIT_S


class Process:
    """A worker that loads the build, and then measures as often as it is asked to."""

    loaded: Loaded

    def __init__(self, built: "BuiltModel", name: str) -> None:
        self._request, self._sensor = built.request, built.sensor
        self._cursor, self._loads_s = built.cursor, built.loads_s
        self._started = perf_counter()
        job, what = partial(timing_job, built.result), name[0].upper() + name[1:]
        self._worker = Worker(job, what, python=self._request.options.python)
        self.pid, self.pause, self.close = self._worker.pid, self._worker.pause, self._worker.close
        self._reads_cpu = self._request.frequent_telemetry and core_mhz() is not None
        self.resume, self._is_loaded = self._worker.resume, False
        self._recorder = Recorder(self._read_clocks)

    def _read_clocks(self) -> dict[str, float]:
        """Read the clocks. The parent does it, so that it never holds the worker's GIL."""
        reading = self._sensor.read() if self._sensor else {}
        mhz = core_mhz(self.pid) if self._reads_cpu else None
        return reading | ({"cpu_mhz": mhz} if mhz else {})

    def wait_until_loaded(self) -> None:
        if not self._is_loaded:
            limit_s = hang_limit_s(self._loads_s)
            self.loaded = self._worker.answer(Watch(self._request.timeout_s or limit_s))
            self._loads_s.append(perf_counter() - self._started)
            self._is_loaded = True

    def run_loop(self, asked: MeasureRequest) -> TimedQueries:
        """Make one measurement, and read the clocks during it."""
        watch, config = Watch(self._limit_s(asked)), asked.config
        if self._sensor or self._reads_cpu:
            # A short turn still gets a reading.
            interval_s = min(SAMPLE_INTERVAL_S, max(config.duration_s / 2, SHORT_INTERVAL_S))
            if self._request.frequent_telemetry:
                interval_s = SHORT_INTERVAL_S
                self._recorder.sample()
            watch = watch._replace(tick=self._recorder.sample, tick_s=interval_s)
        self._worker.reply(asked)
        timed: TimedQueries = self._worker.answer(watch)
        self._cursor.advance(config.cycle, timed.queries)
        return timed

    def _limit_s(self, asked: MeasureRequest) -> float:
        config, query_s = asked.config, self.loaded.cold_start.first_query_ms / 1e3
        # Random arrivals can be several times as far apart as their mean.
        gap_s = config.idle_s + (_SLOWER / config.rate_qps if config.rate_qps else 0)
        plan_s = config.warmup_s + max(config.duration_s, config.min_queries * (query_s + gap_s))
        if config.cycle:
            plan_s += config.cycle.pass_overtime_s + config.cycle.part_overtime_s
        if asked.size_quantile is not None:
            plan_s += _SLOWER * self._loads_s[-1]
        spare_s = self._request.timeout_s or _SLOWER * config.min_queries * query_s + _GRACE_S
        return plan_s + spare_s

    def take_turn(self, config: LoopConfig) -> TimedQueries:
        """Resume the paused process, make one measurement, and pause it again."""
        self.resume()
        config, lead_in = self._cursor.for_turn(config)
        timed = self.run_loop(MeasureRequest(config, lead_in=lead_in))
        self.pause()
        return timed

    def identify(self) -> Fingerprint:
        """End the job, and return the fingerprint of its outputs and kernels."""
        self._worker.reply(None)
        watch = Watch(self._request.timeout_s or FIRST_LOAD_LIMIT_S)
        fingerprint: Fingerprint = self._worker.answer(watch)
        return fingerprint

    def telemetry(self, origin_s: float, *, forget: bool = False) -> Telemetry | None:
        """Return the clock readings. `forget` starts a new series for the next measurement."""
        series = self._recorder.series(origin_s)
        if forget:
            self._recorder = Recorder(self._read_clocks)
        return series


class BuiltModel:
    starts_program = False
    """Whether each run is one start of another program, and not of a worker."""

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
        self.loads_s: list[float] = []
        """How long each of its processes took to load."""
        self.preloaded: list[Process] = []
        """Paused processes that have loaded it, and have not measured yet."""
        # A process that times kernels while it loads needs the machine to itself.
        self.may_preload = not (self.starts_program or self.build.tunes_at_load)
        samples = max((one.samples for one in result.build.inputs), default=1)
        self.cursor = Cursor(samples, result.build.loop.streams)

    @cached_property
    def environment(self) -> Environment:
        found, python = describe_environment(self.sensor), self.request.options.python
        return structs.replace(found, python=checked_version(python)) if python else found

    @property
    def is_replaced_by_next_build(self) -> bool:
        """Whether --build-cmd leaves no cache, from which this build could be made again."""
        return bool(self.request.options.build_cmd) and not self.build.tunes_at_build

    def finish(self) -> None:
        """Do the part of the build that needs no worker."""

    def close(self) -> None:
        self.close_preloaded()
        if self.sensor:
            self.sensor.close()

    def close_preloaded(self) -> None:
        while self.preloaded:
            self.preloaded.pop().close()

    def rest(self, seconds: float) -> None:
        """Let the device idle between the build and the first run."""
        sleep(seconds)

    def start(self, name: str) -> Process:
        """Return a fresh process that loads the build, or has loaded it. The caller closes it."""
        if not self.preloaded:
            return Process(self, name)
        (process := self.preloaded.pop()).resume()
        return process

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
            loop = self.cursor.for_run(config, fixed_warmup)
            queries, origin_s = process.run_loop(MeasureRequest(loop))
            host = host_state()
            fingerprint = process.identify() if identify else None
        warmup = trtexec_warmup_queries(queries, config.warmup_s * 1e3) if fixed_warmup else None
        run = analyse_run(name, queries, process.telemetry(origin_s), warmup)
        run.cold_start, run.non_finite_outputs = process.loaded
        run.fingerprint, run.host, run.input_samples = fingerprint, host, self.cursor.samples
        self.runs.append(run)
        return run

    def check_metric(self, metric: Metric, name: str) -> None:
        if metric == "compute" and "compute_ms" not in self.build.clocks:
            raise InputError(f"{name} does not measure compute time. Choose another --metric.")

    def _start_host_meter(self, process: Process) -> Callable[[], HostState]:
        count = self.sensor.processes() if self.sensor else None
        # In some containers NVML does not list even our own process.
        return partial(HostMeter(process.pid).state, count - 1 if count else None)
