"""Builds on several devices. A time is held only against others of its own device."""

import re
from collections.abc import Sequence
from functools import partial
from statistics import median

from msgspec import structs

from steadyrt.analysis.sampling.conditions import differences
from steadyrt.commands.variance import findings as variance_rules
from steadyrt.commands.variance.analysis import (
    analyse_variance,
    components,
    plan,
    resolution_percent,
)
from steadyrt.commands.variance.noise import noise_of, without_drift
from steadyrt.commands.variance.variants import number_variants, varying_layers
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.fleet import Place
from steadyrt.records.options import Metric
from steadyrt.records.sampling import SampledBuild
from steadyrt.records.variance import Components, DeviceVariance, Variance
from steadyrt.stats.components import Split, as_percent_sd, machine_variance, split_by_device
from steadyrt.stats.intervals import mean_interval
from steadyrt.stats.rebuilds import rate_interval

Devices = dict[Place, list[SampledBuild]]
_ELSEWHERE = Place("an unnamed device", "", "unknown")
# These say what one device's share of the builds cannot show, and the whole may.
_OF_A_SHARE = {"one-build", "one-run-a-build"}


def analyse_builds(
    source: str,
    builds: list[SampledBuild],
    metric: Metric,
    precision: float,
    run_cost_s: float | None = None,
    findings: Sequence[Finding] = (),
) -> Variance:
    """`analyse_variance`, for builds that may come from several devices."""
    devices = by_device(builds)
    if len(devices) == 1:
        record = analyse_variance(source, builds, metric, precision, run_cost_s, findings)
        record.devices = [_summary(place, record) for place in devices if place != _ELSEWHERE]
        return record

    own = {place: analyse_variance(source, b, metric, precision) for place, b in devices.items()}
    kinds, usual = by_kind(devices), [build for build in builds if not build.odd]
    of_all = _split(builds)
    split = _split(usual) if len(usual) < len(builds) else of_all
    record = Variance(
        source=source,
        metric=metric,
        mean_ms=None,
        components=_components(builds, of_all),
        usual_components=_components(usual, split) if len(usual) < len(builds) else None,
        slow_change_percent=of_all.slow_percent,
        resolution_percent=resolution_percent(split),
        builds=builds,
        devices=[_summary(place, part) for place, part in own.items()],
    )
    _count_variants(record, kinds)
    if len(kinds) == 1:
        record.mean_ms = mean_interval([device.mean_ms.value for device in record.devices])
        record.plan = plan(record, split, precision, run_cost_s)
    if len(builds) > len(devices):
        record.odd_share = rate_interval(len(builds) - len(usual), len(builds))
    rules = variance_rules.not_split(record), *map(_unlike, kinds), _other_weights(builds)
    record.findings = by_severity(dict.fromkeys([*findings, *rules, *_findings_of(own)]))
    return record


def _summary(place: Place, record: Variance) -> DeviceVariance:
    assert record.mean_ms
    return DeviceVariance(place=place, mean_ms=record.mean_ms, components=record.components)


def by_device(builds: Sequence[SampledBuild]) -> Devices:
    devices: Devices = {}
    for build in builds:
        devices.setdefault(build.place or _ELSEWHERE, []).append(build)
    return devices


def by_kind(devices: Devices) -> list[Devices]:
    kinds: dict[str, Devices] = {}
    for place, builds in devices.items():
        kinds.setdefault(place.kind, {})[place] = builds
    return list(kinds.values())


def _split(builds: Sequence[SampledBuild]) -> Split:
    devices = list(map(without_drift, by_device(builds).values()))
    return split_by_device(devices, noise_of(builds))


def _components(builds: Sequence[SampledBuild], split: Split) -> Components:
    found, kinds = components(builds, split), by_kind(by_device(builds))
    times = [[without_drift(own).builds for own in kind.values()] for kind in kinds]
    found.machine = as_percent_sd(machine_variance(times))
    return found


def _count_variants(record: Variance, kinds: list[Devices]) -> None:
    told_by, count = [], 0
    for kind in kinds:
        builds = [build for own in kind.values() for build in own]
        told_by.append(number_variants(builds, partial(_relative_time, kind)))
        for build in builds:
            build.variant = build.variant + count if told_by[-1] and build.variant else None
        count = max(count, *(build.variant or 0 for build in builds))
    if not all(told_by):
        for build in record.builds:
            build.variant = None
        return
    record.variants = count
    record.variants_told_by = list(dict.fromkeys(name for names in told_by for name in names))
    if len(kinds) == 1 and "tactics" in record.variants_told_by:
        record.layers = max(len(build.layers.layers) for build in record.builds if build.layers)
        # Profiles of two devices would give a difference in time that is not the layer's.
        record.varying_layers = varying_layers(record.builds, with_times=False)


def _relative_time(devices: Devices, build: SampledBuild) -> float:
    return build.mean_ms / median(other.mean_ms for other in devices[build.place or _ELSEWHERE])


def _findings_of(own: dict[Place, Variance]) -> list[Finding]:
    """What all devices say alike is said once, and the rest under its device's name."""
    everywhere = set.intersection(*(set(part.findings) for part in own.values()))
    return [
        structs.replace(finding, source="Each device" if finding in everywhere else place.name)
        for place, part in own.items()
        for finding in part.findings
        if finding.id not in _OF_A_SHARE
    ]


def _unlike(kind: Devices) -> Finding | None:
    """Devices of one kind differ in their driver, their CPU or their settings."""
    named = [(place.name, _but_visibility(own[0].conditions)) for place, own in kind.items()]
    if not (listed := differences(named)):
        return None
    message = f"What is given as the machine's variation includes their {listed}."
    return Finding("machines-differ", "info", message, "")


def _but_visibility(conditions: dict[str, str]) -> dict[str, str]:
    """Each job is shown only its own GPU."""
    variables = re.sub(r"CUDA_VISIBLE_DEVICES=\S* ?", "", conditions.get("variables", ""))
    return conditions | {"variables": variables.strip() or "none"}


def _other_weights(builds: Sequence[SampledBuild]) -> Finding | None:
    """A factory gave other weights on another device."""
    devices = by_device(builds).values()
    if len({own[0].build.weights_sha256 for own in devices if own[0].build}) < 2:
        return None
    message = "The model has other weights on some devices, so it is not one thing that varies."
    return Finding("not-comparable", "warning", message, "Load the same checkpoint everywhere.")
