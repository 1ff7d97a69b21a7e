"""Analyses a run from files: trtexec's figures, and the drift, modes and stalls behind them."""

import math

import numpy as np
from msgspec import structs

from steadyrt.analysis.mixed_samples import normalised_times
from steadyrt.analysis.run import METRICS, analyse_run, trtexec_warmup_queries
from steadyrt.formats.trtexec.flags import DEFAULT_WARMUP_MS
from steadyrt.records.build import Build, Model
from steadyrt.records.columns import Queries
from steadyrt.records.file_run import Figures, FileRun, Setup, Stated
from steadyrt.records.run import Run, SteadyState
from steadyrt.stats.intervals import batch_interval
from steadyrt.stats.series import find_drift, find_modes, find_outliers
from steadyrt.stats.steady_state import find_steady_state, movement

# CUDA events tick in steps of this on many GPUs.
_EVENT_STEP_MS = 0.001024
# A difference of two timestamps has quantiles only if it is this many times their last digit.
_MIN_TIMESTAMP_STEPS = 50


def analyse_file_run(run: FileRun, warmup_ms: float | None) -> None:
    """Fill in the figures of a run. `warmup_ms` is the user's value, for times without a log."""
    if run.samples is not None:
        _from_rows(run, run.samples, warmup_ms)
        _find_patterns(run, run.samples)
    elif run.averages:
        _from_averages(run)
    if run.throughput_qps and (batch := batch_size(run.setup)):
        run.samples_per_s = run.throughput_qps * (1 if run.setup.implicit_batch else batch)


def setup_of(model: Model, build: Build) -> Setup:
    if build.is_program:
        return Setup(device=build.device.name if build.device else None, model=model.name)
    return Setup(
        library=build.library,
        version=build.library_version,
        device=build.device.name if build.device else "CPU",
        model=model.name,
        inputs={i.name: "x".join(map(str, i.shapes[0])) for i in build.inputs if i.shapes},
        streams=build.loop.streams,
        expose_dma=build.loop.regime != "pipelined",
        transfers=build.loop.transfers,
        spin_wait=build.loop.spin_wait,
        cuda_graph=build.loop.cuda_graph,
        rate=f"{build.loop.rate_qps:g}/s {build.loop.arrivals}" if build.loop.rate_qps else "none",
    )


def from_measured(source: str, measured: Run, setup: Setup) -> FileRun:
    run = FileRun(source=source, formats=["record"], setup=setup)
    run.has_start_times = measured.throughput_qps is not None and not measured.is_summary
    _copy_figures(run, measured)
    for name in ("gpu", "host", "cold_start", "samples", "telemetry", "column", "unit"):
        setattr(run, name, getattr(measured, name))
    if measured.is_summary:
        run.samples = run.queries = run.warmup_queries = None
        for name in METRICS:
            setattr(run, name, (stated := getattr(run, name)) and Stated(mean=stated.mean))
    if (samples := run.samples) and 0 <= measured.warmup_queries < len(samples.start_ms):
        run.rows, run.warmup_rows = len(samples.start_ms), measured.warmup_queries
        _find_patterns(run, samples)
    return run


def batch_size(setup: Setup) -> int | None:
    """Return the implicit batch, or else the first dimension if all inputs share it."""
    firsts = {shape.partition("x")[0] for shape in setup.inputs.values()}
    shared = firsts.pop() if len(firsts) == 1 else ""
    return setup.implicit_batch or (int(shared) if shared.isdigit() else None)


def averages_as_queries(run: FileRun) -> Queries | None:
    """Return a row for each of a log's lines of averages, on the run's time axis."""
    if not run.averages or not run.averages.complete:
        return None
    times = np.array(run.averages.latency_ms or run.averages.compute_ms)
    ends = np.cumsum(times)
    scale = (run.total_host_walltime_s or 0) * 1e3 / ends[-1] if ends[-1] else 0
    return Queries(start_ms=(run.warmup_ms or 0) + (ends - times) * scale, latency_ms=times)


def _from_rows(run: FileRun, samples: Queries, warmup_ms: float | None) -> None:
    run.rows = len(samples.start_ms)
    if run.warmup_rows is None:
        run.warmup_rows = _warmup_rows(run, samples, warmup_ms)
    _copy_figures(run, analyse_run(run.source, samples, None, run.warmup_rows))
    if not run.has_start_times:
        run.throughput_qps = run.total_host_walltime_s = None
    if "times" in run.formats:
        run.warmup_ms = DEFAULT_WARMUP_MS if run.warmup_assumed else warmup_ms
        for name in ("enqueue_ms", "end_to_end_ms"):
            stated = getattr(run, name)
            if stated and stated.median < _MIN_TIMESTAMP_STEPS * _timestamp_step_ms(samples):
                setattr(run, name, Stated(mean=max(stated.mean, 0)))
    if printed := run.printed:
        run.warmup_ms = printed.warmup_ms
        run.warmup_queries = printed.warmup_queries or run.warmup_queries
        run.enqueue_ms = printed.enqueue_ms or run.enqueue_ms
        run.end_to_end_ms = printed.end_to_end_ms or run.end_to_end_ms
        run.queries = printed.queries
        if run.throughput_qps:
            run.throughput_qps *= run.setup.implicit_batch or 1


def _warmup_rows(run: FileRun, samples: Queries, warmup_ms: float | None) -> int:
    if not run.has_start_times or (warmup_ms is None and "times" not in run.formats):
        return 0
    rows = trtexec_warmup_queries(samples, DEFAULT_WARMUP_MS if warmup_ms is None else warmup_ms)
    # A run that ends within the warm-up must have had a shorter one.
    rows = rows if rows < len(samples.start_ms) else 0
    run.warmup_assumed = warmup_ms is None and rows > 0
    return rows


def _copy_figures(run: FileRun, measured: Run) -> None:
    for name in Figures.__struct_fields__:
        value = getattr(measured, name)
        setattr(run, name, Stated(**structs.asdict(value)) if value and name in METRICS else value)
    run.steady_state, run.movement = measured.steady_state, measured.movement


def _timestamp_step_ms(samples: Queries) -> float:
    """Return the resolution of the last timestamp, of which trtexec writes six digits."""
    return 10.0 ** (math.floor(math.log10(max(samples.start_ms[-1], 1))) - 5)


def _find_patterns(run: FileRun, samples: Queries) -> None:
    """Fill in the steady mean, and the drift, modes, stalls and pauses of the steady state."""
    times, start = normalised_times(samples), run.steady_state.start_query
    if start is not None and 0 <= start < len(times):
        run.steady_mean_ms = batch_interval(samples.latency_ms[start:], sequential=False)
    first = min(max(start or 0, run.warmup_rows or 0), len(times) - 1)
    step_ms = stamp_ms = 0.0
    if "times" in run.formats:
        # trtexec subtracts timestamps in float32, whose steps grow as the run goes on.
        step_ms = max(_EVENT_STEP_MS, float(np.spacing(np.float32(samples.start_ms[-1]))))
        stamp_ms = _timestamp_step_ms(samples)
    elif samples.enqueue_ms is not None:
        step_ms = _EVENT_STEP_MS
    run.drift = find_drift(times[first:])
    run.modes = find_modes(times[first:], step_ms)
    run.stalls = find_outliers(times[first:], first, step_ms)
    if run.has_start_times and (run.setup.streams or 1) == 1 and samples.wait_ms is None:
        starts = samples.kernel_start_ms[first:]
        # The time from each query to the next, as if every query took the median time.
        periods = np.diff(starts) - samples.latency_ms[first:-1] + np.median(times[first:])
        run.pauses = find_outliers(periods, first, stamp_ms)


def _from_averages(run: FileRun) -> None:
    assert run.averages
    averages = run.averages
    if run.compute_ms is None and run.latency_ms is None and run.queries is None:
        run.queries = averages.size * len(averages.compute_ms) if averages.complete else None
        run.compute_ms = Stated(mean=float(np.mean(averages.compute_ms)))
        if averages.latency_ms:
            run.latency_ms = Stated(mean=float(np.mean(averages.latency_ms)))
    if (rows := averages_as_queries(run)) is None:
        return
    verdict, start = find_steady_state(rows.latency_ms)
    steady = rows.latency_ms[start:]
    run.steady_state, run.drift = SteadyState(verdict), find_drift(steady)
    if verdict == "unsteady":
        run.movement = movement(steady)
    elif verdict:
        run.steady_state = SteadyState(verdict, start * averages.size, float(steady.mean()))
        run.steady_mean_ms = batch_interval(steady, sequential=False)
