"""Runs, with what they ran on, as one record."""

from collections.abc import Sequence
from datetime import datetime, timezone

from steadyrt.analysis import gpu_rules, trust_rules
from steadyrt.analysis.estimates import estimate_with_percentiles, median_cold_start
from steadyrt.records.bench import Bench, Environment, Stop
from steadyrt.records.build import Build, Model
from steadyrt.records.finding import Finding
from steadyrt.records.options import Options
from steadyrt.records.run import Run

_MOST_SEVERE_FIRST = ("error", "warning", "info")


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
        created=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        model=model,
        estimates=estimate_with_percentiles(runs, sequential=stop.precision is not None),
        cold_start=median_cold_start(runs),
        stop=stop,
        build=build,
        options=options,
        environment=environment,
        runs=list(runs),
    )
    ruled = filter(None, (rule(record) for rule in (*gpu_rules.RULES, *trust_rules.RULES)))
    record.findings = sorted(
        [*findings, *build.findings, *ruled], key=lambda f: _MOST_SEVERE_FIRST.index(f.severity)
    )
    return record
