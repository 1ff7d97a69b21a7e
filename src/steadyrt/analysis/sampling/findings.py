"""Findings on any set of builds, which variance and compare both report."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median

from steadyrt.analysis.run_findings import measurement_findings, unsteady_runs
from steadyrt.analysis.sampling.run_means import full_runs, measured_runs
from steadyrt.records.finding import Finding
from steadyrt.records.sampling import SampledBuild
from steadyrt.stats import rebuilds

_DESCRIBED_OUTLIERS = 3


def mark_outliers(builds: Sequence[SampledBuild]) -> None:
    """Mark the builds that are outliers in their time, or in their main precision."""
    by_time = rebuilds.find_outlier_builds([build.mean_ms for build in builds])
    counts = Counter(filter(None, map(_main_precision, builds)))
    most = rebuilds.OUTLIER_SHARE * counts.total()
    rare = {name for name, count in counts.items() if count <= most}
    if counts.total() < rebuilds.MIN_BUILDS_FOR_OUTLIER or sum(counts[n] for n in rare) > most:
        rare = set()
    for index, build in enumerate(builds):
        build.odd = index in by_time or _main_precision(build) in rare


def _main_precision(build: SampledBuild) -> str | None:
    """Return the precision of two thirds of the layers, so that a near tie cannot change it."""
    counts = build.precisions or {}
    return next((name for name, n in counts.items() if n >= 2 / 3 * sum(counts.values())), None)


def outlier_builds(builds: Sequence[SampledBuild]) -> Finding | None:
    """Warn of the builds that are marked as outliers."""
    if not (outliers := [build for build in builds if build.odd]):
        return None
    usual = [build for build in builds if not build.odd]
    rate = rebuilds.rate_interval(len(outliers), len(builds))
    message = " ".join(_describe_outlier(build, usual) for build in outliers[:_DESCRIBED_OUTLIERS])
    message += f" That is {len(outliers)} of {len(builds)} builds, so expect {rate.low or 0:.1%} "
    message += f"to {rate.high or 1:.0%} of rebuilds to be outliers."
    remedy = "Check every build before you ship it, or keep a good one with steadyrt lock."
    return Finding("odd-build", "warning", message, remedy)


def _describe_outlier(build: SampledBuild, usual: Sequence[SampledBuild]) -> str:
    usual_ms, runs_ms = [other.mean_ms for other in usual], [run.mean_ms for run in build.runs]
    factor = build.mean_ms / median(usual_ms)
    text = f"{build.name} takes {factor:.2f} times the usual time"
    if len(build.runs) == 1:
        text += " in its only run"
    elif rebuilds.find_outlier_builds([*usual_ms, median(runs_ms)]):
        text += f" over {len(build.runs)} runs"
    elif max(runs_ms) > 1.1 * min(runs_ms):
        text += ", but its own runs disagree, so one process may be the cause"
    common = Counter(map(_main_precision, usual)).most_common(1)[0][0]
    if (precision := _main_precision(build)) and common and precision != common:
        text += f", and is mostly {precision.upper()} where the others are {common.upper()}"
    sizes = [other.engine_bytes for other in usual if other.engine_bytes]
    size_ratio = build.engine_bytes / median(sizes) if build.engine_bytes and sizes else 1
    if not 0.8 < size_ratio < 1.25:
        text += f", at {size_ratio:.1f} times their size"
    return f"{text}."


def unsteady(builds: Sequence[SampledBuild]) -> Finding | None:
    first = builds[0].build
    return unsteady_runs(full_runs(builds), is_ours=bool(first and not first.is_program))


def bench_findings_of(builds: Sequence[SampledBuild]) -> Iterator[Finding | None]:
    """Yield what `bench` would report on the builds and the machine, once for all builds."""
    if (first := builds[0].build) and (runs := measured_runs(builds)):
        yield from {f.id: f for one in builds if one.build for f in one.build.findings}.values()
        yield from measurement_findings(runs, first)
