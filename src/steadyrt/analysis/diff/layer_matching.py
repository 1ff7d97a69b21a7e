"""Finds which layers of two builds compute the same part of the model, by their names."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from typing import NamedTuple

from steadyrt.records.layers import Layer

_SERIALS = re.compile(r"_myl\d{1,9}(?:_\d{1,9})?|(?<=__mye)\d+|(?<=\[trainStation)\d+")
_REFORMAT = re.compile(r"Reformatting CopyNode for (\w{1,6} Tensor \d{1,9}) to (.*)", re.DOTALL)
_OLD_REFORMAT = re.compile(r" (?:input reformatter|output reformatter|output to be reformatted) \d")
_UNNAMED = re.compile(r"\(Unnamed Layer\* \d+\) \[[^\]]{0,40}\]")
_JOINS = re.compile(r" \+ | \|\| |\.\.\.|, |PWN\(|\{ForeignNode\[|\]\}")


def stable_name(layer: Layer) -> str:
    """Return the name without serial numbers. A reformat gets the name of its first node."""
    name = _SERIALS.sub("", layer.name)
    if reformat := _REFORMAT.match(name):
        # The name of the layer that it serves may change with fusion.
        return f"{reformat[1]} {next(iter(_nodes_in(reformat[2])), '')}"
    return name


def is_generated(layer: Layer) -> bool:
    """Return whether TensorRT's compiler made it, from what a log shows as one ForeignNode."""
    return "_myl" in layer.name or "__mye" in layer.name


def is_region(layer: Layer) -> bool:
    return layer.name.startswith("{ForeignNode[")


def is_reformat(name: str) -> bool:
    return bool(_REFORMAT.match(name) or _OLD_REFORMAT.search(name))


def nodes(layer: Layer) -> set[str]:
    """Return the model's nodes that the layer computes, as far as its name and metadata show."""
    if is_reformat(layer.name):
        return set()
    named = [] if layer.name.startswith("__my") else _nodes_in(_SERIALS.sub("", layer.name))
    return {*named, *map(_normalised, layer.nodes)} - {""}


def nodes_differ(a: Layer, b: Layer) -> bool:
    if a.nodes and b.nodes:
        return set(a.nodes) != set(b.nodes)
    # A file that lists no nodes for the same layer, such as a profile, does not show a fusion.
    return stable_name(a) != stable_name(b) and nodes(a) != nodes(b)


def _nodes_in(name: str) -> list[str]:
    return [node for node in map(_normalised, _JOINS.split(_UNNAMED.sub("", name))) if node]


def _normalised(node: str) -> str:
    """Spell a node as the compiler does: features.0 becomes features_0."""
    return re.sub(r"\W", "_", node).strip("_")


class Match(NamedTuple):
    """The layers of each build for one part. One list is empty if only the other build has it."""

    a: list[Layer]
    b: list[Layer]


# The most specific key comes first, since generated layers often share a name.
_KEYS: tuple[Callable[[Layer], Hashable], ...] = (
    lambda layer: (stable_name(layer), *layer.nodes, layer.kernel, *layer.inputs),
    lambda layer: (stable_name(layer), *layer.nodes),
    stable_name,
)


def match_layers(a: list[Layer], b: list[Layer]) -> list[Match]:
    """Return the matches in A's order, followed by the layers that only B has."""
    if list(map(stable_name, a)) == list(map(stable_name, b)):
        return [Match([ours], [theirs]) for ours, theirs in zip(a, b, strict=True)]
    left, right = dict(enumerate(a)), dict(enumerate(b))
    groups: list[tuple[list[int], list[int]]] = []
    for key in _KEYS:
        by_key: dict[Hashable, deque[int]] = defaultdict(deque)
        for index, layer in right.items():
            by_key[key(layer)].append(index)
        for index, layer in list(left.items()):
            if equal := by_key.get(key(layer)):
                groups.append(([index], [equal[0]]))
                del left[index], right[equal.popleft()]

    fused = _take_fusions(left, right)
    for ours, theirs in fused:
        if any(is_region(b[index]) for index in theirs):
            _take_neighbours(ours, left)
        if any(is_region(a[index]) for index in ours):
            _take_neighbours(theirs, right)

    groups += fused + [([index], []) for index in left]
    groups.sort(key=lambda group: group[0][0])
    groups += [([], [index]) for index in right]
    return [Match([a[i] for i in ours], [b[i] for i in theirs]) for ours, theirs in groups]


def _take_fusions(*unmatched: dict[int, Layer]) -> list[tuple[list[int], list[int]]]:
    """Remove and return the groups of layers that common nodes link across both builds."""
    nodes_of = {(side, i): nodes(layer) for side in (0, 1) for i, layer in unmatched[side].items()}
    layers_of = defaultdict(list)
    for key, names in nodes_of.items():
        for name in names:
            layers_of[name].append(key)
    # A node that only one build names, such as a shared weight, links nothing.
    links = {name: keys for name, keys in layers_of.items() if len({side for side, _ in keys}) == 2}

    groups = []
    for start in [key for key, names in nodes_of.items() if names & links.keys()]:
        members: tuple[list[int], list[int]] = [], []
        pending = [start]
        while pending:
            side, index = key = pending.pop()
            if unmatched[side].pop(index, None):
                members[side].append(index)
                pending += [other for name in nodes_of[key] for other in links.pop(name, ())]
        if members[0]:
            groups.append((sorted(members[0]), sorted(members[1])))
    return groups


def _take_neighbours(indices: list[int], unmatched: dict[int, Layer]) -> None:
    """Add the adjacent unmatched layers to a group, since a ForeignNode names only two nodes."""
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
