"""Turns a record into a chapter of a report, which adds its environment and how to repeat it."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from steadyrt.analysis.grouping import group_by
from steadyrt.formats.privacy import HOME
from steadyrt.records.any_record import AnyRecord
from steadyrt.records.bench import Environment
from steadyrt.records.options import spelled
from steadyrt.render.document import Block, Code, Facts, Section, Title, Topic
from steadyrt.render.text import counted, joined, shell_word
from steadyrt.render.views import call_view, sections_of


class Chapter(NamedTuple):
    record: AnyRecord
    byline: str
    """The record's command, date and file."""
    sections: list[Section]
    closing: Section


def chapters(records: Sequence[tuple[str, AnyRecord]], max_rows: int) -> Iterator[Chapter]:
    for name, record in records:
        command = " ".join((record.command or ["steadyrt", str(record.__struct_config__.tag)])[:2])
        date = record.created.replace("T", " ").replace("+00:00", " UTC")
        byline = joined(command, date, name if len(records) > 1 else "", separator=" · ")
        sections = [s for s in sections_of(record, max_rows) if s.titles or s.blocks or s.findings]
        for section in sections:
            section.titles = section.titles or [Title("These files together")]
        closing = Section(blocks=[_environment(record), Block(Topic.REPEAT, _rerun(record))])
        yield Chapter(record, byline, sections, closing)


def _environment(record: AnyRecord) -> Block:
    """Describe the model, the options and the machines, as far as the record has these fields."""
    rows = []
    if model := getattr(record, "model", None):
        rows += [("model", model.name), ("SHA-256", model.sha256)]
    if options := getattr(record, "options", None):
        rows.append(("options", " ".join(spelled(options.given_values()))))
    machines = call_view(record, "view", "machines", record)
    if any(environment for _, environment in machines):
        alike = group_by(machines, lambda one: (("kind", one[0].kind), *_machine(one[1])))
        groups = (Facts(facts, ", ".join(p.name for p, _ in own)) for facts, own in alike.items())
        return Block(Topic.ENVIRONMENT, Facts(rows), *groups)
    if (build := getattr(record, "build", None)) and (device := build.device):
        capability = device.compute_capability and f"compute capability {device.compute_capability}"
        cuda = device.cuda_driver and f"CUDA {device.cuda_driver}"
        rows.append(("GPU", joined(device.name, capability, cuda)))
    return Block(Topic.ENVIRONMENT, Facts(rows + _machine(getattr(record, "environment", None))))


def _machine(environment: Environment | None) -> list[tuple[str, str | None]]:
    if environment is None:
        return []
    cores = counted(environment.cpu_count, "core") if environment.cpu_count else ""
    return [
        ("driver", environment.gpu_driver),
        ("power mode", environment.power_mode),
        ("CPU", joined(environment.cpu, cores)),
        ("system", environment.platform),
        ("software", f"steadyrt {environment.steadyrt}, Python {environment.python}"),
        ("variables", " ".join(f"{name}={value}" for name, value in environment.variables.items())),
    ]


def _rerun(record: AnyRecord) -> Code | str:
    if record.command:
        return Code(" ".join(map(_quote_with_home, record.command)))
    if record.call:
        return Code(record.call, "python")
    return "This record does not say how it was made."


def _quote_with_home(word: str) -> str:
    """Quote a word for a shell. A saved path's `~` becomes $HOME, since quotes would disable it."""
    parts = re.split(rf"(?<![^\s:=,]){HOME}(?=/)", word)
    return '"$HOME"'.join(part and shell_word(part) for part in parts) or shell_word(word)
