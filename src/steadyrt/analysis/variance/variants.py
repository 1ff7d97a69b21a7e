"""Which builds are the same program, and in which layers the others differ."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from statistics import fmean
from typing import Literal

from steadyrt.analysis.diff.assemble import diff_builds
from steadyrt.records.diff import Diff
from steadyrt.records.sampling import SampledBuild
from steadyrt.records.variance import VaryingLayer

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


def varying_layers(builds: Sequence[SampledBuild]) -> list[VaryingLayer]:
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
            if number == len(examples) and change.delta_ms is not None:
                layer.delta_ms = (layer.delta_ms or 0) + change.delta_ms
    return sorted(found.values(), key=lambda layer: (-(layer.delta_ms or 0), -len(layer.variants)))
