"""Combines the levels of several devices. Each device was compared only with itself."""

from collections import Counter
from collections.abc import Sequence
from typing import get_args

from msgspec import structs

from steadyrt.commands.determinism.verdicts import rate_bound
from steadyrt.records.determinism import LEVELS, Determinism, Level, Levels, Size
from steadyrt.stats.differences import worst

_BY_SIZE = (None, *get_args(Size))


def pool_records(records: Sequence[Determinism]) -> Determinism:
    """Return the first record with the trials of all. Its levels still have to be judged."""
    levels = {str(name): _pool([r.levels.named()[name] for r in records]) for name in LEVELS}
    references = [record.reference for record in records if record.reference]
    reference = max(references, key=lambda one: _BY_SIZE.index(one.size), default=None)
    # The reference has a verdict only if it has one on every kind of device.
    if reference and (undecided := [one for one in references if one.exact is None]):
        reference = structs.replace(reference, exact=None, reason=undecided[0].reason)
    return structs.replace(
        records[0],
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


def limit_to_least_tested_kind(levels: Levels, parts: Sequence[tuple[str, Levels]]) -> None:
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
