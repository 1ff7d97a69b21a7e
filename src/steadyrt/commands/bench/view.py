"""A measurement as text."""

from collections.abc import Iterator

from steadyrt.analysis.bench.findings import overloading_ms
from steadyrt.formats.shapes import format_shape
from steadyrt.records.bench import Bench
from steadyrt.render.conditions import assumed_batch, conditions, describe_library, short_name
from steadyrt.render.document import Block, Column, Facts, Section, Table, Title, Topic
from steadyrt.render.layer_table import SLOWEST_LAYERS, layer_table
from steadyrt.render.text import (
    counted,
    duration,
    format_estimate,
    more_in_json,
    plus_minus,
    queries,
    rounded,
    time_and_margin,
)
from steadyrt.render.traces import Trace, run_traces

_PARTS = {"h2d_ms": "copy to GPU", "compute_ms": "compute", "d2h_ms": "copy from GPU"}
_PERCENTILES = ("p50", "p90", "p95", "p99")
_MOST_SHAPES = 10
_CLOCKS = {"host": "host", "cuda-events": "CUDA events"}


def sections(record: Bench, most: int | None) -> list[Section]:
    library, device = describe_library(record.build, record.options)
    if record.model.kind == "callable":
        device = ""
    title = Title(short_name(record.model.name), [library, device])
    blocks = [Block(Topic.FIGURES, _table(record))]
    if record.by_shape:
        blocks.append(Block(Topic.FIGURES, _by_shape(record, most or _MOST_SHAPES)))
    blocks += [Block(Topic.LAYERS, layer_table(p, most or SLOWEST_LAYERS)) for p in record.profiles]
    blocks.append(Block(Topic.DETAILS, Facts(conditions(record))))
    return [Section([title], [_answer(record), _why_it_stopped(record)], blocks, record.findings)]


def _answer(record: Bench) -> str:
    latency, rate = record.estimates.latency_ms, record.estimates.throughput_qps
    loop = record.build.loop
    regime = "pipelined" if loop.regime == "pipelined" else "one query at a time"
    if loop.streams > 1:
        regime += f" on each of {loop.streams} streams"
    batch = ""
    if assumed_batch(record.build):
        batch = " That is at batch 1, since the batch size is dynamic; --shapes sets it."
    if loop.rate_qps and (serving_ms := overloading_ms(record)):
        return (
            f"The model cannot keep up with {loop.rate_qps:g} queries/s: it serves at most "
            f"{rounded(1e3 / serving_ms)}. The latency below includes a queue that grows with the "
            f"length of the run.{batch}"
        )
    if loop.rate_qps:
        return (
            f"Latency {time_and_margin(latency)} from when a query is due, "
            f"with {loop.rate_qps:g} queries/s arriving "
            f"{'at random' if loop.arrivals == 'poisson' else 'evenly'}.{batch}"
        )
    return (
        f"Latency {time_and_margin(latency)} and "
        f"{format_estimate(rate)[0]} queries/s{plus_minus(rate)}, {regime}.{batch}"
    )


def _why_it_stopped(record: Bench) -> str:
    stop = record.stop
    why = {
        "precision": f"Stopped on reaching the precision of ±{(stop.precision or 0) * 100:g}%",
        "max-time": f"Stopped at the time limit of {stop.max_time_s or 0:g} s",
        "runs": "Stopped at the number of runs asked for",
        "query-limit": "Stopped at the limit of queries that a run can store",
        "interrupted": "Interrupted",
        "failed": "Stopped by a failure",
    }[stop.reason]
    return f"{why}, after {counted(len(record.runs), 'run')} and {duration(stop.elapsed_s * 1e3)}."


def _by_shape(record: Bench, most: int) -> Table:
    """Return the latency of up to `most` shapes, spread from the smallest to the largest."""
    found, rows = record.by_shape, []
    count = min(most, len(found))
    for one in (found[at * (len(found) - 1) // max(count - 1, 1)] for at in range(count)):
        shapes = ", ".join(dict.fromkeys(map(format_shape, one.shapes.values())))
        value, interval = format_estimate(one.latency_ms)
        rows.append([shapes, f"{one.samples:,}", f"{one.queries:,}", value, "ms", interval])
    counts = Column("samples", "number"), Column("queries", "number")
    latency = Column("latency", "number"), Column(kind="unit"), Column("95% interval")
    if len(found) > count:
        rows.append([more_in_json(len(found) - count)])
    return Table([Column("shape"), *counts, *latency], rows)


def _table(record: Bench) -> Table:
    found, latency_clock = record.estimates, record.build.clocks.get("latency_ms", "host")

    def means(labels: dict[str, str], indent: str = "") -> Iterator[list[str]]:
        for name, label in labels.items():
            if estimate := getattr(found, name):
                value, interval = format_estimate(estimate)
                clock = _CLOCKS[record.build.clocks.get(name, "host")]
                yield [indent + label, value, name.rpartition("_")[2], interval, clock]

    rows = list(means({"latency_ms": "latency"}))
    if found.wait_ms:
        # At a set rate, the latency is the sum of these two.
        query = "round_trip_ms" if found.round_trip_ms else "end_to_end_ms"
        rows += [*means({"wait_ms": "wait", query: "query"}, "  "), *means(_PARTS, "    ")]
    else:
        rows += means(_PARTS, "  ")
    for name in _PERCENTILES:
        if estimate := getattr(found, f"latency_{name}_ms"):
            value, interval = format_estimate(estimate)
            interval = "too few queries" if estimate.low is None else interval
            rows.append([f"latency {name}", value, "ms", interval, _CLOCKS[latency_clock]])
    slowest = rounded(max(run.latency_ms.max for run in record.runs))
    count = queries(sum(run.queries for run in record.runs))
    rows.append(["latency max", slowest, "ms", f"of {count}", _CLOCKS[latency_clock]])
    if not found.wait_ms:
        rows += means({"end_to_end_ms": "end to end", "round_trip_ms": "round trip"})
    rows += means({"enqueue_ms": "enqueue", "throughput_qps": "throughput"})
    if found.covers == "build" and found.latency_p50_ms and found.latency_p50_ms.low:
        rows.append(["A percentile with an interval is the mean of the runs' own percentiles."])
    value_columns = Column("mean", "number"), Column(kind="unit")
    return Table([Column(), *value_columns, Column("95% interval"), Column("clock")], rows)


def traces(record: Bench) -> list[Trace | None]:
    return run_traces(record.runs, record.build)
