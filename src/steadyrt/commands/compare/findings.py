"""Findings on how far a comparison can be trusted. Each rule's docstring is its condition."""

from collections.abc import Iterator

from msgspec import structs

from steadyrt.analysis.sampling import shared_rules
from steadyrt.analysis.sampling.levels import runs_of
from steadyrt.commands.compare.allowances import origin, single_builds
from steadyrt.commands.compare.undecided import inconclusive
from steadyrt.records.comparison import Comparison, Difference
from steadyrt.records.finding import Finding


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
    """The sides were not measured in turns, or their files do not show it."""
    orders = {contrast.order for contrast in record.contrasts}
    if not orders & {"consecutive", "unknown"}:
        return None
    builds = (build for side in record.sides for build in side.builds)
    has_models = all(build.model and build.model.kind != "callable" for build in builds)
    message = "The sides were not measured alternately, so the machine may have changed in between."
    if "consecutive" not in orders:
        message = "The files do not show when each run was made, so any change in the machine "
        message += "between the sides counts as their difference."
    return Finding(
        id="not-interleaved",
        severity="info",
        message=message,
        remedy="Give compare the models themselves, and it interleaves them."
        if has_models
        else "Run the programs in turn (A, B, B, A and so on). With a date and time in each "
        "file or its name, the runs are then paired.",
    )


def lucky_build(record: Comparison) -> Finding | None:
    """A side has one build, from a builder that times its kernels or may have."""
    first, *others = record.sides
    judged = [
        (contrast, single_builds(first, other))
        for other, contrast in zip(others, record.contrasts, strict=True)
        if contrast.comparable and contrast.ratio.low is not None
    ]
    single = {side.label: origin(side) for _, sides in judged for side in sides}
    if not single:
        return None
    allowances = [contrast.allowance for contrast, _ in judged if contrast.allowance]
    if single.keys() <= {label for added in allowances for label in added.single_builds}:
        message = f"Only one build of {' and '.join(single)} was measured, so the interval is "
        return Finding("one-build", "info", message + "wider by what a rebuild may change.", "")
    return Finding(
        id="one-build",
        severity="info" if set(single.values()) == {"unknown"} else "warning",
        message=f"The verdict holds for the one build of {' and '.join(single)} that was "
        "measured. A builder that times its kernels gives each build its own speed.",
        remedy="To compare the models and not these builds, compare five builds of each, or give "
        "--build-sd the upper bound that steadyrt variance finds.",
    )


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
