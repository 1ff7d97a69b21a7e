"""Makes up the times of queries and of layers, and reports them as each version does."""

import os
import random
import statistics

from bindings import size_bytes
from console import RELEASE, export, info

MAX_ROWS = 400
"""The most warm-up queries, and the most timed ones."""
_NOISE = 0.003
_BYTES_PER_MS = 12e6
_METRICS = {
    "Latency": "latencyMs",
    "End-to-End Host Latency": "endToEndMs",
    "Enqueue Time": "enqueueMs",
    "H2D Latency": "h2dMs",
    "GPU Compute Time": "computeMs",
    "D2H Latency": "d2hMs",
}


def _noisy(ms):
    return ms * random.gauss(1, _NOISE)


def _row(start, enqueue_ms, h2d_ms, compute_ms, d2h_ms):
    launch = start + h2d_ms
    end = launch + compute_ms
    row = {"startEnqMs": start, "endEnqMs": start + enqueue_ms}
    row |= {"startH2dMs": start, "endH2dMs": launch}
    row |= {"startComputeMs": launch, "endComputeMs": end}
    row |= {"startD2hMs": end, "endD2hMs": end + d2h_ms}
    row |= {"h2dMs": h2d_ms, "computeMs": compute_ms, "d2hMs": d2h_ms}
    row["latencyMs"] = h2d_ms + compute_ms + d2h_ms
    if RELEASE < (8, 4):
        row["endToEndMs"] = row["latencyMs"]
    return row


def run_queries(options, engine, bindings):
    """Return the rows of the warm-up, and the timed rows."""
    slow_queries = int(os.environ.get("STANDIN_TRTEXEC_WARMUP", "0"))
    copies_ms = [
        0.005 + sum(size_bytes(b) for b in bindings if b["role"] == role) / _BYTES_PER_MS
        for role in ("input", "output")
    ]
    # Streams share the GPU: each query takes longer, and a few more finish in a second.
    usual_ms = engine["compute_ms"] * (1 + 0.9 * (options.streams - 1))
    end_ms = options.warmup_ms + 1000 * options.duration_s
    least = max(1, options.get("iterations", 10)) * options.streams
    warm, timed, now = [], [], 0.02
    while len(timed) < MAX_ROWS and (len(timed) < least or now < end_ms):
        if len(warm) == MAX_ROWS:
            now = max(now, options.warmup_ms)
        compute_ms = _noisy(usual_ms) * (1.4 if len(warm) + len(timed) < slow_queries else 1)
        h2d_ms, d2h_ms = (_noisy(ms) if options.transfers else 0 for ms in copies_ms)
        row = _row(now, _noisy(0.01 if options.graph else 0.1), h2d_ms, compute_ms, d2h_ms)
        (warm if row["startComputeMs"] < options.warmup_ms else timed).append(row)
        busy_ms = row["latencyMs"] if options.get("exposeDMA") else max(h2d_ms, compute_ms, d2h_ms)
        idle_ms = options.get("idleTime", 0) if timed else 0
        now += (busy_ms + idle_ms + (0.001 if options.graph else 0.003)) / options.streams
    return warm, timed


def _statistics(values, percentiles):
    values = sorted(values)
    named = {"min": values[0], "max": values[-1]}
    named |= {"mean": statistics.fmean(values), "median": statistics.median(values)}
    for percentile in percentiles:
        left_out = int((1 - percentile / 100) * len(values))
        named[f"percentile({percentile:g}%)"] = values[max(len(values) - 1 - left_out, 0)]
    return ", ".join(f"{name} = {ms:g} ms" for name, ms in named.items())


def _json_list(entries):
    return "[\n  " + ", ".join(f"{{ {entry} }}\n" for entry in entries) + "]\n"


def _fields(row):
    return ", ".join(f'"{name}" : {value:g}' for name, value in row.items())


def report_times(options, warm, timed):
    columns = {name: [row[name] for row in timed] for name in timed[0]}
    columns["enqueueMs"] = [row["endEnqMs"] - row["startEnqMs"] for row in timed]
    seconds = (timed[-1]["endD2hMs"] - timed[0]["startH2dMs"]) / 1000
    size = max(1, options.get("avgRuns", 10))
    info(f"Warmup completed {len(warm)} queries over {options.warmup_ms:g} ms")
    info(f"Timing trace has {len(timed)} queries over {seconds:g} s", "")
    info("=== Trace details ===", f"Trace averages of {size} runs:")
    for end in range(size, len(timed) + 1, size):
        mean = {name: sum(values[end - size : end]) / size for name, values in columns.items()}
        whole = f"end to end {mean['endToEndMs']:g} ms, " if "endToEndMs" in mean else ""
        info(
            f"Average on {size} runs - GPU latency: {mean['computeMs']:g} ms - Host latency: "
            f"{mean['latencyMs']:g} ms ({whole}enqueue {mean['enqueueMs']:g} ms)"
        )
    info("", "=== Performance summary ===", f"Throughput: {len(timed) / seconds:g} qps")
    for label, name in _METRICS.items():
        if name in columns:
            info(f"{label}: {_statistics(columns[name], options.percentiles)}")
    info(f"Total Host Walltime: {seconds:g} s")
    info(f"Total GPU Compute Time: {sum(columns['computeMs']) / 1000:g} s", "")
    if path := options.get("exportTimes"):
        export(path, _json_list(map(_fields, warm + timed if RELEASE < (8, 5) else timed)))


def _print_profile(rows, count):
    total = {field: sum(row[field] for _, row in rows) for field in rows[0][1]}
    names_last = RELEASE >= (8, 6)
    median = "   Median Time (ms)" if RELEASE >= (8, 4) else ""
    head = f"   Layer   Time (ms)   Avg. Time (ms){median}   Time %"
    if names_last:
        head = "   Time(ms)     Avg.(ms)   Median(ms)   Time(%)   Layer"
    info("", f"=== Profile ({count} iterations ) ===", head)
    for name, row in [*rows, ("Total", total)]:
        figures = "".join(f"{value:13.4f}" for value in row.values())
        info(f"{figures}   {name}" if names_last else f"{name:>8}{figures}")
    info("")


def report_profile(options, engine, count):
    """The first layer takes all the time that the build's luck adds."""
    layers, total_ms = engine["layers"], engine["compute_ms"]
    share_ms = total_ms / (1 + 0.1 * engine["luck"]) / max(1, len(layers))
    times = [total_ms - share_ms * (len(layers) - 1)] + [share_ms] * (len(layers) - 1)
    times = list(map(_noisy, times))
    rows = []
    for layer, ms in zip(layers, times, strict=False):
        row = {"timeMs": ms * count, "averageMs": ms, "medianMs": ms}
        row["percentage"] = 100 * ms / sum(times)
        if RELEASE < (8, 4):
            del row["medianMs"]
        rows.append((layer["name"], row))
    if rows and options.get("dumpProfile"):
        _print_profile(rows, count)
    if path := options.get("exportProfile"):
        entries = [f'"name" : "{name}", {_fields(row)}' for name, row in rows]
        export(path, _json_list([f'"count" : {count}', *entries]))
