"""Times by layer as text."""

from steadyrt.records.figures import Estimate
from steadyrt.records.layers import LayerTime, Profile
from steadyrt.records.profiling import Profiling
from steadyrt.render.conditions import describe_library, short_name
from steadyrt.render.text import (
    Block,
    counted,
    finding_block,
    plus_minus,
    rounded,
    shortened,
    supported,
    title,
    wrap,
)

_SHOWN_ALONE, _SHOWN_AMONG_SEVERAL = 15, 8
_NAME_WIDTH = 49


def profiling_blocks(record: Profiling) -> list[Block]:
    shown = _SHOWN_ALONE if len(record.profiles) == 1 else _SHOWN_AMONG_SEVERAL
    basis = f"Each ± is a 95% interval over {counted(record.processes, 'process', 'processes')}."
    return [
        title(short_name(record.model.name), *describe_library(record.build, record.options)),
        *(_profile(profile, shown) for profile in record.profiles),
        wrap(
            f"{basis * (record.processes > 1)} Every layer and its nodes are in --json.".strip(),
            "  ",
        ),
        *map(finding_block, record.findings),
    ]


def _profile(profile: Profile, shown: int) -> Block:
    shapes = ", ".join(f"{name} {shape}" for name, shape in profile.shapes.items())
    text = f"At {shapes or 'no input'}: {counted(len(profile.layers), 'layer')}"
    if total := profile.layers_ms:
        text += f", {supported(total)[0]} ms{plus_minus(total)} in all."
    if profile.plain_ms and profile.overhead:
        ratio, interval = supported(profile.overhead)
        text += f" That is {ratio} times{f' ({interval})' * (profile.overhead.low is not None)} the"
        text += f" {supported(profile.plain_ms)[0]} ms that a query takes with no profiler."
    slowest = sorted(profile.layers, key=lambda layer: -layer.average_ms)
    lines = wrap(text, "  ") + list(map(_row, slowest[:shown]))
    if rest := slowest[shown:]:
        rest_ms, share = sum(one.average_ms for one in rest), sum(one.percent or 0 for one in rest)
        lines.append(f"  {rounded(rest_ms):>9} ms{'':<8}{share:>5.1f}%   {len(rest):,} others")
    return lines


def _row(layer: LayerTime) -> str:
    """By the model's own nodes where they are known, and else by the runtime's name."""
    margin = plus_minus(Estimate(layer.average_ms, layer.low_ms, layer.high_ms))
    name = f"[{layer.name}]"
    if layer.nodes:
        name = ", ".join(layer.nodes)
        if len(name) > _NAME_WIDTH and len(layer.nodes) > 1:
            name = f"{layer.nodes[0]} and {len(layer.nodes) - 1} more"
    share = f"{layer.percent or 0:>5.1f}%"
    return f"  {rounded(layer.average_ms):>9} ms{margin:<8}{share}   {shortened(name, _NAME_WIDTH)}"
