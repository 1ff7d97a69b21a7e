"""Reads a layer's name, without the parts that TensorRT generates anew for each build."""

import re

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
