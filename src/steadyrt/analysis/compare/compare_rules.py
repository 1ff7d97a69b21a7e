"""Findings on how far a comparison can be trusted. Each rule's docstring is its condition."""

import math
from collections.abc import Iterator

from msgspec import structs

from steadyrt.analysis.sampling import shared_rules
from steadyrt.analysis.sampling.levels import runs_of
from steadyrt.records.comparison import Comparison, Difference, Side
from steadyrt.records.finding import Finding
from steadyrt.stats.intervals import t_factor
from steadyrt.stats.rebuilds import MAX_PLANNED, units_needed


def inconclusive(record: Comparison) -> Iterator[Finding]:
    """A side has too few runs for an interval, or the interval allows no verdict."""
    if record.gate and record.gate.passed:
        return
    first, *others = record.sides
    more_runs = "--runs" if record.stop and record.stop.reason == "runs" else "--max-time"
    for side, contrast in zip(others, record.contrasts, strict=True):
        ratio, units = contrast.ratio, f"{contrast.unit}s"
        if contrast.verdict != "inconclusive" or not contrast.comparable:
            continue
        if ratio.high is None:
            lone = [s.label for s, n in zip((first, side), contrast.units, strict=True) if n < 2]
            yield Finding(
                id="too-few-runs",
                severity="warning",
                message=f"{' and '.join(lone)} {'has' if len(lone) == 1 else 'have'} one run, "
                "and however many queries it holds, one run cannot show how much processes differ.",
                remedy=f"Raise {more_runs}."
                if contrast.paired
                else "Collect five or more runs of each, in fresh processes and in turn (A, B, A, "
                "B and so on). Put each one's files in a folder.",
            )
            continue
        count = min(contrast.units)
        sd = math.log(ratio.high / ratio.value) * math.sqrt(count)
        sd /= t_factor(count - 1, record.confidence)
        # Whatever the truth, an interval this narrow either leaves 1 or fits in the margin.
        needed = units_needed(sd, record.margin / 2, record.confidence)
        amount = f"about {_roughly(needed):,}" if needed else f"over {MAX_PLANNED:,}"
        flag = "--builds" if contrast.unit == "build" else more_runs
        yield Finding(
            id="inconclusive",
            severity="warning",
            message=f"The {units} are too noisy to tell whether {side.label} differs from A or is "
            f"within {record.margin * 100:g}% of it. That needs {amount} {units} of each, and "
            f"there are {count}.",
            remedy=f"{f'Raise {flag}' if contrast.paired else f'Collect more {units}'}, or accept "
            "a wider --margin.",
        )


def _roughly(count: int) -> int:
    return int(float(f"{count:.2g}"))


def unlike(record: Comparison) -> Iterator[Finding]:
    """The sides differ in a way that no flag of their own asks for."""

    def listed(differences: list[Difference]) -> str:
        return "; ".join(dict.fromkeys(found.text for found in differences))

    if obstacles := [found for found in record.differences if found.name not in record.allowed]:
        names = ",".join(dict.fromkeys(found.name for found in obstacles))
        yield Finding(
            id="not-comparable",
            severity="error",
            message=f"The sides were not measured alike. They differ in {listed(obstacles)}.",
            remedy=f"Measure them alike. If you mean to compare them so, pass --allow {names}.",
        )
    if allowed := [found for found in record.differences if found.name in record.allowed]:
        message = f"As --allow permits, the sides differ in {listed(allowed)}."
        yield Finding("difference-allowed", "info", message, "")


def separate(record: Comparison) -> Finding | None:
    """A side comes from files."""
    if all(side.live for side in record.sides):
        return None
    builds = (build for side in record.sides for build in side.builds)
    has_models = all(build.model and build.model.kind != "callable" for build in builds)
    return Finding(
        id="not-interleaved",
        severity="info",
        message="The sides were measured separately, so any change in the machine between them "
        "counts as their difference.",
        remedy="Give compare the models themselves, and it interleaves them."
        if has_models
        else "Run the programs in turn (A, B, A, B and so on), so that it affects all alike.",
    )


def lucky_build(record: Comparison) -> Finding | None:
    """A side has one build, from a builder that times its kernels or may have."""
    lone = [side for side in record.sides if len(side.builds) == 1 and _may_be_lucky(side)]
    if not lone or all(c.ratio.low is None or not c.comparable for c in record.contrasts):
        return None
    known = any(side.builds[0].build for side in lone)
    return Finding(
        id="one-build",
        severity="warning" if known else "info",
        message=f"The verdict holds for the one build of {' and '.join(s.label for s in lone)} "
        "that was measured. A builder that times its kernels gives each build its own speed.",
        remedy="To compare the models and not these builds, compare five builds of each.",
    )


def _may_be_lucky(side: Side) -> bool:
    sampled = side.builds[0]
    if sampled.build and sampled.model:
        tuned_engine = sampled.model.kind == "engine" and sampled.build.backend == "tensorrt"
        return sampled.build.tunes_at_build or tuned_engine
    return True


def concurrent_streams(record: Comparison) -> Finding | None:
    """Latency is compared though queries overlap on several streams."""
    streams = {build.conditions.get("streams", "1") for s in record.sides for build in s.builds}
    if record.metric == "throughput" or streams == {"1"}:
        return None
    message = "With several streams, each query's time includes the others' work."
    return Finding("concurrent-streams", "warning", message, "Pass --metric throughput.")


def shared_limit(record: Comparison) -> Finding | None:
    """Interleaved sides ran on a GPU that was throttled."""
    runs = [run.measured for side in record.sides for run in runs_of(side.builds) if run.measured]
    throttled = sum(bool(run.gpu and any(run.gpu.throttled.values())) for run in runs)
    if record.design != "interleaved" or throttled <= len(runs) / 3:
        return None
    return Finding(
        id="shared-throttling",
        severity="warning",
        message="Turns are shorter than the GPU's reaction to its power and heat, so the sides "
        "share one clock. The one that draws more power looks better than it would alone.",
        remedy="Check with --no-interleave --run-time 10.",
    )


def _of_sides(record: Comparison) -> list[Finding]:
    """What is said of several sides in the same words is said once."""
    labels: dict[Finding, list[str]] = {}
    for side in record.sides:
        own = [
            shared_rules.odd_builds(side.builds),
            *shared_rules.measurement_findings(side.builds),
        ]
        # Taking turns cancels the machine's movement, which is what makes a run unsteady.
        if record.design != "interleaved" or not side.live:
            own.append(shared_rules.unsteady(side.builds))
        for finding in own:
            if finding and finding.id != "concurrent-streams":
                labels.setdefault(finding, []).append(side.label)
    return [structs.replace(finding, source=" and ".join(of)) for finding, of in labels.items()]


def apply(record: Comparison) -> list[Finding | None]:
    rules = (lucky_build, concurrent_streams, shared_limit, separate)
    found = [*unlike(record), *inconclusive(record), *(rule(record) for rule in rules)]
    return [*found, *_of_sides(record)]
