"""What a layer's name says, without the parts that TensorRT makes up anew for each build."""

import re

from steadyrt.records.layers import Layer

_SERIALS = re.compile(r"_myl\d{1,9}(?:_\d{1,9})?|(?<=__mye)\d+|(?<=\[trainStation)\d+")
_REFORMAT = re.compile(r"Reformatting CopyNode for (\w{1,6} Tensor \d{1,9}) to (.*)", re.DOTALL)
_OLD_REFORMAT = re.compile(r" (?:input reformatter|output reformatter|output to be reformatted) \d")
_UNNAMED = re.compile(r"\(Unnamed Layer\* \d+\) \[[^\]]{0,40}\]")
_JOINS = re.compile(r" \+ | \|\| |\.\.\.|, |PWN\(|\{ForeignNode\[|\]\}")


def stable_name(layer: Layer) -> str:
    """A reformat goes by the first node that it serves, since that layer's name may change."""
    name = _SERIALS.sub("", layer.name)
    if reformat := _REFORMAT.match(name):
        return f"{reformat[1]} {next(iter(_in_name(reformat[2])), '')}"
    return name


def is_generated(layer: Layer) -> bool:
    """Whether TensorRT's compiler made it, out of what a log shows as one ForeignNode."""
    return "_myl" in layer.name or "__mye" in layer.name


def is_region(layer: Layer) -> bool:
    return layer.name.startswith("{ForeignNode[")


def is_reformat(name: str) -> bool:
    return bool(_REFORMAT.match(name) or _OLD_REFORMAT.search(name))


def nodes(layer: Layer) -> set[str]:
    """The model's nodes that the layer computes, as far as its name and metadata show."""
    if is_reformat(layer.name):
        return set()
    named = [] if layer.name.startswith("__my") else _in_name(_SERIALS.sub("", layer.name))
    return {*named, *map(_plain, layer.nodes)} - {""}


def _in_name(name: str) -> list[str]:
    return [node for node in map(_plain, _JOINS.split(_UNNAMED.sub("", name))) if node]


def _plain(node: str) -> str:
    """The compiler writes features.0 as features_0."""
    return re.sub(r"\W", "_", node).strip("_")
