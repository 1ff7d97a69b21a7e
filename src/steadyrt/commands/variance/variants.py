"""Which builds are the same program, and in which layers the others differ."""

import math
from collections.abc import Callable, Sequence
from operator import attrgetter
from statistics import fmean
from typing import Literal

from steadyrt.analysis.diff.assemble import diff_builds
from steadyrt.analysis.diff.layer_noise import profiled_pair
from steadyrt.analysis.sampling.levels import runs_of
from steadyrt.records.diff import Diff
from steadyrt.records.sampling import SampledBuild
from steadyrt.records.variance import Components, VaryingLayer
from steadyrt.stats.intervals import t_factor

Evidence = list[Literal["tactics", "outputs"]]


def number_variants(
    builds: Sequence[SampledBuild], time: Callable[[SampledBuild], float] = attrgetter("mean_ms")
) -> Evidence:
    """Sets each build's `variant`, by the evidence that every one of them has."""
    evidence: Evidence = []
    if all(build.layers and build.layers.detailed and build.layers.complete for build in builds):
        evidence.append("tactics")
    if all(build.outputs_sha256 for build in builds):
        evidence.append("outputs")
    groups: list[list[SampledBuild]] = []
    for build in builds if evidence else ():
        if group := next((g for g in groups if _alike(g[0], build, evidence)), None):
            group.append(build)
        else:
            groups.append([build])
    groups.sort(key=lambda group: fmean(map(time, group)))
    for number, group in enumerate(groups, 1):
        for build in group:
            build.variant = number
    return evidence


def _alike(a: SampledBuild, b: SampledBuild, evidence: Evidence) -> bool:
    if "outputs" in evidence and a.outputs_sha256 != b.outputs_sha256:
        return False
    return "tactics" not in evidence or not _diff(a, b).changed


def _diff(a: SampledBuild, b: SampledBuild) -> Diff:
    assert a.layers
    assert b.layers
    return diff_builds(a.layers, b.layers)


def are_outputs_printed(builds: Sequence[SampledBuild]) -> bool:
    """A build that steadyrt did not make has only the outputs that trtexec printed."""
    return any(build.outputs_sha256 and not build.build for build in builds)


def uncompared_layers(builds: Sequence[SampledBuild]) -> int:
    """The most layers in which two builds of one variant could differ unseen."""
    examples = {build.variant: build for build in reversed(builds)}
    pairs = ((examples[build.variant], build) for build in builds)
    return max((_diff(a, b).unknown for a, b in pairs if a is not b), default=0)


def variant_gap_ms(builds: Sequence[SampledBuild], parts: Components) -> float | None:
    """The slowest variant's time less the fastest's, if that is shown to be more than noise."""
    builds_agree = parts.process and not (parts.build and parts.build.low)
    if builds_agree and not any(build.odd for build in builds):
        return None
    numbers = sorted({build.variant or 0 for build in builds})
    variants = [[build for build in builds if build.variant == number] for number in numbers]
    times = [[run.mean_ms for run in runs_of(variant)] for variant in variants]
    freedom = sum(len(own) - 1 for own in times)
    if len(variants) < 2 or not freedom:
        return None
    variance = sum((time - fmean(own)) ** 2 for own in times for time in own) / freedom
    error_ms = math.sqrt(variance * (1 / len(times[0]) + 1 / len(times[-1])))
    fastest_ms, slowest_ms = (fmean(build.mean_ms for build in variants[end]) for end in (0, -1))
    # These two were picked as the farthest apart of all pairs: Bonferroni's correction.
    confidence = 1 - 0.05 / math.comb(len(variants), 2)
    gap_ms = slowest_ms - fastest_ms
    return gap_ms if gap_ms > t_factor(freedom, confidence) * error_ms else None


def varying_layers(builds: Sequence[SampledBuild], *, with_times: bool) -> list[VaryingLayer]:
    """Against the fastest variant; first those that cost the slowest one most."""
    examples = {build.variant or 0: build for build in reversed(builds)}
    found: dict[str, VaryingLayer] = {}
    for number in sorted(examples)[1:]:
        diff = _diff(examples[1], examples[number])
        for change in diff.changed:
            layer = found.setdefault(
                change.layer, VaryingLayer(layer=change.layer, kinds=[], variants=[])
            )
            layer.kinds = list(dict.fromkeys([*layer.kinds, *change.kinds]))
            layer.variants = list(dict.fromkeys([*layer.variants, number]))
            if with_times and number == len(examples) and diff.a.profile_ms and diff.b.profile_ms:
                fastest_ms, slowest_ms = profiled_pair(change)
                layer.delta_ms = (layer.delta_ms or 0) + slowest_ms - fastest_ms
    return sorted(found.values(), key=lambda layer: (-(layer.delta_ms or 0), -len(layer.variants)))
