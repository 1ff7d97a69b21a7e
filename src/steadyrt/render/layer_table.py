"""Shows the times of a profile's layers as a table, with names that fit and still differ."""

import glob
import re
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase

from steadyrt.records.figures import Estimate
from steadyrt.records.layers import LayerTime, Profile
from steadyrt.render.document import Heading, Table
from steadyrt.render.numbers import plus_minus, rounded
from steadyrt.render.text import counted, text_width

SLOWEST_LAYERS = 5
"""How many layers are shown where the profile is not the main result."""
_NAME_WIDTH, _WHOLE_NAME_WIDTH = 49, 200
_PATH_WIDTH = 46
"""The columns of a terminal that remain beside the widest figures."""
_FUSED = " + "
# An index stays with its module, as in `layers.3`.
_PATH_PART = re.compile(r"[/.]?[^/.]+(?:\.\d+(?=[/.]|$))*|[/.]")


def layer_table(profile: Profile, most: int, *, whole: bool = False, kind: str = "") -> Table:
    """Return a row for each of the slowest layers, and one row for all others."""
    slowest = sorted(profile.layers, key=lambda layer: -layer.average_ms)
    total_ms = sum(layer.average_ms for layer in slowest)
    names = layer_names(slowest, _WHOLE_NAME_WIDTH if whole else _NAME_WIDTH)
    names = names[:most] if whole else distinct_names(names[:most], _PATH_WIDTH, names[most:])
    times = [Estimate(layer.average_ms, layer.low_ms, layer.high_ms) for layer in slowest[:most]]
    if rest := slowest[most:]:
        names.append(counted(len(rest), "other"))
        times.append(Estimate(sum(layer.average_ms for layer in rest)))
    rows = []
    for time, name in zip(times, names, strict=True):
        share = f"{time.value / total_ms:.1%}" if total_ms else ""
        rows.append([f"{rounded(time.value)} ms", plus_minus(time).strip(), share, name])
    figures = Heading("time", "number"), Heading(kind="unit"), Heading("share", "number")
    return Table([*figures, Heading(kind or profile.kind, "name")], rows)


def layer_names(layers: Sequence[LayerTime], width: int = _NAME_WIDTH) -> list[str]:
    """Name layers by the model's own nodes. If only some have nodes, the others get brackets."""
    any_has_nodes, names = any(layer.nodes for layer in layers), []
    starts = Counter(layer.name.partition(_FUSED)[0] for layer in layers)
    for layer in layers:
        name = ", ".join(layer.nodes) or (f"[{layer.name}]" if any_has_nodes else layer.name)
        parts = layer.nodes if any_has_nodes else _fused_parts(layer.name, starts)
        if len(parts) > 1 and len(name) > width:
            name = f"{parts[0]} and {len(parts) - 1} more"
        names.append(name)
    return names


def _fused_parts(name: str, starts: Counter[str]) -> list[str]:
    """Return the nodes that TensorRT joined in a name, if the first alone identifies the layer."""
    first, *_ = parts = name.split(_FUSED)
    return parts if starts[first] == 1 and "(" not in first else [name]


def distinct_names(names: Sequence[str], width: int, others: Sequence[str] = ()) -> list[str]:
    """Shorten paths by omitting parts: first those that most names share, or that have no index.

    The last part stays. So does each part that distinguishes a name from the rest or from `others`.
    """
    paths = [_PATH_PART.findall(name) for name in names]
    counts = Counter(part for parts in paths for part in set(parts))

    def importance(part: str) -> tuple[bool, bool, int]:
        return counts[part] < len(names), any(map(str.isdigit, part)), -counts[part]

    def shorten(name: str, parts: list[str]) -> str:
        short, omitted = name, set[int]()
        for index in sorted(range(len(parts) - 1), key=lambda index: importance(parts[index])):
            if text_width(short) <= width:
                break
            first, *rest = _kept_pieces(parts, omitted | {index})
            pattern = "*".join(map(glob.escape, [first, *rest]))
            if not any(fnmatchcase(other, pattern) for other in (*names, *others) if other != name):
                omitted.add(index)
                short = "...".join([first, *(piece.removeprefix(".") for piece in rest)])
        return short

    return list(map(shorten, names, paths))


def _kept_pieces(parts: list[str], omitted: set[int]) -> list[str]:
    """Return the text before, between and after the gaps that the omitted parts leave."""
    pieces = [""]
    for index, part in enumerate(parts):
        if index not in omitted:
            pieces[-1] += part
        elif index - 1 not in omitted:
            pieces.append("")
    return pieces
