"""Controls one run's process: it loads the build, then measures as often as it is asked to."""

from functools import partial
from time import perf_counter

from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.protocol import TimedQueries
from steadyrt.records.columns import Telemetry
from steadyrt.records.run import Fingerprint
from steadyrt.runner.jobs import BuildResult, Loaded, MeasureRequest, Request, timing_job
from steadyrt.runner.sample_order import Cursor
from steadyrt.runner.supervisor import Watch, Worker
from steadyrt.telemetry.cpu import core_mhz
from steadyrt.telemetry.protocol import Recorder, Sensor

SAMPLE_INTERVAL_S, _SHORT_INTERVAL_S = 0.05, 0.01
FIRST_LOAD_LIMIT_S = 600.0
# A step has hung when it takes this many times as long as it did before, plus the grace time.
_SLOWER, _GRACE_S = 5, 15.0


class Process:
    loaded: Loaded

    def __init__(
        self,
        name: str,
        request: Request,
        result: BuildResult,
        sensor: Sensor | None,
        cursor: Cursor,
        loads_s: list[float],
    ) -> None:
        """Start the process. A build's processes share `cursor`, and add to its `loads_s`."""
        self._request, self._sensor, self._cursor, self._loads_s = request, sensor, cursor, loads_s
        self._started = perf_counter()
        self._worker = Worker(partial(timing_job, result), name[0].upper() + name[1:])
        self.pid, self.pause, self.close = self._worker.pid, self._worker.pause, self._worker.close
        self._reads_cpu = request.frequent_telemetry and core_mhz() is not None
        self._recorder = Recorder(self._read_clocks)

    def _read_clocks(self) -> dict[str, float]:
        """Read them in the parent, which cannot take the worker's interpreter lock."""
        reading = self._sensor.read() if self._sensor else {}
        mhz = core_mhz(self.pid) if self._reads_cpu else None
        return reading | ({"cpu_mhz": mhz} if mhz else {})

    def wait_until_loaded(self) -> None:
        limit_s = _SLOWER * max(self._loads_s) + _GRACE_S if self._loads_s else FIRST_LOAD_LIMIT_S
        self.loaded = self._worker.answer(Watch(self._request.timeout_s or limit_s))
        self._loads_s.append(perf_counter() - self._started)

    def run_loop(self, asked: MeasureRequest) -> TimedQueries:
        """Make one measurement, and read the clocks during it."""
        watch, config = Watch(self._limit_s(asked)), asked.config
        if self._sensor or self._reads_cpu:
            # A short turn still gets a reading.
            interval_s = min(SAMPLE_INTERVAL_S, max(config.duration_s / 2, _SHORT_INTERVAL_S))
            if self._request.frequent_telemetry:
                interval_s = _SHORT_INTERVAL_S
                self._recorder.sample()
            watch = watch._replace(tick=self._recorder.sample, tick_s=interval_s)
        self._worker.reply(asked)
        timed: TimedQueries = self._worker.answer(watch)
        if config.cycle:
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
        self._worker.resume()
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
