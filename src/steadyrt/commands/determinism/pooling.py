"""Combines the results of several devices, and compares the devices' outputs with each other."""

from collections import Counter
from collections.abc import Sequence
from typing import get_args

from msgspec import structs

from steadyrt.backends.probing import narrowest_precision
from steadyrt.commands.determinism.check import CheckResult
from steadyrt.commands.determinism.findings import WEIGHTS_DIFFER
from steadyrt.commands.determinism.tally import Query, Tally
from steadyrt.commands.determinism.verdicts import judge_levels, rate_bound
from steadyrt.records.determinism import (
    LEVELS,
    Determinism,
    DeviceLevels,
    Level,
    Levels,
    Location,
    Size,
    Tolerance,
)
from steadyrt.records.machine import Place
from steadyrt.stats.differences import differences, digests, worst

_BY_SIZE = (None, *get_args(Size))


def pool_results(
    results: dict[Place, list[CheckResult]],
    names: Sequence[str],
    tolerance: Tolerance | None,
    location: Location | None,
) -> Determinism:
    """Return one record. `names` has every device, and `location` is the machine level's."""
    records = [one.record for own in results.values() for one in reversed(own)]
    record, first = _pool_records(records), next(iter(results.values()))[-1]
    compared, variants, record.devices = [], [], []
    for place, own in results.items():
        latest, number = own[-1], None
        if latest.input_digests == first.input_digests:
            compared.append(latest)
            if (bits := list(map(digests, latest.outputs))) not in variants:
                variants.append(bits)
            number = variants.index(bits) + 1
        differing = list({name: 0 for one in own for name in one.record.levels.own_differences()})
        environment = latest.record.environment
        record.devices.append(
            DeviceLevels(place=place, outputs=number, differing=differing, environment=environment)
        )
    levels, narrowest = record.levels, narrowest_precision(one.precision for one in records)
    levels.machine = _machine_level(compared, absent_devices(record, names), tolerance)
    levels.machine.location = location
    judge_levels(levels, record.precision, narrowest, process_is_build=record.build.tunes_at_load)
    kinds = [(place.kind, one.record.levels) for place, own in results.items() for one in own]
    _limit_to_least_tested_kind(levels, kinds)
    return record


def absent_devices(record: Determinism, names: Sequence[str]) -> list[str]:
    """Return the names of the devices whose outputs were not compared."""
    compared = {device.place.name for device in record.devices if device.outputs}
    return [name for name in names if name not in compared]


def _machine_level(
    results: list[CheckResult], absent: list[str], tolerance: Tolerance | None
) -> Level:
    """Compare each device's outputs with those of the first. Each device is one trial."""
    tally = Tally()
    for other in results[1:]:
        pairs = zip(results[0].outputs, other.outputs, strict=True)
        tally.add(worst(one for pair in pairs for one in differences(*pair, tolerance)), Query({}))
    if not (tally.tries or absent):
        return Level(applies=False, reason="there is one device")
    calls = (result.record.levels.call for result in results)
    level = tally.level("devices", {n: why for one in calls for n, why in one.uncompared.items()})
    if absent and not level.differences:
        level.exact, level.reason = None, f"{', '.join(absent)} took no part"
    return level


def _pool_records(records: Sequence[Determinism]) -> Determinism:
    """Return the first record with the trials of all. Its levels still have to be judged."""
    levels = {str(name): _pool([r.levels.named()[name] for r in records]) for name in LEVELS}
    references = [record.reference for record in records if record.reference]
    reference = max(references, key=lambda one: _BY_SIZE.index(one.size), default=None)
    # The reference has a verdict only if it has one on every kind of device.
    if reference and (undecided := [one for one in references if one.exact is None]):
        reference = structs.replace(reference, exact=None, reason=undecided[0].reason)
    found = [finding for record in records for finding in record.findings]
    if len({record.build.weights_sha256 for record in records}) > 1:
        found.append(WEIGHTS_DIFFER)
    return structs.replace(
        records[0],
        findings=found,
        levels=Levels(**levels),
        reference=reference,
        unwritten={name: count for r in records for name, count in r.unwritten.items()},
        remedies=next((r.remedies for r in records if r.remedies), []),
        changed_tactics=next((r.changed_tactics for r in records if r.changed_tactics), []),
    )


def _pool(levels: Sequence[Level]) -> Level:
    if not (tested := [level for level in levels if level.tries]):
        return structs.replace(levels[0])
    differing = sum(level.differing_tries for level in tested)
    locations = (level.location for level in tested if level.location)
    return Level(
        exact=not differing,
        varied=tested[0].varied,
        tries=sum(level.tries for level in tested),
        differing_tries=differing,
        differences=worst([one for level in tested for one in level.differences]),
        location=max(locations, key=lambda one: bool(one.origins), default=None),
        uncompared={name: why for level in tested for name, why in level.uncompared.items()},
    )


def _limit_to_least_tested_kind(levels: Levels, parts: Sequence[tuple[str, Levels]]) -> None:
    """Judge each exact level by the kind of device that had the fewest trials of it."""
    for name, level in levels.named().items():
        if name == "machine" or not level.exact:
            continue
        trials = Counter[str]()
        for kind, part in parts:
            trials[kind] += part.named()[name].tries
        kind, fewest = min(trials.items(), key=lambda pair: pair[1])
        of_kind = [part.named()[name] for other, part in parts if other == kind]
        if fewest:
            level.rules_out = rate_bound(name, fewest)
        elif name != "threads" or any(one.applies for one in of_kind):
            level.exact, level.rules_out = None, None
            level.reason = f"on {kind}, {of_kind[0].reason}"
