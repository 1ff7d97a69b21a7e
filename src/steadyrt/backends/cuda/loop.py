"""The timing loop: one query at a time, or two in flight as in trtexec."""

from collections.abc import Sequence
from time import perf_counter
from typing import Literal

import numpy as np
from msgspec import structs

from steadyrt.backends.cuda import driver
from steadyrt.backends.cuda import lane as row
from steadyrt.backends.cuda.lane import Lane
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.protocol import TimedQueries
from steadyrt.records.build import Loop
from steadyrt.records.columns import Column, Queries
from steadyrt.records.options import Options

APPLICATION = Loop(cuda_graph=False, spin_wait=True, transfers=True)


def fill_loop(options: Options, defaults: Loop = APPLICATION) -> Loop:
    """Fills in what the options leave open."""
    asked = {name: getattr(options, name) for name in ("cuda_graph", "spin_wait", "transfers")}
    asked["streams"] = options.streams
    if options.pipelined is not None:
        asked["regime"] = "pipelined" if options.pipelined else "one-at-a-time"
    return structs.replace(defaults, **{k: v for k, v in asked.items() if v is not None})


def clocks(loop: Loop) -> dict[str, Literal["host", "cuda-events"]]:
    copies = ("h2d_ms", "d2h_ms") if loop.transfers else ()
    on_device = ("latency_ms", "throughput_qps", "compute_ms", "end_to_end_ms", *copies)
    return {
        **dict.fromkeys(on_device, "cuda-events"),
        "enqueue_ms": "host",
        "round_trip_ms": "host",
    }


def time_lanes(lanes: Sequence[Lane], loop: Loop, pace: LoopConfig) -> TimedQueries:
    cu = driver.api()
    origin = driver.check(cu.cuEventCreate(0))
    # A lane takes its sample from the query's number, so the numbers start at the first sample.
    first = pace.first_sample
    tables = [lane.reset(first + pace.max_queries, origin) for lane in lanes]
    driver.check(cu.cuCtxSynchronize())
    driver.check(cu.cuEventRecord(origin, 0))
    driver.check(cu.cuEventSynchronize(origin))
    origin_s = perf_counter()

    lag = 1 if loop.regime == "pipelined" else 0
    number, filled = first - 1, first + lag
    for number in pace.query_numbers(origin_s, first):
        for lane in lanes:
            lane.submit(number)
        for lane in lanes:
            # Reading an earlier query's events now, while the GPU works, costs the GPU no time.
            if number > filled:
                lane.read(number - lag - 1)
            if number >= filled:
                lane.wait(number - lag)
    for lane in lanes:
        if lag:
            lane.wait(number)
        for unread in range(max(number - lag, first), number + 1):
            lane.read(unread)

    made = [table[first : number + 1] for table in tables]
    return TimedQueries(_queries(made, loop, pace, origin_s), origin_s)


def _queries(tables: list[Column], loop: Loop, pace: LoopConfig, origin_s: float) -> Queries:
    for table in tables:
        table[:, row.START] = np.cumsum(table[:, row.START])
    rows = np.concatenate(tables)
    by_start = np.argsort(rows[:, row.START], kind="stable")
    field = rows[by_start].T
    start, compute = field[row.START], field[row.COMPUTE]
    columns = {
        "start_ms": start,
        "latency_ms": compute,
        "compute_ms": compute,
        "end_to_end_ms": compute,
        "enqueue_start_ms": (field[row.ENQUEUE_START] - origin_s) * 1e3,
        "enqueue_ms": (field[row.ENQUEUE_END] - field[row.ENQUEUE_START]) * 1e3,
        "round_trip_ms": (field[row.FINISHED] - field[row.SUBMITTED]) * 1e3,
    }
    if loop.transfers:
        columns |= {
            "latency_ms": field[row.H2D] + compute + field[row.D2H],
            "h2d_ms": field[row.H2D],
            "compute_start_ms": start + field[row.COMPUTE_OFFSET],
            "d2h_start_ms": start + field[row.D2H_OFFSET],
            "d2h_ms": field[row.D2H],
            "end_to_end_ms": field[row.D2H_OFFSET] + field[row.D2H],
        }
    if pace.cycle:
        columns["sample"] = (pace.first_sample + by_start % len(tables[0])).astype(float)
    submitted_ms = (field[row.SUBMITTED] - origin_s) * 1e3
    columns |= pace.rate_columns(submitted_ms, columns["round_trip_ms"])
    return Queries(**{name: column.round(6) for name, column in columns.items()})
