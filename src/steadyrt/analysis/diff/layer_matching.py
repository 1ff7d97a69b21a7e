"""Which layers of two builds compute the same part of the model."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from typing import NamedTuple

from steadyrt.analysis.diff.layer_names import is_reformat, is_region, nodes, stable_name
from steadyrt.records.layers import Layer


class Match(NamedTuple):
    """One side is empty for a layer that only the other build has."""

    a: list[Layer]
    b: list[Layer]


# The most telling first, since generated layers often share a name.
_KEYS: tuple[Callable[[Layer], Hashable], ...] = (
    lambda layer: (stable_name(layer), *layer.nodes, layer.kernel, *layer.inputs),
    lambda layer: (stable_name(layer), *layer.nodes),
    stable_name,
)


def match_layers(a: list[Layer], b: list[Layer]) -> list[Match]:
    """In A's order, then what only B has."""
    if list(map(stable_name, a)) == list(map(stable_name, b)):
        return [Match([ours], [theirs]) for ours, theirs in zip(a, b, strict=True)]
    left, right = dict(enumerate(a)), dict(enumerate(b))
    groups: list[tuple[list[int], list[int]]] = []
    for key in _KEYS:
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        for index, layer in right.items():
            waiting[key(layer)].append(index)
        for index, layer in list(left.items()):
            if twins := waiting.get(key(layer)):
                groups.append(([index], [twins[0]]))
                del left[index], right[twins.popleft()]

    fused = _sharing_nodes(left, right)
    for ours, theirs in fused:
        for index in ours:
            del left[index]
        for index in theirs:
            del right[index]
    for ours, theirs in fused:
        if any(is_region(b[index]) for index in theirs):
            _take_neighbours(ours, left)
        if any(is_region(a[index]) for index in ours):
            _take_neighbours(theirs, right)

    groups += fused + [([index], []) for index in left]
    groups.sort(key=lambda group: group[0][0])
    groups += [([], [index]) for index in right]
    return [Match([a[i] for i in ours], [b[i] for i in theirs]) for ours, theirs in groups]


def _sharing_nodes(
    left: dict[int, Layer], right: dict[int, Layer]
) -> list[tuple[list[int], list[int]]]:
    """Layers that were fused differently: those linked, through both builds, by common nodes."""
    own = {(0, i): nodes(layer) for i, layer in left.items()}
    own |= {(1, i): nodes(layer) for i, layer in right.items()}
    holders = defaultdict(list)
    for place, names in own.items():
        for name in names:
            holders[name].append(place)
    # A node that one build alone names, such as a shared weight, links nothing.
    links = {name: places for name, places in holders.items() if len({p[0] for p in places}) == 2}

    groups = []
    for start in list(own):
        members, pending = [], [start]
        while pending:
            place = pending.pop()
            if place in own:
                members.append(place)
                pending += [other for name in own.pop(place) for other in links.pop(name, ())]
        ours, theirs = (sorted(i for side, i in members if side == wanted) for wanted in (0, 1))
        if ours and theirs:
            groups.append((ours, theirs))
    return groups


def _take_neighbours(indices: list[int], unmatched: dict[int, Layer]) -> None:
    """A ForeignNode names only two of its nodes. The unmatched layers round those are the rest."""
    first, last = indices[0], indices[-1]
    while first - 1 in unmatched:
        first -= 1
    while last + 1 in unmatched:
        last += 1
    for index in range(first, last + 1):
        if index in unmatched and not is_reformat(unmatched[index].name):
            indices.append(index)
            del unmatched[index]
    indices.sort()
