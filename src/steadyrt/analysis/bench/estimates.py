"""Makes the record of a measurement. Its intervals are over the runs, or within the only run."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean, median

import numpy as np

from steadyrt.analysis.bench.findings import bench_findings
from steadyrt.analysis.mixed_samples import normalised_times, untimed_samples
from steadyrt.analysis.run import METRICS
from steadyrt.records.bench import Bench, Environment, Estimates, ShapeLatency, Stop
from steadyrt.records.build import Build, Input, Model
from steadyrt.records.columns import Column
from steadyrt.records.figures import Estimate
from steadyrt.records.file_run import FileRun
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.options import Options
from steadyrt.records.run import ColdStart, Run
from steadyrt.stats.intervals import batch_interval, batches, series_interval
from steadyrt.stats.percentiles import percentile_interval

PERCENTILES = (50, 90, 95, 99)


def bench_record(
    model: Model,
    build: Build,
    options: Options,
    environment: Environment,
    runs: Sequence[Run],
    stop: Stop,
    findings: Sequence[Finding] = (),
) -> Bench:
    record = Bench(
        model=model,
        estimates=estimate_with_percentiles(runs, sequential=stop.precision is not None),
        cold_start=median_cold_start(runs),
        stop=stop,
        build=build,
        options=options,
        environment=environment,
        runs=list(runs),
        by_shape=latency_by_shape(runs, build.inputs),
    )
    record.findings = by_severity([*findings, *bench_findings(record)])
    return record


def estimate(runs: Sequence[Run], *, sequential: bool) -> Estimates:
    """Estimate the means. `sequential` says that their intervals decided when to stop."""
    untimed = untimed_samples(runs, runs[0].input_samples)
    if len(runs) == 1:
        return _within_run(runs[0], untimed, sequential)
    rates = [run.throughput_qps for run in runs if run.throughput_qps]
    per_run = {"throughput_qps": rates} if len(rates) == len(runs) else {}
    for name in METRICS:
        if all(getattr(run, name) for run in runs):
            per_run[name] = [getattr(run, name).mean for run in runs]
    means = {
        name: series_interval(fmean(values), values, sequential=sequential)
        for name, values in per_run.items()
    }
    return Estimates(covers="build", untimed_samples=untimed, **means)


def estimate_with_percentiles(runs: Sequence[Run], *, sequential: bool) -> Estimates:
    estimates = estimate(runs, sequential=sequential)
    if any(run.is_summary for run in runs):
        return estimates
    timed = [run.samples.latency_ms[run.warmup_queries :] for run in runs if run.samples]
    for percent in PERCENTILES:
        found = percentile_interval(timed, percent, sequential=sequential)
        setattr(estimates, f"latency_p{percent}_ms", found)
    estimates.latency_max_ms = Estimate(max(run.latency_ms.max for run in runs))
    return estimates


def median_cold_start(runs: Sequence[Run | FileRun]) -> ColdStart | None:
    starts = [run.cold_start for run in runs if run.cold_start]
    if not starts:
        return None
    loads = [start.load_ms for start in starts if start.load_ms is not None]
    return ColdStart(median(loads) if loads else None, median(s.first_query_ms for s in starts))


def _within_run(run: Run, untimed: int, sequential: bool) -> Estimates:
    """Estimate the means of one run, with intervals from consecutive batches of its queries."""
    assert run.samples is not None
    first, parts = run.warmup_queries, batches(run.queries)
    starts, ends = run.samples.start_ms[first:], run.samples.end_ms[first:]
    if run.wait_ms:
        starts = np.r_[ends[-1] - run.total_host_walltime_s * 1e3, ends[:-1]]
    found = {}
    if run.throughput_qps:
        rates = [len(starts[part]) / (ends[part][-1] - starts[part][0]) * 1e3 for part in parts]
        found["throughput_qps"] = series_interval(run.throughput_qps, rates, sequential=sequential)
    for name, times in run.samples.columns().items():
        if name in METRICS:
            # Once every sample is timed, batches that differ in their samples are not noise.
            timed = (times if untimed else normalised_times(run.samples, times))[first:]
            means = [float(timed[part].mean()) for part in batches(len(timed))]
            found[name] = series_interval(float(times[first:].mean()), means, sequential=sequential)
    return Estimates(covers="run", untimed_samples=untimed, **found)


def latency_by_shape(runs: Sequence[Run], inputs: Sequence[Input]) -> list[ShapeLatency]:
    """Estimate the latency at each timed shape, from the smallest to the largest."""
    varying = [given for given in inputs if given.shape_of_sample]
    keys = list(zip(*(given.shape_of_sample for given in varying), strict=True))
    per_run: dict[tuple[float, tuple[int, ...]], list[Column]] = defaultdict(list)
    for run in runs:
        rows, timed = run.samples, slice(run.warmup_queries, None)
        if rows is None or rows.sample is None or rows.shape is None:
            continue
        for rank, at in zip(*np.unique(rows.shape[timed], return_index=True), strict=True):
            times = rows.latency_ms[timed][rows.shape[timed] == rank]
            per_run[rank, keys[int(rows.sample[timed][at])]].append(times)

    found, samples = [], Counter(keys)
    for (_, key), series in sorted(per_run.items()):
        means = [float(times.mean()) for times in series]
        latency_ms = series_interval(fmean(means), means, sequential=False)
        if len(runs) == 1:
            latency_ms = batch_interval(series[0], sequential=False)
        shapes = {one.name: one.shapes[at] for one, at in zip(varying, key, strict=True)}
        found.append(ShapeLatency(shapes, samples[key], sum(map(len, series)), latency_ms))
    return found
