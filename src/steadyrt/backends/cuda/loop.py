"""The GPU timing loop: one query at a time, or two in flight as in trtexec."""

from collections.abc import Sequence
from time import perf_counter

import numpy as np
from msgspec import structs

from steadyrt.backends.cuda import driver
from steadyrt.backends.cuda import lane as row
from steadyrt.backends.cuda.graphs import CaptureFailed
from steadyrt.backends.cuda.lane import Lane, Workload
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.protocol import Runner, TimedQueries
from steadyrt.records.build import Build, Clock, Loop
from steadyrt.records.columns import Column, Queries, Tensors
from steadyrt.records.finding import Finding
from steadyrt.records.options import Options

_APPLICATION = Loop(cuda_graph=False, spin_wait=True, transfers=True)


def fill_loop(options: Options, defaults: Loop = _APPLICATION) -> Loop:
    """Return the loop settings, with `defaults` for the options that were not given."""
    given = {name: getattr(options, name) for name in ("cuda_graph", "spin_wait", "transfers")}
    given["streams"] = options.streams
    if options.pipelined is not None:
        given["regime"] = "pipelined" if options.pipelined else "one-at-a-time"
    return structs.replace(defaults, **{k: v for k, v in given.items() if v is not None})


def clocks(loop: Loop) -> dict[str, Clock]:
    copies = ("h2d_ms", "d2h_ms") if loop.transfers else ()
    on_device = ("latency_ms", "throughput_qps", "compute_ms", "end_to_end_ms", *copies)
    return {
        **dict.fromkeys(on_device, "cuda-events"),
        "enqueue_ms": "host",
        "round_trip_ms": "host",
    }


def graph_failed(build: Build, cause: str) -> None:
    """Turn the build's CUDA graph off, and say why."""
    build.loop = structs.replace(build.loop, cuda_graph=False)
    message = f"This was measured without a CUDA graph, because capture failed. {cause}"
    remedy = "Graphs need fixed shapes. No loop, branch or plugin may wait for the GPU."
    build.findings.append(Finding("cuda-graph-failed", "warning", message, remedy))


def time_lanes(lanes: Sequence[Lane], loop: Loop, config: LoopConfig) -> TimedQueries:
    cu = driver.api()
    origin = driver.check(cu.cuEventCreate(0))
    # A lane takes its sample from the query's number, so the numbers start at the first sample.
    first = config.first_sample
    tables = [lane.reset(first + config.max_queries, origin) for lane in lanes]
    driver.check(cu.cuCtxSynchronize())
    driver.check(cu.cuEventRecord(origin, 0))
    driver.check(cu.cuEventSynchronize(origin))
    origin_s = perf_counter()

    lag = 1 if loop.regime == "pipelined" else 0
    number, first_wait = first - 1, first + lag
    for number in config.query_numbers(origin_s, first):
        for lane in lanes:
            lane.submit(number)
        for lane in lanes:
            # Reading an earlier query's events now, while the GPU works, costs the GPU no time.
            if number > first_wait:
                lane.read(number - lag - 1)
            if number >= first_wait:
                lane.wait(number - lag)
    for lane in lanes:
        if lag:
            lane.wait(number)
        for unread in range(max(number - lag, first), number + 1):
            lane.read(unread)

    used = [table[first : number + 1] for table in tables]
    return TimedQueries(_queries(used, loop, config, origin_s), origin_s)


def _queries(tables: list[Column], loop: Loop, config: LoopConfig, origin_s: float) -> Queries:
    for table in tables:
        table[:, row.START] = np.cumsum(table[:, row.START])
    rows = np.concatenate(tables)
    by_start = np.argsort(rows[:, row.START], kind="stable")
    values = rows[by_start].T
    start, compute = values[row.START], values[row.COMPUTE]
    columns = {
        "start_ms": start,
        "latency_ms": compute,
        "compute_ms": compute,
        "end_to_end_ms": compute,
        "enqueue_start_ms": (values[row.ENQUEUE_START] - origin_s) * 1e3,
        "enqueue_ms": (values[row.ENQUEUE_END] - values[row.ENQUEUE_START]) * 1e3,
        "round_trip_ms": (values[row.FINISHED] - values[row.SUBMITTED]) * 1e3,
    }
    if loop.transfers:
        columns |= {
            "latency_ms": values[row.H2D] + compute + values[row.D2H],
            "h2d_ms": values[row.H2D],
            "compute_start_ms": start + values[row.COMPUTE_OFFSET],
            "d2h_start_ms": start + values[row.D2H_OFFSET],
            "d2h_ms": values[row.D2H],
            "end_to_end_ms": values[row.D2H_OFFSET] + values[row.D2H],
        }
    if config.cycle:
        columns["sample"] = (config.first_sample + by_start % len(tables[0])).astype(float)
    submitted_ms = (values[row.SUBMITTED] - origin_s) * 1e3
    columns |= config.rate_columns(submitted_ms, columns["round_trip_ms"])
    return Queries(**{name: column.round(6) for name, column in columns.items()})


class GpuRunner(Runner):
    """Runs a runtime's workloads in this loop, one for each stream."""

    def __init__(self, workloads: Sequence[Workload], loop: Loop) -> None:
        self.workloads = workloads
        self._lanes = [Lane(workload, loop) for workload in workloads]
        self._loop = loop
        self._captured = False
        self._last_sample = 0
        self._other_loops: dict[Loop, GpuRunner] = {}

    def query(self, sample: int = 0) -> None:
        for lane in self._lanes:
            lane.query(sample)
        self._last_sample = sample

    def capture(self) -> None:
        """Capture the CUDA graph, if one is wanted. Later queries launch it."""
        if self._loop.cuda_graph and not self._captured:
            for lane in self._lanes:
                lane.capture()
            self._captured = True

    def try_capture(self, build: Build) -> None:
        """The same, but if that fails, turn the graph off for the build."""
        try:
            self.capture()
        except CaptureFailed as error:
            graph_failed(build, str(error))

    def measure(self, config: LoopConfig) -> TimedQueries:
        self.capture()
        return time_lanes(self._lanes, self._loop, config)

    def in_loop(self, loop: Loop) -> "GpuRunner":
        if loop not in self._other_loops:
            self._other_loops[loop] = GpuRunner(self.workloads[:1], loop)
        return self._other_loops[loop]

    def outputs(self) -> Tensors:
        return self.workloads[0].read_outputs(self._last_sample)
