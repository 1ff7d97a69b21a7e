"""A measurement as text."""

from steadyrt.records.bench import Bench
from steadyrt.render.conditions import conditions, describe_library, short_name
from steadyrt.render.document import Block, Column, Facts, Section, Table, Title, Topic
from steadyrt.render.profiling import SLOWEST_LAYERS, layer_table
from steadyrt.render.text import counted, duration, plus_minus, supported, time_and_margin

_ROWS = {
    "latency_ms": "latency",
    "wait_ms": "  wait",
    "h2d_ms": "  copy to GPU",
    "compute_ms": "  compute",
    "d2h_ms": "  copy from GPU",
    "latency_p50_ms": "latency p50",
    "latency_p90_ms": "latency p90",
    "latency_p95_ms": "latency p95",
    "latency_p99_ms": "latency p99",
    "end_to_end_ms": "end to end",
    "round_trip_ms": "round trip",
    "enqueue_ms": "enqueue",
    "throughput_qps": "throughput",
}
_CLOCKS = {"host": "host", "cuda-events": "CUDA events"}


def bench_section(record: Bench, most: int | None) -> Section:
    library, device = describe_library(record.build, record.options)
    return Section(
        [
            Title(
                short_name(record.model.name), [library, device * (record.model.kind != "callable")]
            )
        ],
        [_answer(record), _why_it_stopped(record)],
        [
            Block(Topic.FIGURES, _table(record)),
            *(
                Block(Topic.LAYERS, layer_table(one, most or SLOWEST_LAYERS))
                for one in record.profiles
            ),
            Block(Topic.DETAILS, Facts(conditions(record))),
        ],
        record.findings,
    )


def _answer(record: Bench) -> str:
    latency, rate = record.estimates.latency_ms, record.estimates.throughput_qps
    loop = record.build.loop
    regime = "pipelined" if loop.regime == "pipelined" else "one query at a time"
    if loop.streams > 1:
        regime += f" on each of {loop.streams} streams"
    if loop.rate_qps:
        return (
            f"Latency {time_and_margin(latency)} from when a query is due, "
            f"with {loop.rate_qps:g} queries/s arriving "
            f"{'at random' if loop.arrivals == 'poisson' else 'evenly'}."
        )
    return (
        f"Latency {time_and_margin(latency)} and "
        f"{supported(rate)[0]} queries/s{plus_minus(rate)}, {regime}."
    )


def _why_it_stopped(record: Bench) -> str:
    stop = record.stop
    why = {
        "precision": f"Stopped on reaching the precision of ±{(stop.precision or 0) * 100:g}%",
        "max-time": f"Stopped at the time limit of {stop.max_time_s or 0:g} s",
        "runs": "Stopped at the number of runs asked for",
        "query-limit": "Stopped at the most queries that a run can store",
        "interrupted": "Interrupted",
        "failed": "Stopped by a failure",
    }[stop.reason]
    return f"{why}, after {counted(len(record.runs), 'run')} and {duration(stop.elapsed_s * 1e3)}."


def _table(record: Bench) -> Table:
    rows = []
    for name, label in _ROWS.items():
        is_percentile = name.startswith("latency_p")
        clock = record.build.clocks.get("latency_ms" if is_percentile else name)
        if estimate := getattr(record.estimates, name):
            value, interval = supported(estimate)
            rows.append([label, value, name.rpartition("_")[2], interval, _CLOCKS[clock or "host"]])
        elif is_percentile:
            rows.append([label, "withheld", "", "", ""])
    mean = Column("mean", "number"), Column(kind="unit")
    return Table([Column(), *mean, Column("95% interval"), Column("clock")], rows)
