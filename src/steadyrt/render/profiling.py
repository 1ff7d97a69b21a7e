"""Times by layer as text."""

from steadyrt.records.figures import Estimate
from steadyrt.records.layers import LayerTime, Profile
from steadyrt.records.profiling import Profiling
from steadyrt.render.conditions import model_title
from steadyrt.render.document import Block, Column, Paragraph, Section, Table, Topic
from steadyrt.render.layer_paths import distinct_names
from steadyrt.render.text import counted, plus_minus, rounded, supported, time_and_margin

_SHOWN_ALONE, _SHOWN_AMONG_SEVERAL = 15, 8
SLOWEST_LAYERS = 5
"""Where a profile is not the main thing."""
_NAME_WIDTH, _WHOLE_NAME_WIDTH = 49, 200
_PATH_WIDTH = 46
"""What a terminal has left beside the widest figures."""


def profiling_section(record: Profiling, most: int | None) -> Section:
    several = len(record.profiles) > 1
    shown = most or (_SHOWN_AMONG_SEVERAL if several else _SHOWN_ALONE)
    basis = f"Each ± is a 95% interval over {counted(record.processes, 'process', 'processes')}."
    note = "Every layer and its nodes are in --json."
    if record.processes > 1:
        note = f"{basis} {note}"
    tables = [
        Block(
            Topic.LAYERS,
            Paragraph(f"{at_shapes(profile)}:") if several else None,
            layer_table(profile, shown, whole=bool(most)),
        )
        for profile in record.profiles
    ]
    return Section(
        [model_title(record.model.name, record.build, record.options)],
        list(map(_answer, record.profiles)),
        [*tables, Block(Topic.LAYERS, Paragraph(note))],
        record.findings,
    )


def at_shapes(profile: Profile) -> str:
    shapes = ", ".join(f"{name} {shape}" for name, shape in profile.shapes.items())
    return f"At {shapes or 'no input'}"


def _answer(profile: Profile) -> str:
    text = f"{at_shapes(profile)}: {counted(len(profile.layers), 'layer')}"
    if total := profile.layers_ms:
        text += f", {time_and_margin(total)} in all."
    if profile.plain_ms and profile.overhead:
        ratio, interval = supported(profile.overhead)
        bounds = "" if profile.overhead.low is None else f" ({interval})"
        text += f" That is {ratio} times{bounds} the"
        text += f" {supported(profile.plain_ms)[0]} ms that a query takes with no profiler."
    return text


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
