"""One run's process as the parent sees it: it loads, then measures as often as it is told to."""

from collections.abc import Sequence
from functools import partial
from time import perf_counter

from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.protocol import Timed
from steadyrt.records.columns import Telemetry
from steadyrt.records.run import Fingerprint
from steadyrt.runner import jobs
from steadyrt.runner.sample_order import Cursor
from steadyrt.runner.supervisor import Watch, Worker
from steadyrt.telemetry.cpu import core_mhz
from steadyrt.telemetry.protocol import Recorder, Sensor

SAMPLE_INTERVAL_S, CLOSE_INTERVAL_S = 0.05, 0.01
FIRST_LOAD_LIMIT_S = 600.0
# Once something has been timed, its repeat has hung when it takes this many times as long, plus
# the grace.
_SLOWER, _GRACE_S = 5, 15.0


class Process:
    loaded: jobs.Loaded

    def __init__(
        self,
        result: jobs.BuildResult,
        cursor: Cursor,
        name: str,
        sensor: Sensor | None,
        timeout_s: float | None,
        earlier_loads_s: Sequence[float],
        watch_closely: bool = False,
    ) -> None:
        self._timeout_s, self._earlier_loads_s = timeout_s, earlier_loads_s
        self._cursor, self._sensor, self._closely = cursor, sensor, watch_closely
        self._started = perf_counter()
        self.load_s: float | None = None
        self._worker = Worker(partial(jobs.run_job, result), name[0].upper() + name[1:])
        self.pid = self._worker.pid
        self._reads_cpu = watch_closely and core_mhz() is not None
        self._recorder = Recorder(self._read) if sensor or self._reads_cpu else None

    def _read(self) -> dict[str, float]:
        reading = self._sensor.read() if self._sensor else {}
        mhz = core_mhz(self.pid) if self._reads_cpu else None
        return reading | ({"cpu_mhz": mhz} if mhz else {})

    def wait_until_loaded(self) -> None:
        slowest_s = max(self._earlier_loads_s, default=None)
        learned_s = FIRST_LOAD_LIMIT_S if slowest_s is None else _SLOWER * slowest_s + _GRACE_S
        self.loaded = self._worker.answer(Watch(self._timeout_s or learned_s))
        self.load_s = perf_counter() - self._started

    def measure(self, pace: LoopConfig) -> Timed:
        return self.carry_out(jobs.Order(pace))

    def carry_out(self, order: jobs.Order) -> Timed:
        pace = order.pace
        query_s = self.loaded.cold_start.first_query_ms / 1e3
        # Random arrivals can be several times as far apart as their mean.
        between_s = pace.idle_s + (_SLOWER / pace.rate_qps if pace.rate_qps else 0)
        planned_s = pace.warmup_s + max(pace.duration_s, pace.min_queries * (query_s + between_s))
        if pace.cycle:
            planned_s += pace.cycle.pass_overtime_s + pace.cycle.part_overtime_s
        if order.size_quantile is not None:
            planned_s += _SLOWER * (self.load_s or 0)
        spare_s = self._timeout_s or _SLOWER * pace.min_queries * query_s + _GRACE_S
        # A short turn still gets a reading.
        interval_s = min(SAMPLE_INTERVAL_S, max(pace.duration_s / 2, CLOSE_INTERVAL_S))
        if self._closely and self._recorder:
            interval_s = CLOSE_INTERVAL_S
            self._recorder.sample()
        self._worker.reply(order)
        timed: Timed = self._worker.answer(
            _Sampling(planned_s + spare_s, self._recorder, interval_s)
        )
        if pace.cycle:
            self._cursor.advance(pace.cycle, timed.queries)
        return timed

    def pause(self) -> None:
        self._worker.pause()

    def take_turn(self, pace: LoopConfig) -> Timed:
        """For a process that is paused."""
        self._worker.resume()
        pace, lead_in = self._cursor.for_turn(pace)
        timed = self.carry_out(jobs.Order(pace, lead_in=lead_in))
        self._worker.pause()
        return timed

    def identify(self) -> Fingerprint:
        """Ends the job."""
        self._worker.reply(None)
        fingerprint: Fingerprint = self._worker.answer(Watch(self._timeout_s or FIRST_LOAD_LIMIT_S))
        return fingerprint

    def telemetry(self, origin_s: float, *, forget: bool = False) -> Telemetry | None:
        """`forget` starts a new series for the next measurement."""
        series = self._recorder.series(origin_s) if self._recorder else None
        if forget and self._recorder:
            self._recorder = Recorder(self._read)
        return series

    def close(self) -> None:
        self._worker.close()


class _Sampling(Watch):
    """Samples the device from the parent, where it cannot take the worker's interpreter lock."""

    def __init__(self, limit_s: float, recorder: Recorder | None, interval_s: float) -> None:
        super().__init__(limit_s)
        self._recorder = recorder
        if recorder:
            self.tick_s = interval_s

    def tick(self) -> None:
        if self._recorder:
            self._recorder.sample()
