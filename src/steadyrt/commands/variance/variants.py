"""Groups builds into variants, and finds the layers in which the variants differ."""

import math
from collections.abc import Sequence
from statistics import fmean, median
from typing import Literal

from steadyrt.analysis.diff.layer_changes import diff_builds, different_launches, profiled_pair
from steadyrt.analysis.sampling.builds import Devices, by_device, by_kind
from steadyrt.analysis.sampling.run_means import runs_of
from steadyrt.records.diff import Diff
from steadyrt.records.sampling import SampledBuild
from steadyrt.records.variance import Components, Variance, VaryingLayer
from steadyrt.stats.intervals import t_factor

Criteria = list[Literal["tactics", "outputs"]]


def add_variants(record: Variance) -> None:
    """Number the variants, from the fastest, for one kind of device after another."""
    builds, kinds = record.builds, by_kind(record.builds)
    record.outputs_printed = are_outputs_printed(builds)
    criteria = [_criteria([build for own in kind.values() for build in own]) for kind in kinds]
    for build in builds:
        build.variant = None
    if not all(criteria):
        return
    variants = [group for pair in zip(kinds, criteria, strict=True) for group in _group(*pair)]
    for number, group in enumerate(variants, 1):
        for build in group:
            build.variant = number
    record.variants = len(variants)
    record.variants_told_by = list(dict.fromkeys(name for names in criteria for name in names))
    # Between devices, a difference in time is not that of the variant or its layers.
    if len(by_device(builds)) == 1:
        record.variant_gap_ms = variant_gap_ms(builds, record.components)
    if len(kinds) == 1 and "tactics" in record.variants_told_by:
        record.layers = max(len(build.layers.layers) for build in builds if build.layers)
        record.varying_layers = varying_layers(builds, with_times=bool(record.variant_gap_ms))


def _criteria(builds: Sequence[SampledBuild]) -> Criteria:
    """Return what every one of the builds has, to distinguish them by."""
    criteria: Criteria = []
    if all(build.layers and build.layers.detailed and build.layers.complete for build in builds):
        criteria.append("tactics")
    if all(build.outputs_sha256 for build in builds):
        criteria.append("outputs")
    return criteria


def _group(devices: Devices, criteria: Criteria) -> list[list[SampledBuild]]:
    """Group equal builds, and sort the groups by their time relative to each device's median."""
    groups: list[list[SampledBuild]] = []
    for build in (build for own in devices.values() for build in own):
        if group := next((g for g in groups if _are_equal(g[0], build, criteria)), None):
            group.append(build)
        else:
            groups.append([build])
    median_ms = {own[0].place: median(b.mean_ms for b in own) for own in devices.values()}
    return sorted(groups, key=lambda group: fmean(b.mean_ms / median_ms[b.place] for b in group))


def _are_equal(a: SampledBuild, b: SampledBuild, criteria: Criteria) -> bool:
    if "outputs" in criteria and a.outputs_sha256 != b.outputs_sha256:
        return False
    return "tactics" not in criteria or not _diff(a, b).changed


def _diff(a: SampledBuild, b: SampledBuild) -> Diff:
    assert a.layers
    assert b.layers
    return diff_builds(a.layers, b.layers)


def may_autotune(builds: Sequence[SampledBuild]) -> bool:
    """Return whether any builder times its kernels, or is unknown."""
    known = [build.build for build in builds]
    return any(not b or b.is_program or b.tunes_at_build or b.tunes_at_load for b in known)


def are_outputs_printed(builds: Sequence[SampledBuild]) -> bool:
    """Return whether a build has only the outputs that trtexec printed, and not their bits."""
    return any(b.outputs_sha256 and (not b.build or b.build.rounded_outputs) for b in builds)


def uncompared_layers(builds: Sequence[SampledBuild]) -> int:
    """Return the most layers in which two builds of one variant could differ without notice."""
    examples = {build.variant: build for build in reversed(builds)}
    pairs = ((examples[build.variant], build) for build in builds)
    return max((_diff(a, b).unknown for a, b in pairs if a is not b), default=0)


def variant_gap_ms(builds: Sequence[SampledBuild], parts: Components) -> float | None:
    """Return the slowest variant's time minus the fastest's, if that is significant."""
    builds_agree = parts.process and not (parts.build and parts.build.low)
    if builds_agree and not any(build.odd for build in builds):
        return None
    numbers = sorted({build.variant or 0 for build in builds})
    variants = [[build for build in builds if build.variant == number] for number in numbers]
    times = [[run.mean_ms for run in runs_of(variant)] for variant in variants]
    dof = sum(len(own) - 1 for own in times)
    if len(variants) < 2 or not dof:
        return None
    variance = sum((time - fmean(own)) ** 2 for own in times for time in own) / dof
    error_ms = math.sqrt(variance * (1 / len(times[0]) + 1 / len(times[-1])))
    fastest_ms, slowest_ms = (fmean(build.mean_ms for build in variants[end]) for end in (0, -1))
    # These two were picked as the farthest apart of all pairs: Bonferroni's correction.
    confidence = 1 - 0.05 / math.comb(len(variants), 2)
    gap_ms = slowest_ms - fastest_ms
    return gap_ms if gap_ms > t_factor(dof, confidence) * error_ms else None


def varying_layers(builds: Sequence[SampledBuild], *, with_times: bool) -> list[VaryingLayer]:
    """Return the layers that differ from variant 1, by their cost in the slowest variant."""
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


def differing_kernels(builds: Sequence[SampledBuild], name: str) -> tuple[list[int], int]:
    """Count a region's kernels that each other variant replaces, and all those of variant 1."""
    layers = ((b.variant, layer) for b in builds if b.layers for layer in b.layers.layers)
    launches = {variant: one.launches for variant, one in layers if one.name == name}
    first = launches.pop(1, [])
    counts = (len(different_launches(first, other)) for other in launches.values() if other)
    return list(filter(None, counts)), len(first)
