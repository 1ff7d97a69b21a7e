"""Runs, with what they ran on, as one record."""

from collections.abc import Sequence
from statistics import median

from steadyrt.analysis import gpu_rules, host_rules
from steadyrt.analysis.bench import trust_rules
from steadyrt.analysis.bench.by_shape import latency_by_shape
from steadyrt.analysis.bench.estimates import estimate_with_percentiles, median_cold_start
from steadyrt.records.bench import Bench, Environment, Stop
from steadyrt.records.build import Build, Model
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.machine import is_jetson
from steadyrt.records.options import Options
from steadyrt.records.run import Run


def assemble(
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
    on_gpu = gpu_rules.apply(observed(runs, build))
    trust = (rule(record) for rule in trust_rules.RULES)
    record.findings = by_severity(
        [*findings, *build.findings, *on_gpu, *trust, *host_rules.apply(runs)]
    )
    return record


def observed(runs: Sequence[Run], build: Build) -> gpu_rules.Observed:
    def typical(metric: str) -> float:
        summaries = [getattr(run, metric) for run in runs]
        return float(median(summary.median for summary in summaries)) if all(summaries) else 0.0

    compute_s = sum(run.total_compute_s or 0 for run in runs)
    return gpu_rules.Observed(
        enqueue_ms=typical("enqueue_ms"),
        compute_ms=typical("compute_ms"),
        h2d_ms=typical("h2d_ms"),
        d2h_ms=typical("d2h_ms"),
        computing_share=compute_s / sum(run.total_host_walltime_s for run in runs) or None,
        loop=build.loop,
        jetson=is_jetson(build.device.name if build.device else None),
        states=[run.gpu for run in runs if run.gpu],
    )
