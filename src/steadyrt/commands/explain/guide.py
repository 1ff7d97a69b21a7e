"""Explains what trtexec's figures mean, with one run's own numbers."""

from steadyrt.analysis.files.file_run import batch_size
from steadyrt.formats.trtexec.setup import major_version
from steadyrt.records.file_run import Averages, FileRun, Stated
from steadyrt.render.document import Block, Facts, Section, Title, Topic
from steadyrt.render.numbers import rounded

_CLOCKS = (
    "All of these are measured with CUDA events on the GPU, even those that trtexec calls Host. "
    "Only the enqueue time is from the CPU's clock."
)
_CLOCKS_IN_6 = (
    "CUDA events on the GPU give the compute time. In TensorRT 6 nothing is copied, and latency "
    "and throughput are from the CPU's clock, from each launch to the end of the wait for it."
)


def guide_section(run: FileRun) -> Section:
    rows = ("rows" if run.rows else "queries", _rows(run))
    throughput = ("throughput", _throughput(run))
    if major_version(run.setup) == 6:
        answers = [rows, throughput, ("clock", _CLOCKS_IN_6)]
    elif run.averages and not (run.throughput_qps or run.rows):
        answers = [("lines", _averages(run.averages))]
    else:
        times = [("latency", _latency(run)), ("end to end", _end_to_end(run))]
        answers = [rows, *times, throughput, ("clock", _CLOCKS)]
    return Section([Title(f"How to read {run.source}")], [], [Block(Topic.GUIDE, Facts(answers))])


def _mean(stated: Stated | None) -> float | None:
    return stated.mean if stated else None


def _averages(averages: Averages) -> str:
    return (
        f"Each 'Average' line is the mean compute time of {averages.size} queries, by CUDA events "
        f"on the GPU; the first is {rounded(averages.compute_ms[0], 4)} ms and the last "
        f"{rounded(averages.compute_ms[-1], 4)}. A query is one batch. In TensorRT 5 nothing is "
        "copied or warmed up, and 'host walltime' is the same query on the CPU's clock."
    )


def _rows(run: FileRun) -> str:
    if not (run.rows or run.queries):
        return ""
    setup, timed, text = run.setup, run.timed_queries, "A query is one batch, run once."
    if run.rows:
        text = f"Each of the {run.rows:,} rows is one query: one batch, run once. None is an "
        text += "average; --avgRuns only groups lines in the log."
    duration = "3 s by default" if setup.duration_s is None else f"{setup.duration_s:g} s"
    limits = f"--duration ({duration}) and --iterations ({setup.iterations or '10 by default'})"
    text += f" trtexec runs until both {limits} are reached"
    if run.total_host_walltime_s:
        text += f", which gave {timed:,} timed queries in {rounded(run.total_host_walltime_s)} s"
    if run.warmup_rows:
        text += f". The first {run.warmup_rows:,} rows are its warm-up"
    return text + "."


def _latency(run: FileRun) -> str:
    latency, compute = _mean(run.latency_ms), _mean(run.compute_ms)
    if not (latency and compute):
        return ""
    kernels = f"Compute time, {rounded(compute, 4)} ms, is the kernels alone."
    if run.setup.transfers is False:
        return f"{kernels} Latency adds the copies to and from the GPU, but they were switched off."
    h2d, d2h = _mean(run.h2d_ms), _mean(run.d2h_ms)
    copies = f"{rounded(max(latency - compute, 0))} ms of copies"
    if h2d is not None and d2h is not None:
        copies = f"{rounded(h2d)} ms to copy the inputs and {rounded(d2h)} ms to copy the outputs"
    return f"{kernels} Latency, {rounded(latency, 4)} ms, adds {copies}."


def _end_to_end(run: FileRun) -> str:
    total, latency = _mean(run.end_to_end_ms), _mean(run.latency_ms)
    if not (total and latency) or run.setup.transfers is False:
        return ""
    text = f"From the first copy's start to the last one's end: {rounded(total, 4)} ms."
    if total <= 1.01 * latency:
        return f"{text} Queries hardly waited, so it is close to the latency."
    waits = "between those steps"
    if not run.setup.expose_dma:
        waits += " and behind the previous query, since trtexec keeps two in flight"
    return f"{text} The extra {rounded(total - latency)} ms is waiting, {waits}."


def _throughput(run: FileRun) -> str:
    rate, batch = run.throughput_qps, batch_size(run.setup)
    if not rate:
        return ""
    if run.setup.implicit_batch and batch and batch > 1:
        return (
            f"With an implicit batch of {batch}, trtexec's 'qps' counts samples: "
            f"{rounded(rate, 4)} samples/s, from {rounded(rate / batch, 4)} queries/s."
        )
    text = f"Queries divided by walltime, not 1 / latency: {rounded(rate, 4)} queries/s."
    if not (run.samples_per_s and batch):
        return f"{text} For samples/s multiply by the batch size, which the files do not state."
    return (
        f"{text} If the inputs' first dimension, {batch}, is the batch, that is "
        f"{rounded(run.samples_per_s, 4)} samples/s."
    )
