"""Findings on how far a comparison can be trusted."""

import math
from collections.abc import Iterator

from msgspec import structs

from steadyrt.analysis.sampling import findings as build_findings
from steadyrt.analysis.sampling.run_means import measured_runs
from steadyrt.commands.compare.ratios import origin, single_builds
from steadyrt.records.comparison import Allowance, Comparison, Contrast
from steadyrt.records.figures import Estimate
from steadyrt.records.finding import Finding
from steadyrt.stats.intervals import t_factor
from steadyrt.stats.ratios import judge
from steadyrt.stats.rebuilds import MAX_PLANNED, units_needed


def all_findings(record: Comparison) -> Iterator[Finding | None]:
    yield from _differences(record)
    yield from _inconclusive(record)
    for rule in (_one_build, _concurrent_streams, _shared_throttling, _not_interleaved):
        yield rule(record)
    yield from _of_sides(record)


def _differences(record: Comparison) -> Iterator[Finding]:
    """Report where the sides differ although no flag of their own asks for that."""
    if refused := [one for one in record.differences if one.name not in record.allowed]:
        listed = "; ".join(dict.fromkeys(one.text for one in refused))
        names = ",".join(dict.fromkeys(one.name for one in refused))
        message = f"The sides were not measured alike. They differ in {listed}."
        remedy = f"Measure them alike. If the difference is intended, pass --allow {names}."
        yield Finding("not-comparable", "error", message, remedy)
    if allowed := dict.fromkeys(one.text for one in record.differences if one not in refused):
        message = f"The sides differ in {'; '.join(allowed)}. --allow permits this."
        yield Finding("difference-allowed", "info", message, "")


def _inconclusive(record: Comparison) -> Iterator[Finding]:
    """Say why a side has no verdict, and what would give it one."""
    if record.gate and record.gate.rules_out_slowdown:
        return
    runs_flag = "--runs" if record.stop and record.stop.reason == "runs" else "--max-time"
    for contrast in record.contrasts:
        if contrast.verdict != "inconclusive" or not contrast.comparable:
            continue
        measured = contrast.measured or contrast.ratio
        if measured.high is None:
            yield _too_few_runs(contrast, runs_flag)
            continue
        if added := contrast.allowance:
            causes = {"a drift of the machine": added.drift, "a lucky build": added.single_builds}
            listed = " or ".join(cause for cause, applies in causes.items() if applies)
            message = f"A small difference between {contrast.label} and A can come from {listed}. "
            message += "More runs of the same kind cannot rule that out."
            yield Finding("within-allowance", "warning", message, allowance_remedy(added))
        if judge(measured, record.margin) == "inconclusive":
            yield _too_noisy(record, contrast, measured, runs_flag)


def allowance_remedy(added: Allowance) -> str:
    """Return how to avoid each part of an allowance."""
    remedies = []
    if added.drift:
        remedies.append(
            "Measure the sides in turns, or give compare both models. If the machine's speed "
            f"changes by less than {added.drift * 100:g}%, say so with --drift."
        )
    if added.single_builds:
        remedies.append("Compare five builds of each. To judge only these, pass --build-sd 0.")
    return " ".join(remedies)


def _too_few_runs(contrast: Contrast, runs_flag: str) -> Finding:
    counts = zip(("A", contrast.label), contrast.units, strict=True)
    labels = [label for label, count in counts if count < 2]
    message = f"{' and '.join(labels)} {'has' if len(labels) == 1 else 'have'} one run. One run "
    message += "cannot show how much processes differ, even if it has many queries."
    remedy = f"Raise {runs_flag}."
    if contrast.order != "together":
        remedy = "Collect five or more runs of each, in fresh processes and in turn (A, B, B, A "
        remedy += "and so on). Put each side's files in a folder."
    return Finding("too-few-runs", "warning", message, remedy)


def _too_noisy(record: Comparison, contrast: Contrast, ratio: Estimate, runs_flag: str) -> Finding:
    assert ratio.high
    count, units = min(contrast.units), f"{contrast.unit}s"
    dof = count - 1 if contrast.paired else 2 * (count - 1)
    sd = math.log(ratio.high / ratio.value) * math.sqrt(count)
    sd /= t_factor(dof, record.confidence)
    # Whatever the true ratio is, an interval this narrow either excludes 1 or fits in the margin.
    needed = units_needed(sd, record.margin / 2, record.confidence)
    amount = f"over {MAX_PLANNED:,}"
    if needed:
        amount = f"about {float(f'{max(needed, count + 1):.2g}'):,.0f}"
    remedy = f"Collect more {units}"
    if contrast.order == "together":
        remedy = f"Raise {'--builds' if contrast.unit == 'build' else runs_flag}"
    widest = max(ratio.high - 1, 1 - (ratio.low or 1))
    if widest <= 1 and not contrast.allowance:
        remedy += f", or pass --margin {math.ceil(widest * 100)}% if that is close enough"
    message = f"The {units} are too noisy to tell whether {contrast.label} differs from A or is "
    message += f"within {record.margin * 100:g}% of it. That needs {amount} {units} of each, and "
    message += f"there are {count}."
    return Finding("inconclusive", "warning", message, f"{remedy}.")


def _not_interleaved(record: Comparison) -> Finding | None:
    """Note if the sides were not measured in turns, or their files do not show it."""
    orders = {contrast.order for contrast in record.contrasts}
    if not orders & {"consecutive", "unknown"}:
        return None
    message = "The sides were not measured alternately, so the machine may have changed in between."
    if "consecutive" not in orders:
        message = "The files do not show when each run was made. If the machine changed between "
        message += "the sides, that counts as their difference."
    remedy = "Give compare the models themselves, and it interleaves them."
    builds = (build for side in record.sides for build in side.builds)
    if not all(build.model and build.model.kind != "callable" for build in builds):
        remedy = "Run the programs in turn (A, B, B, A and so on). If each file or its name has a "
        remedy += "date and time, the runs are then paired."
    return Finding("not-interleaved", "info", message, remedy)


def _one_build(record: Comparison) -> Finding | None:
    """Warn if a side has one build, from a builder that autotunes or may do so."""
    origins, allowed_for = dict[str, str | None](), set[str]()
    for other, contrast in zip(record.sides[1:], record.contrasts, strict=True):
        if contrast.comparable and contrast.ratio.low is not None:
            origins |= {side.label: origin(side) for side in single_builds(record.sides[0], other)}
            allowed_for.update(contrast.allowance.single_builds if contrast.allowance else ())
    if not origins:
        return None
    if origins.keys() <= allowed_for:
        message = f"Only one build of {' and '.join(origins)} was measured. The interval is wider "
        return Finding("one-build", "info", message + "to allow for what a rebuild may change.", "")
    message = f"The verdict applies to the one build of {' and '.join(origins)} that was measured. "
    message += "If the builder autotunes, each build has its own speed."
    remedy = "To compare the models and not these builds, compare five builds of each. Or give "
    remedy += "--build-sd the upper bound that steadyrt variance finds."
    is_unknown = set(origins.values()) == {"unknown"}
    return Finding("one-build", "info" if is_unknown else "warning", message, remedy)


def _concurrent_streams(record: Comparison) -> Finding | None:
    """Warn if latency is compared although queries overlap on several streams."""
    streams = {build.conditions.get("streams", "1") for s in record.sides for build in s.builds}
    if record.metric == "throughput" or streams == {"1"}:
        return None
    message = "With several streams, each query's time includes work of the other streams."
    return Finding("concurrent-streams", "warning", message, "Pass --metric throughput.")


def _shared_throttling(record: Comparison) -> Finding | None:
    """Warn if interleaved sides ran on a GPU that was throttled."""
    runs = [run for side in record.sides for run in measured_runs(side.builds)]
    throttled = sum(bool(run.gpu and any(run.gpu.throttled.values())) for run in runs)
    if record.design != "interleaved" or throttled <= len(runs) / 3:
        return None
    message = "The GPU reacts to power and heat more slowly than the sides take turns, so they ran "
    message += "at the same clock. The side that draws more power looks faster than it would alone."
    remedy = "Check with --no-interleave --run-time 10."
    return Finding("shared-throttling", "warning", message, remedy)


def _of_sides(record: Comparison) -> list[Finding]:
    """Return each side's own findings. One that several sides have appears once."""
    labels: dict[Finding, list[str]] = {}
    for side in record.sides:
        own = [build_findings.outlier_builds(side.builds)]
        own += build_findings.bench_findings_of(side.builds)
        # Interleaving cancels drift, which is what makes a run unsteady.
        if record.design != "interleaved" or not side.live:
            own.append(build_findings.unsteady(side.builds))
        for finding in own:
            if finding and finding.id != "concurrent-streams":
                labels.setdefault(finding, []).append(side.label)
    return [structs.replace(finding, source=" and ".join(of)) for finding, of in labels.items()]
