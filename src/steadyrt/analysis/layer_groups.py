"""Groups a profile's layers by the module that they belong to, and by their operators."""

from collections.abc import Mapping, Sequence
from itertools import takewhile

from steadyrt.analysis.grouping import group_by
from steadyrt.records.layers import Origin

NO_MODULE, NO_OPERATOR = "(no module)", "(added by the runtime)"
Groups = dict[str, list[str]]
"""For each group, the names of its layers."""
_LARGEST_SHARE = 0.5


def by_operator(names: Sequence[str], origins: Mapping[str, Sequence[Origin]]) -> Groups:
    """A fused layer cannot be split, so its operators together are one group."""

    def label(name: str) -> str:
        operators = dict.fromkeys(one.operator for one in origins.get(name, ()))
        return " + ".join(operators) or NO_OPERATOR

    return group_by(names, label) if any(origins.values()) else {}


def by_module(
    times_ms: Mapping[str, float], origins: Mapping[str, Sequence[Origin]], depth: int | None
) -> Groups:
    """A layer belongs to the innermost module that contains all of its nodes.

    Without `depth`, it is the first at which no module that can be split has over half of the time.
    """
    paths = {name: _common_module(origins.get(name, ())) for name in times_ms}
    if not (deepest := max(map(len, paths.values()), default=0)):
        return {}

    def split(depth: int) -> dict[tuple[str, ...], list[str]]:
        return group_by(paths, lambda name: paths[name][:depth])

    def is_fine_enough(depth: int) -> bool:
        divisible = (own for own in split(depth).values() if any(paths[n][depth:] for n in own))
        largest_ms = max((sum(times_ms[name] for name in own) for own in divisible), default=0)
        return largest_ms <= _LARGEST_SHARE * sum(times_ms.values())

    groups = split(depth or next(filter(is_fine_enough, range(1, deepest + 1))))
    parents = {path[:length] for path in groups for length in range(1, len(path))}
    return {
        (".".join(path) or NO_MODULE) + (" (the rest)" if path in parents else ""): names
        for path, names in groups.items()
    }


def _common_module(origins: Sequence[Origin]) -> tuple[str, ...]:
    paths = [one.module.split(".") for one in origins if one.module]
    shared = takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))
    return tuple(parts[0] for parts in shared)
