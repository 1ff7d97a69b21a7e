"""A rebuild as text."""

from steadyrt.formats.builds.torch_trace import readable_name
from steadyrt.records.locking import Rebuild
from steadyrt.render.conditions import (
    describe_build,
    describe_pinning,
    describe_verification,
    model_title,
)
from steadyrt.render.document import Block, Facts, Heading, Section, Table, Topic
from steadyrt.render.numbers import TIME_NAMES, time_and_margin
from steadyrt.render.text import counted

_SHOWN_CHANGES = 10


def sections(record: Rebuild, most: int | None) -> list[Section]:
    answer = "This is not the locked build."
    if record.verified:
        answer = f"Verified. {describe_verification(record, 'This')}"
    answers, files = [answer], ""
    if record.export:
        answers.append(f"Exported to {record.export.folder}, and checked there without steadyrt.")
        files = ", ".join(dict.fromkeys(name.partition("/")[0] for name in record.export.files))
    shown = record.changed[: most or _SHOWN_CHANGES]
    changes = [[", ".join(change.kinds), readable_name(change.layer)] for change in shown]
    if more := record.changed[len(shown) :]:
        changes.append([f"and {counted(len(more), 'more layer')}, in --json"])
    speed = record.time_ms and f"{TIME_NAMES[record.metric]} {time_and_margin(record.time_ms)}"
    rows = [
        ("pinned by", describe_pinning(record)),
        ("build", describe_build(record.build)),
        ("when locked", speed or ""),
        ("exported", files),
    ]
    table = Table([Heading("change"), Heading("layer", "name")], changes)
    title = model_title(record.model.name, record.build, record.options)
    blocks = [Block(Topic.TACTICS, table), Block(Topic.DETAILS, Facts(rows))]
    return [Section([title], answers, blocks, record.findings)]
