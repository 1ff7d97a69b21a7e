"""A build whose every run is one start of another program: the user's own, or trtexec."""

from contextlib import suppress
from functools import partial
from time import perf_counter, sleep

import numpy as np
from msgspec import structs

from steadyrt.analysis.run import analyse_run
from steadyrt.analysis.verification import compare_outputs
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.program.command import CACHE_CHANGED
from steadyrt.backends.program.gpus import gpu_used_by
from steadyrt.backends.program.launching import Launching, Start
from steadyrt.backends.program.process import Monitor
from steadyrt.errors import InputError, MismatchError, RunError
from steadyrt.formats.tensor_spec import non_finite_in
from steadyrt.records.columns import Queries, Tensors
from steadyrt.records.file_run import FileRun
from steadyrt.records.lock import Expected
from steadyrt.records.options import Metric
from steadyrt.records.run import Fingerprint, Run
from steadyrt.runner.built_model import (
    SAMPLE_INTERVAL_S,
    SHORT_INTERVAL_S,
    BuiltModel,
    hang_limit_s,
)
from steadyrt.runner.jobs import BuildResult, Request, open_built
from steadyrt.runner.snapshot import BuildSnapshot, outputs_digest, repeated_digests
from steadyrt.stats.differences import digests
from steadyrt.telemetry.host import HostMeter
from steadyrt.telemetry.sensors import Recorder, Sensor, open_sensor

_ANY_LOOP = LoopConfig(0, 1, 1)
_GPU_SEARCH_INTERVAL_S = 0.2


class BuiltProgram(BuiltModel):
    starts_program = True

    def __init__(
        self, request: Request, result: BuildResult, sensor: Sensor | None, cost_s: float
    ) -> None:
        super().__init__(request, result, sensor, cost_s)
        backend, self._samples = open_built(result)
        self.backend, self._rest_s = Launching.require(backend), 0.0
        self._next_gpu_search_s = 0.0
        # A lock needs the device even without telemetry, to warn of other work on it.
        needs_device = result.task.pinning and not self.build.device
        self._looks_for_gpu = not sensor and (request.telemetry or needs_device)
        self.first_outputs: Tensors | None = None
        """Those of the start that `finish` made."""

    def finish(self) -> None:
        """Complete the build. A user's program may build only when it starts."""
        request, start_s = self.request, perf_counter()
        counts_first = request.counts_first_start and not request.locked
        if self.model.kind == "program" and not counts_first:
            # This also checks the times, so that a fault shows before the other builds are made.
            self.first_outputs = self._launch(_ANY_LOOP, Recorder(dict), True).outputs
        elif self.model.kind != "program" and not request.build_only:
            # Only to find NaN and infinity, so outputs that trtexec cannot print are no fault here.
            with suppress(InputError):
                self.first_outputs = self.outputs()
        if self.result.task.pinning:
            self.result = self.result._replace(snapshot=self._take_snapshot())
        self.cost_s += perf_counter() - start_s

    def _take_snapshot(self) -> BuildSnapshot:
        starts = [self.outputs() if self.first_outputs is None else self.first_outputs]
        if not self.request.locked:
            starts.append(self.outputs())
        expected = Expected(digests(self._samples[0]), repeated_digests(list(map(digests, starts))))
        precision = self.backend.describe_outputs(self.build).precision
        return BuildSnapshot(self.backend.pinned(), [expected], starts[:1], precision)

    def rest(self, seconds: float) -> None:
        self._rest_s = seconds
        super().rest(seconds)

    def outputs(self) -> Tensors:
        """Return the outputs of one more start."""
        return self._launch(None, Recorder(dict), True).outputs

    def run(
        self,
        config: LoopConfig,
        *,
        name: str = "",
        fixed_warmup: bool = False,
        identify: bool = False,
    ) -> Run:
        name = name or f"run {len(self.runs) + 1}"
        # The user's program builds again in each start, so each has to match the lock.
        verifies = self.model.kind == "program" and self.request.locked is not None
        recorder = Recorder(lambda: self.sensor.read() if self.sensor else {})
        host_state = partial(HostMeter().state, self.sensor.processes() if self.sensor else None)
        try:
            start = self._launch(config, recorder, identify or verifies)
        except RunError as error:
            raise RunError(f"{name[0].upper()}{name[1:]} failed. {error}") from error
        if start.is_build:
            # Its queries came right after the builder's work, unlike those of all other runs.
            sleep(self._rest_s)
            return self.run(config, name=name, identify=identify)
        assert start.times
        host = structs.replace(host_state(), cpu_mhz=None)
        if verifies:
            self._verify(name, start.outputs)
        run = _to_run(name, start.times, recorder, start.ended_s)
        run.host = host
        run.non_finite_outputs = non_finite_in(start.outputs or self.first_outputs or {})
        if identify:
            run.fingerprint = Fingerprint(outputs_sha256=outputs_digest(start.outputs))
        self.runs.append(run)
        return run

    def _launch(self, config: LoopConfig | None, recorder: Recorder, with_outputs: bool) -> Start:
        def tick(pid: int) -> None:
            if self._looks_for_gpu and not self.loads_s:
                self._search_gpu(pid)
            recorder.sample()

        limit_s = self.request.timeout_s or hang_limit_s(self.loads_s)
        if config and self.model.kind != "program":
            limit_s += config.duration_s
        tick_s = SHORT_INTERVAL_S if self.request.frequent_telemetry else SAMPLE_INTERVAL_S
        monitor, start_s = Monitor(limit_s, tick, tick_s), perf_counter()
        start = self.backend.launch(self.build, config, monitor, with_outputs=with_outputs)
        self.loads_s.append(perf_counter() - start_s)
        if start.times and self.model.kind == "program":
            self.build.clocks.update(dict.fromkeys(_reported(start.times), "program"))
        return start

    def _search_gpu(self, pid: int) -> None:
        """Find the program's GPU, and open its sensor. Only the first start is watched for that."""
        if perf_counter() < self._next_gpu_search_s:
            return
        self._next_gpu_search_s = perf_counter() + _GPU_SEARCH_INTERVAL_S
        if (device := gpu_used_by(pid)) and (sensor := open_sensor(device)):
            self._looks_for_gpu = False
            self.build.device = self.build.device or structs.replace(
                device, name=sensor.facts().name
            )
            if self.request.telemetry:
                self.sensor = sensor
            else:
                sensor.close()

    def _verify(self, name: str, outputs: Tensors) -> None:
        assert self.request.locked
        locked = self.request.locked
        same, _ = compare_outputs(locked.entry, [Expected({}, dict(digests(outputs)))])
        if not same or CACHE_CHANGED in self.build.findings:
            cause = "it changed its cache" if same else "its output bits differ"
            message = f"In {name}, the program did not make the build in {locked.source}: {cause}."
            raise MismatchError(
                message, self.rebuild and structs.replace(self.rebuild, verified=False)
            )

    def check_metric(self, metric: Metric, name: str) -> None:
        super().check_metric(metric, name)
        if metric == "throughput" and "throughput_qps" not in self.build.clocks:
            raise InputError(
                f"{name} does not report when its queries start, so its throughput is unknown. "
                "Choose another --metric."
            )


def _reported(times: FileRun) -> list[str]:
    """Return the names of the metrics that a program's times give."""
    names = [name for name in _queries(times).columns() if "start" not in name]
    return [*names, "throughput_qps"] if times.has_start_times or times.throughput_qps else names


def _queries(times: FileRun) -> Queries:
    """Return the queries, or one row with the means if the program gives only a summary."""
    if times.samples is not None:
        return times.samples
    stated = {name: getattr(times, name) for name in ("latency_ms", "compute_ms")}
    means = {name: np.array([one.mean]) for name, one in stated.items() if one and one.mean}
    return Queries(start_ms=np.zeros(1), **means)


def _to_run(name: str, times: FileRun, recorder: Recorder, ended_s: float) -> Run:
    queries = _queries(times)
    span_ms = float(queries.end_ms[-1])
    run = analyse_run(name, queries, recorder.series(ended_s - span_ms / 1e3, span_ms))
    # A single time is usually the program's own average.
    run.is_summary, run.column, run.unit = len(queries.start_ms) == 1, times.column, times.unit
    if not times.has_start_times:
        # The program may pause between queries. So the readings are from its loop, but they
        # cannot be matched with single queries.
        run.throughput_qps, run.telemetry = times.throughput_qps, None
    return run
