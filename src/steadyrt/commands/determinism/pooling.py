"""The levels of several devices as one table. Each device was held only against itself."""

from collections import Counter
from collections.abc import Sequence
from typing import get_args

from msgspec import structs

from steadyrt.commands.determinism.verdicts import WITHOUT_RATE
from steadyrt.records.determinism import LEVELS, Determinism, Level, Levels, Reference, Size
from steadyrt.stats.differences import worst
from steadyrt.stats.rebuilds import rate_interval

_BY_SIZE = (None, *get_args(Size))


def pooled(records: Sequence[Determinism]) -> Determinism:
    """The first gives what is not counted. Verdicts on the levels are still to be drawn."""
    levels = {name: _pooled([r.levels.named()[name] for r in records]) for name in LEVELS}
    references = [record.reference for record in records if record.reference]
    return structs.replace(
        records[0],
        levels=Levels(**{str(name): level for name, level in levels.items()}),
        reference=_worst_reference(references),
        unwritten={name: count for r in records for name, count in r.unwritten.items()},
        remedies=next((r.remedies for r in records if r.remedies), []),
        changed_tactics=next((r.changed_tactics for r in records if r.changed_tactics), []),
    )


def _worst_reference(references: Sequence[Reference]) -> Reference | None:
    """It is complete only if it is so on every kind of device."""
    found = max(references, key=lambda one: _BY_SIZE.index(one.size), default=None)
    if found and (unchecked := [one for one in references if one.exact is None]):
        return structs.replace(found, exact=None, reason=unchecked[0].reason)
    return found


def _pooled(levels: Sequence[Level]) -> Level:
    if not (tried := [level for level in levels if level.tries]):
        return structs.replace(levels[0])
    differing = sum(level.differing_tries for level in tried)
    located = sorted(filter(None, (one.location for one in tried)), key=lambda at: not at.origins)
    return Level(
        exact=not differing,
        varied=tried[0].varied,
        tries=sum(level.tries for level in tried),
        differing_tries=differing,
        differences=worst([one for level in tried for one in level.differences]),
        location=next(iter(located), None),
        uncompared={name: why for level in tried for name, why in level.uncompared.items()},
    )


def limit_to_weakest_kind(levels: Levels, parts: Sequence[tuple[str, Levels]]) -> None:
    """Tries on one kind of device say nothing of another. `parts` has each one's kind."""
    for name, level in levels.named().items():
        if name == "machine" or not level.exact:
            continue
        tries = Counter[str]()
        for kind, own in parts:
            tries[kind] += own.named()[name].tries
        kind, fewest = min(tries.items(), key=lambda pair: pair[1])
        untried = (own.named()[name] for of, own in parts if of == kind)
        if not fewest and name == "threads" and not any(one.applies for one in untried):
            continue
        if fewest:
            level.rules_out = None if name in WITHOUT_RATE else rate_interval(0, fewest).high
        else:
            why = next(own.named()[name].reason for of, own in parts if of == kind)
            level.exact, level.rules_out, level.reason = None, None, f"on {kind}, {why}"
