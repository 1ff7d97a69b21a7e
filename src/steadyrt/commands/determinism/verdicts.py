"""Decides how large a difference is, which level causes it, and whether it passes a gate."""

import math
import re
from collections.abc import Sequence

from steadyrt.analysis.output_checks import ROUNDED, difference_size
from steadyrt.commands.determinism.api import DeterminismConfig
from steadyrt.records.determinism import (
    ANY_REQUEST,
    Determinism,
    Difference,
    Level,
    LevelName,
    Levels,
    Requirement,
)
from steadyrt.stats.rebuilds import unseen_share

NOT_ALL_COMPARED = "not every output was compared"
# Varying any level also varies the call. Varying the build or the machine also varies the process.
_LOWER_LEVELS: dict[LevelName, tuple[LevelName, ...]] = {
    "call": (),
    "process": ("call",),
    "concurrency": ("call",),
    "threads": ("call", "process", "build"),
    "batch_neighbours": ("call",),
    "batch_position": ("call", "batch_neighbours"),
    "batch_size": ("call", "batch_neighbours"),
    "build": ("call", "process"),
    "machine": ("call", "process", "build"),
}
# The worst of a few trials varies widely, so only a far larger error has a cause of its own.
_SAME_CAUSE_FACTOR = 10


def explains(lower: Sequence[Difference], differences: Sequence[Difference]) -> bool:
    """Return whether a lower level's errors are large enough to cause these differences."""

    def is_explained(one: Difference) -> bool:
        name = re.compile(re.escape(one.output).replace(re.escape(f".{ANY_REQUEST}"), r"\.[\d*]+"))
        errors = (_error(other) for other in lower if name.fullmatch(other.output))
        return any(_error(one) <= _SAME_CAUSE_FACTOR * error for error in errors)

    return all(map(is_explained, differences))


def _error(one: Difference) -> float:
    return 1.0 if one.shapes or one.non_finite or one.of_scale is None else one.of_scale


def rate_bound(name: LevelName, trials: int) -> float | None:
    """Return the 95% upper bound on the mismatch rate, if the level's trials are random draws."""
    return None if name in ("threads", "machine") else unseen_share(trials)


def judge_levels(
    levels: Levels, precision: str, other_precision: str | None, *, process_is_build: bool
) -> None:
    """Set each level's rate bound, or its size, cause and first layer.

    `other_precision` is that of the other machine, if there is one.
    """
    named = levels.named()
    for name, level in named.items():
        if level.exact and level.uncompared:
            level.exact, level.reason = None, NOT_ALL_COMPARED
        elif level.exact:
            level.rules_out = rate_bound(name, level.tries)
        elif level.exact is False:
            other = [other_precision] if name == "machine" and other_precision else []
            level.size = difference_size(level.differences, [precision, *other])
            # Six digits of every element are enough to judge the size of a difference.
            reasons = {level.uncompared.get(one.output) for one in level.differences}
            if reasons - {None, ROUNDED} and level.size != "large":
                level.size = "unknown"
            lower = [n for n in _LOWER_LEVELS[name] if n != "process" or not process_is_build]
            if process_is_build and name == "process" and named["build"].tries:
                lower.append("build")
            causes = (n for n in lower if explains(named[n].differences, level.differences))
            level.follows = next(causes, None)
    for level in named.values():
        source = level
        while source.follows:
            source = named[source.follows]
        if source.location and source.location.origins:
            level.first_layer = source.location.origins[0].layer


def is_fixed(before: Level, after: Level) -> bool | None:
    """Return whether a setting made the level exact. None if that may be luck (Fisher, 5%)."""
    if not after.exact:
        return after.exact
    all_before = math.comb(before.tries, before.differing_tries)
    anywhere = math.comb(before.tries + after.tries, before.differing_tries)
    return True if 20 * all_before <= anywhere else None


def check_gate(
    record: Determinism, config: DeterminismConfig, tested: Sequence[str], *, is_complete: bool
) -> Requirement:
    """Fail what differs. Leave undecided what was not checked in full, or if not `is_complete`."""
    tolerance, reference_may_round = config.accuracy.tolerance, "reference" not in config.required
    # "all" is what the user named, and the other levels that can occur with these options.
    possible = {name for name, level in record.levels.named().items() if level.applies}
    if record.options.threads:
        possible.discard("threads")
    every = [name for name in tested if name in config.levels or name in possible]
    if isinstance(config.accuracy.reference, str):
        every.append("reference")
    asked = [name for one in config.required for name in (every if one == "all" else [one])]

    def differs(differences: Sequence[Difference]) -> bool:
        return any(one.beyond_tolerance != 0 for one in differences)

    passes: dict[str, bool | None] = {"reference": None}
    for name, level in record.levels.named().items():
        is_checked = is_complete and level.exact is not None and not level.uncompared
        passes[name] = False if differs(level.differences) else is_checked or None
    if reference := record.reference:
        only_rounds = reference_may_round and not tolerance and reference.size == "rounding"
        is_far = differs(reference.differences) and not only_rounds
        passes["reference"] = False if is_far else reference.exact is not None or None

    # A program's starts are its lowest level.
    required = list(dict.fromkeys(["call" if record.levels.call.applies else "process", *asked]))
    failed = [name for name in required if not passes[name]]
    undecided = [name for name in required if passes[name] is None]
    passed = None if failed and failed == undecided else not failed
    return Requirement(
        levels=required, tolerance=tolerance, passed=passed, failed=failed, undecided=undecided
    )
