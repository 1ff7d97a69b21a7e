"""Times by layer as text."""

from steadyrt.records.figures import Estimate
from steadyrt.records.layers import LayerTime, Profile
from steadyrt.render.document import Column, Table
from steadyrt.render.layer_paths import distinct_names
from steadyrt.render.text import counted, plus_minus, rounded

SLOWEST_LAYERS = 5
"""Where a profile is not the main thing."""
_NAME_WIDTH, _WHOLE_NAME_WIDTH = 49, 200
_PATH_WIDTH = 46
"""What a terminal has left beside the widest figures."""


def layer_table(profile: Profile, most: int, *, whole: bool = False) -> Table:
    """The slowest layers, and the rest as one."""
    slowest = sorted(profile.layers, key=lambda layer: -layer.average_ms)
    total_ms = sum(layer.average_ms for layer in slowest)

    def row(time: Estimate, name: str) -> list[str]:
        share = f"{time.value / total_ms:.1%}" if total_ms else ""
        return [f"{rounded(time.value)} ms", plus_minus(time).strip(), share, name]

    mapped = any(layer.nodes for layer in slowest)
    every = [layer_name(one, mapped, whole) for one in slowest]
    names = every[:most] if whole else distinct_names(every[:most], _PATH_WIDTH, every[most:])
    rows = [
        row(Estimate(one.average_ms, one.low_ms, one.high_ms), name)
        for one, name in zip(slowest, names, strict=False)
    ]
    if rest := slowest[most:]:
        rest_ms = sum(layer.average_ms for layer in rest)
        rows.append(row(Estimate(rest_ms), counted(len(rest), "other")))
    time = Column("time", "number"), Column(kind="unit")
    return Table([*time, Column("share", "number"), Column(profile.kind, "name")], rows)


def layer_name(layer: LayerTime, mapped: bool, whole: bool = False) -> str:
    """By the model's own nodes. Among layers that are `mapped` so, any other has brackets."""
    if not layer.nodes:
        return f"[{layer.name}]" if mapped else layer.name
    name = ", ".join(layer.nodes)
    if len(name) > (_WHOLE_NAME_WIDTH if whole else _NAME_WIDTH) and len(layer.nodes) > 1:
        return f"{layer.nodes[0]} and {len(layer.nodes) - 1} more"
    return name
