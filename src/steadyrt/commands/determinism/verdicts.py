"""How large a difference is, which level it comes from, and whether it passes a gate."""

import math
import re
from collections.abc import Sequence

from steadyrt.analysis.output_checks import size_of
from steadyrt.records.determinism import (
    ANY_REQUEST,
    Difference,
    Level,
    LevelName,
    Levels,
    Reference,
    Requirement,
    Tolerance,
)
from steadyrt.stats.rebuilds import rate_interval

# Varying any level makes further calls; varying the build or the machine, a new process too.
_RESTS_ON: dict[LevelName, tuple[LevelName, ...]] = {
    "process": ("call",),
    "concurrency": ("call",),
    "threads": ("call", "process", "build"),
    "batch_neighbours": ("call",),
    "batch_position": ("call", "batch_neighbours"),
    "batch_size": ("call", "batch_neighbours"),
    "build": ("call", "process"),
    "machine": ("call", "process", "build"),
}
# Another machine, or number of threads, is a case of its own and no random try.
WITHOUT_RATE = ("threads", "machine")
# The worst of a few tries scatters widely, so only a far larger error is a new one.
_SAME_ORDER = 10


def accounts_for(lower: Sequence[Difference], differences: Sequence[Difference]) -> bool:
    def is_explained(one: Difference) -> bool:
        name = re.compile(re.escape(one.output).replace(re.escape(f".{ANY_REQUEST}"), r"\.[\d*]+"))
        floors = (_error(other) for other in lower if name.fullmatch(other.output))
        return any(_error(one) <= _SAME_ORDER * floor for floor in floors)

    return all(map(is_explained, differences))


def _error(one: Difference) -> float:
    return 1.0 if one.shapes or one.non_finite or one.of_scale is None else one.of_scale


def judge_levels(
    levels: Levels, precision: str, precision_there: str | None, *, process_is_build: bool
) -> None:
    named = levels.named()
    for name, level in named.items():
        if level.exact and level.uncompared:
            level.exact, level.reason = None, "not every output was compared"
        elif level.exact:
            level.rules_out = None if name in WITHOUT_RATE else rate_interval(0, level.tries).high
        elif level.exact is False:
            there = [precision_there] if name == "machine" and precision_there else []
            level.size = size_of(level.differences, [precision, *there])
            is_partial = any(one.output in level.uncompared for one in level.differences)
            if is_partial and level.size != "large":
                level.size = "unknown"
            lower = [
                n for n in _RESTS_ON.get(name, ()) if not (process_is_build and n == "process")
            ]
            if process_is_build and name == "process" and named["build"].tries:
                lower.append("build")
            causes = (n for n in lower if accounts_for(named[n].differences, level.differences))
            level.follows = next(causes, None)


def cured(before: Level, after: Level) -> bool | None:
    """None where luck alone would give as clean a result over 5% of the time (Fisher's test)."""
    if not after.exact:
        return after.exact
    all_before = math.comb(before.tries, before.differing_tries)
    anywhere = math.comb(before.tries + after.tries, before.differing_tries)
    return True if 20 * all_before <= anywhere else None


def name_first_layers(levels: Levels) -> None:
    named = levels.named()
    for level in named.values():
        source = level
        while source.follows:
            source = named[source.follows]
        if source.location and source.location.origins:
            level.first_layer = source.location.origins[0].layer


def check_requirement(
    levels: Levels,
    reference: Reference | None,
    asked: list[str],
    tolerance: Tolerance | None,
    *,
    reference_may_round: bool = False,
    is_complete: bool = True,
) -> Requirement:
    """What was seen to differ fails. What could not be checked in full leaves it undecided.

    Without `is_complete`, the run was cut short or a device took no part, so no level passes.
    """

    def beyond(differences: Sequence[Difference]) -> bool:
        return any(one.beyond_tolerance != 0 for one in differences)

    passes: dict[str, bool | None] = {"reference": None}
    for name, level in levels.named().items():
        is_whole = is_complete and level.exact is not None and not level.uncompared
        passes[name] = False if beyond(level.differences) else is_whole or None
    if reference:
        rounds = reference_may_round and not tolerance and reference.size == "rounding"
        is_far = beyond(reference.differences) and not rounds
        passes["reference"] = False if is_far else reference.exact is not None or None

    required = list(dict.fromkeys(["call", *asked]))
    failed = [name for name in required if not passes[name]]
    undecided = [name for name in required if passes[name] is None]
    passed = None if failed and failed == undecided else not failed
    return Requirement(
        levels=required, tolerance=tolerance, passed=passed, failed=failed, undecided=undecided
    )
