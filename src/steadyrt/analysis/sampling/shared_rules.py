"""Findings on any set of builds. Each rule's docstring is its condition."""

from collections import Counter
from collections.abc import Sequence
from statistics import median

from msgspec import structs

from steadyrt.analysis import gpu_rules, host_rules, run_rules
from steadyrt.analysis.bench.assemble import observed
from steadyrt.analysis.sampling.levels import runs_of
from steadyrt.records.finding import Finding
from steadyrt.records.sampling import SampledBuild
from steadyrt.stats.rebuilds import MIN_BUILDS_FOR_ODD, ODD_SHARE, find_odd, rate_interval

_NAMED = 3


def mark_odd(builds: Sequence[SampledBuild]) -> None:
    """Odd in time, or in the precision that most of its layers have."""
    by_time = find_odd([build.mean_ms for build in builds])
    counts = Counter(filter(None, map(_main_precision, builds)))
    known = counts.total()
    rare = {name for name, count in counts.items() if count <= ODD_SHARE * known}
    if known < MIN_BUILDS_FOR_ODD or sum(counts[name] for name in rare) > ODD_SHARE * known:
        rare = set()
    for index, build in enumerate(builds):
        build.odd = index in by_time or _main_precision(build) in rare


def _main_precision(build: SampledBuild) -> str | None:
    """None unless one has two thirds of the layers, so that a near tie cannot flip it."""
    counts = build.precisions or {}
    return next((name for name, n in counts.items() if n >= 2 / 3 * sum(counts.values())), None)


def odd_builds(builds: Sequence[SampledBuild]) -> Finding | None:
    """A few builds lie far from the rest, or came out in another precision."""
    odd, usual = ([build for build in builds if build.odd == wanted] for wanted in (True, False))
    if not odd:
        return None
    rate = rate_interval(len(odd), len(builds))
    described = [_describe_odd(build, usual) for build in odd[:_NAMED]]
    return Finding(
        id="odd-build",
        severity="warning",
        message=f"{' '.join(described)} That is {len(odd)} of {len(builds)} builds, so expect it "
        f"of {rate.low or 0:.1%} to {rate.high or 1:.0%} of rebuilds.",
        remedy="Check every build before you ship it, or keep a good one with steadyrt lock.",
    )


def _describe_odd(build: SampledBuild, usual: Sequence[SampledBuild]) -> str:
    factor = build.mean_ms / median(other.mean_ms for other in usual)
    text = f"{build.name} takes {factor:.2f} times the usual time"
    if len(build.runs) == 1:
        text += " in its only run"
    elif find_odd([*(other.mean_ms for other in usual), median(r.mean_ms for r in build.runs)]):
        text += f" over {len(build.runs)} runs"
    elif max(run.mean_ms for run in build.runs) > 1.1 * min(run.mean_ms for run in build.runs):
        text += ", though its own runs disagree, so a process may be to blame"
    theirs = Counter(map(_main_precision, usual)).most_common(1)[0][0]
    if (ours := _main_precision(build)) and theirs and ours != theirs:
        text += f", and is mostly {ours.upper()} where the others are {theirs.upper()}"
    sizes = [other.engine_bytes for other in usual if other.engine_bytes]
    if (
        build.engine_bytes
        and sizes
        and not 0.8 < (size := build.engine_bytes / median(sizes)) < 1.25
    ):
        text += f", at {size:.1f} times their size"
    return f"{text}."


def unsteady(builds: Sequence[SampledBuild]) -> Finding | None:
    """A third of the runs or more never settled."""
    runs = [run.measured or run.read for run in runs_of(builds)]
    finding = run_rules.unsteady([run for run in runs if run])
    return finding if any(run.measured for run in runs_of(builds)) else for_files(finding)


def for_files(unsteady: Finding | None) -> Finding | None:
    """No flag of ours makes another program's runs longer."""
    remedy = "Stop other work on the machine. To rule out a long warm-up, record longer runs."
    return unsteady and structs.replace(unsteady, remedy=remedy)


def measurement_findings(builds: Sequence[SampledBuild]) -> list[Finding]:
    """What `bench` would say of the builds and of the GPU, once."""
    first = builds[0].build
    runs = [run.measured for run in runs_of(builds) if run.measured]
    if not (first and runs):
        return []
    own = {f.id: f for build in builds if build.build for f in build.build.findings}
    rules = (
        run_rules.inputs_filled(first.inputs),
        run_rules.non_finite_outputs(runs),
        run_rules.samples_not_timed(runs, first.inputs),
    )
    return [
        *own.values(),
        *gpu_rules.apply(observed(runs, first)),
        *host_rules.apply(runs),
        *filter(None, rules),
    ]
