"""Shows a measurement as text."""

from collections import Counter
from collections.abc import Iterator

from steadyrt.analysis.bench.findings import overloading_ms
from steadyrt.formats.shapes import format_shape
from steadyrt.records.bench import Bench
from steadyrt.records.run import Run
from steadyrt.render import conditions, origins
from steadyrt.render.conditions import assumed_batch, describe_library, short_name
from steadyrt.render.document import Block, Facts, Heading, Section, Table, Title, Topic
from steadyrt.render.layer_table import SLOWEST_LAYERS, layer_table
from steadyrt.render.numbers import duration, format_estimate, plus_minus, rounded, time_and_margin
from steadyrt.render.text import counted, more_in_json, queries
from steadyrt.render.traces import Trace, run_traces

_PARTS = {"h2d_ms": "copy to GPU", "compute_ms": "compute", "d2h_ms": "copy from GPU"}
_PERCENTILES = ("p50", "p90", "p95", "p99")
_MOST_SHAPES = 10
_CLOCKS = {"host": "host", "cuda-events": "CUDA events", "program": "the program's"}


def sections(record: Bench, most: int | None) -> list[Section]:
    library, device = describe_library(record.build, record.options)
    if record.model.kind == "callable":
        device = ""
    title = Title(short_name(record.model.name), [library, device])
    tables = _table(record), _by_shape(record, most or _MOST_SHAPES)
    blocks = [Block(Topic.FIGURES, table) for table in tables]
    blocks += [Block(Topic.LAYERS, layer_table(p, most or SLOWEST_LAYERS)) for p in record.profiles]
    blocks.append(Block(Topic.DETAILS, _details(record)))
    return [Section([title], [_answer(record), _why_it_stopped(record)], blocks, record.findings)]


def _answer(record: Bench) -> str:
    latency, rate = record.estimates.latency_ms, record.estimates.throughput_qps
    loop = record.build.loop
    regime = "pipelined" if loop.regime == "pipelined" else "one query at a time"
    if loop.streams > 1:
        regime += f" on each of {loop.streams} streams"
    if not loop.rate_qps:
        text = f"Latency {time_and_margin(latency)}"
        text += f" and {format_estimate(rate)[0]} queries/s{plus_minus(rate)}" if rate else ""
        text += ", as the program reports." if record.build.is_program else f", {regime}."
    elif serving_ms := overloading_ms(record):
        text = f"The model cannot keep up with {loop.rate_qps:g} queries/s: it serves at most "
        text += f"{rounded(1e3 / serving_ms)}. The latency below includes a queue that grows with "
        text += "the length of the run."
    else:
        arrivals = "at random" if loop.arrivals == "poisson" else "evenly"
        text = f"Latency {time_and_margin(latency)} from when a query is due, with "
        text += f"{loop.rate_qps:g} queries/s arriving {arrivals}."
    if assumed_batch(record.build):
        text += " That is at batch 1, since the batch size is dynamic; --batch sets it."
    return text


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
    if len(found) > count:
        rows.append([more_in_json(len(found) - count)])
    figures = Heading.numbers("samples", "queries", "latency")
    return Table([Heading("shape"), *figures, Heading(kind="unit"), Heading("95% interval")], rows)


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
    if not any(run.is_summary for run in record.runs):
        slowest = rounded(max(run.latency_ms.max for run in record.runs))
        count = queries(sum(run.queries for run in record.runs))
        rows.append(["latency max", slowest, "ms", f"of {count}", _CLOCKS[latency_clock]])
    if not found.wait_ms:
        rows += means({"end_to_end_ms": "end to end", "round_trip_ms": "round trip"})
    rows += means({"enqueue_ms": "enqueue", "throughput_qps": "throughput"})
    if found.covers == "build" and found.latency_p50_ms and found.latency_p50_ms.low:
        rows.append(["A percentile with an interval is the mean of the runs' own percentiles."])
    value_columns = Heading("mean", "number"), Heading(kind="unit")
    return Table([Heading(), *value_columns, Heading("95% interval"), Heading("clock")], rows)


def _details(record: Bench) -> Facts:
    lines = [
        ("totals", _totals(record.runs)),
        ("warm-up", _warmup(record.runs)),
        ("cold start", _cold_start(record)),
        ("GPU", conditions.describe_gpu([run.gpu for run in record.runs if run.gpu])),
        ("loop", conditions.describe_loop(record.build)),
        ("build", conditions.describe_build(record.build)),
        origins.read_line(record.runs),
    ]
    return Facts([*lines, *(("input", line) for line in conditions.describe_inputs(record.build))])


def _totals(runs: list[Run]) -> str:
    if any(run.is_summary for run in runs):
        return "the program reports only a summary, so its means were used"
    text = queries(sum(run.queries for run in runs), "timed")
    if runs[0].throughput_qps:
        text += f" in {rounded(sum(run.total_host_walltime_s for run in runs))} s of walltime"
    if compute_s := sum(run.total_compute_s or 0 for run in runs):
        text += f", {rounded(compute_s)} s of compute"
    return text


def _warmup(runs: list[Run]) -> str:
    verdicts = Counter(run.steady_state.verdict or "too short to judge" for run in runs)
    summary = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    longest = max(runs, key=lambda run: run.warmup_ms)
    if not longest.warmup_queries:
        return f"none found (runs: {summary})"
    left_out = ("up to " if len(runs) > 1 else "") + queries(longest.warmup_queries)
    return f"left out {left_out}, {duration(longest.warmup_ms)} (runs: {summary})"


def _cold_start(record: Bench) -> str:
    if not (start := record.cold_start):
        return ""
    text = f"first query {duration(start.first_query_ms)}"
    if start.load_ms is not None:
        text = f"load {duration(start.load_ms)}, {text}"
    if record.build.compile_s is not None:
        text += f"; {duration(record.build.compile_s * 1e3)} for both without cached kernels"
    return text


def traces(record: Bench) -> list[Trace | None]:
    return run_traces(record.runs, record.build)
