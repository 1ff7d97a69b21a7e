"""Shows the times of the layers as text."""

from msgspec import structs

from steadyrt.records.layers import Profile
from steadyrt.records.profiling import Profiling
from steadyrt.render.conditions import model_title
from steadyrt.render.document import Block, Section, Topic
from steadyrt.render.layer_table import layer_table
from steadyrt.render.numbers import format_estimate, time_and_margin, with_interval
from steadyrt.render.text import counted
from steadyrt.render.traces import Trace, run_traces

_SHOWN_ALONE, _SHOWN_AMONG_SEVERAL = 15, 8


def sections(record: Profiling, most: int | None) -> list[Section]:
    several = len(record.profiles) > 1
    shown = most or (_SHOWN_AMONG_SEVERAL if several else _SHOWN_ALONE)
    basis = f"Each ± is a 95% interval over {counted(record.processes, 'process', 'processes')}."
    note = "Every layer and its nodes are in --json."
    if record.processes > 1:
        note = f"{basis} {note}"
    blocks = []
    for profile in record.profiles:
        table = layer_table(profile, shown, whole=bool(most))
        blocks.append(Block(Topic.LAYERS, f"{at_shapes(profile)}:" if several else "", table))
        for kind, totals in (("module", profile.modules), ("operator", profile.operators)):
            if 1 < len(totals) < len(profile.layers):
                grouped, rows = structs.replace(profile, layers=totals), most or shown // 2 + 1
                table = layer_table(grouped, rows, whole=bool(most), kind=kind)
                blocks.append(Block(Topic.LAYERS, f"By {kind}:", table))
    title = model_title(record.model.name, record.build, record.options)
    blocks.append(Block(Topic.LAYERS, note))
    return [Section([title], list(map(_answer, record.profiles)), blocks, record.findings)]


def at_shapes(profile: Profile) -> str:
    shapes = ", ".join(f"{name} {shape}" for name, shape in profile.shapes.items())
    return f"At {shapes or 'no input'}"


def _answer(profile: Profile) -> str:
    text = f"{at_shapes(profile)}: {counted(len(profile.layers), 'layer')}"
    if total := profile.layers_ms:
        text += f", {time_and_margin(total)} in all."
    if profile.plain_ms and profile.overhead:
        text += f" That is {with_interval(profile.overhead, 'times')} the"
        text += f" {format_estimate(profile.plain_ms)[0]} ms that a query takes with no profiler."
    return text


def traces(record: Profiling) -> list[Trace | None]:
    return run_traces(record.runs, record.build)
