"""Writes a result as the lines of trtexec's log that scripts look for."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import numpy as np

from steadyrt.formats.trtexec.flags import TrtexecCommand
from steadyrt.formats.trtexec.times import trtexec_columns
from steadyrt.records.bench import Bench
from steadyrt.records.build import Build
from steadyrt.records.columns import Column
from steadyrt.records.layers import Profile
from steadyrt.render.conditions import describe_build, describe_inputs, describe_loop
from steadyrt.render.numbers import format_estimate
from steadyrt.render.text import joined, printable
from steadyrt.stats.percentiles import summarise, trtexec_percentile

# Of the lines of averages, trtexec prints this many from each end.
_SHOWN_AVERAGES = 200


def _stamped(letter: str, text: str) -> str:
    return f"[{datetime.now():%m/%d/%Y-%H:%M:%S}] [{letter}] {printable(text)}"


def trtexec_log(result: Bench | Build, command: TrtexecCommand) -> Iterator[str]:
    build = result.build if isinstance(result, Bench) else result
    for letter, message in build.log:
        yield from (_stamped(letter, f"[TRT] {line}") for line in message.splitlines())
    yield from (_stamped("I", line) for line in _build_lines(build, command))
    if isinstance(result, Bench):
        yield from (_stamped("I", line) for line in _run_lines(result, command))
        for profile in result.profiles if command.dump_profile else ():
            yield from (_stamped("I", line) for line in _profile_lines(profile))
    for finding in result.findings:
        text = f"* {finding.message} {finding.remedy}"
        yield _stamped("I" if finding.severity == "info" else "W", text)


def _build_lines(build: Build, command: TrtexecCommand) -> Iterator[str]:
    no_gpu = "none" if command.skip_inference else "CPU"
    yield f"Selected Device: {build.device.name if build.device else no_gpu}"
    yield f"{build.library} version: {build.library_version}"
    if build.build_s is not None and build.engine_bytes:
        yield f"Engine built in {build.build_s:g} sec."
        yield f"Created engine with size: {build.engine_bytes / 2**20:g} MiB"
    if build.precisions:
        yield f"Engine: {describe_build(build)}"
    yield from (f"Input {line}" for line in describe_inputs(build))
    if command.dump_layer_info and build.layer_info:
        yield "Layer Information:"
        yield from build.layer_info.splitlines()


def _run_lines(record: Bench, command: TrtexecCommand) -> Iterator[str]:
    (run,) = record.runs
    assert run.samples is not None
    rows = {name: c[run.warmup_queries :] for name, c in trtexec_columns(run.samples).items()}
    enqueue = rows["endEnqMs"] - rows["startEnqMs"]
    yield joined(f"Loop: {record.build.loop.regime}", describe_loop(record.build))
    yield f"Warmup completed {run.warmup_queries} queries over {command.warmup_ms:g} ms"
    yield f"Timing trace has {run.queries} queries over {run.total_host_walltime_s:g} s"
    yield from ("", "=== Trace details ===", f"Trace averages of {command.average_over} runs:")
    yield from _averages([rows["computeMs"], rows["latencyMs"], enqueue], command.average_over)

    yield from ("", "=== Performance summary ===", f"Throughput: {run.throughput_qps:g} qps")
    for label, values in (
        ("Latency", rows["latencyMs"]),
        ("Enqueue Time", enqueue),
        ("H2D Latency", rows["h2dMs"]),
        ("GPU Compute Time", rows["computeMs"]),
        ("D2H Latency", rows["d2hMs"]),
    ):
        yield f"{label}: {_summary(values, command.percentiles)}"
    yield f"Total Host Walltime: {run.total_host_walltime_s:g} s"
    yield f"Total GPU Compute Time: {rows['computeMs'].sum() / 1e3:g} s"

    # These avoid the labels above, so that a script's pattern matches once.
    yield from ("", "=== Added by steadyrt ===")
    _, interval = format_estimate(record.estimates.latency_ms)
    yield f"95% interval of the mean, for this run: {interval} ms"
    steady = run.steady_state
    since = f" from query {steady.start_query}, at {steady.mean_ms:g} ms" if steady.mean_ms else ""
    yield f"Series: {steady.verdict or 'too short to judge'}{'; steady' + since if since else ''}"


def _profile_lines(profile: Profile) -> Iterator[str]:
    yield from ("", f"=== Profile ({profile.iterations} iterations ) ===")
    yield "   Time(ms)     Avg.(ms)   Median(ms)   Time(%)   Layer"
    rows = [
        (layer.total_ms or 0, layer.average_ms, layer.median_ms or 0, layer.percent or 0)
        for layer in profile.layers
    ]
    names = [*(layer.name for layer in profile.layers), "Total"]
    for (total, average, median, share), name in zip([*rows, np.sum(rows, 0)], names, strict=True):
        yield f"{total:11.2f}{average:13.4f}{median:13.4f}{share:10.1f}   {name}"


def _averages(columns: list[Column], size: int) -> Iterator[str]:
    count = len(columns[0]) // size
    means = np.stack([c[: count * size].reshape(count, size).mean(axis=1) for c in columns], axis=1)
    omitted = max(count - 2 * _SHOWN_AVERAGES, 0)
    shown = np.delete(means, np.s_[_SHOWN_AVERAGES : _SHOWN_AVERAGES + omitted], axis=0)
    for index, (compute, latency, enqueue) in enumerate(shown):
        if omitted and index == _SHOWN_AVERAGES:
            yield f"... Omitting {omitted * size} lines"
        yield (
            f"Average on {size} runs - GPU latency: {compute:g} ms - "
            f"Host latency: {latency:g} ms (enqueue {enqueue:g} ms)"
        )


def _summary(values: Column, percentiles: Sequence[float]) -> str:
    summary, ordered = summarise(values), np.sort(values)
    figures = {name: getattr(summary, name) for name in ("min", "max", "mean", "median")}
    figures |= {f"percentile({p:g}%)": trtexec_percentile(ordered, p) for p in percentiles}
    return ", ".join(f"{name} = {value:g} ms" for name, value in figures.items())
