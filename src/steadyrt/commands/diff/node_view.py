"""The differences between two profiles of ONNX Runtime, as text."""

from collections import Counter

from steadyrt.records.diff import Change, Diff, NodeTimes
from steadyrt.render.document import Block, Column, Paragraph, Section, Table, Title, Topic
from steadyrt.render.text import counted, rounded, signed

_SHOWN_CHANGES, _SHOWN_TOGETHER = 20, 5


def node_diff_section(record: Diff, times: NodeTimes, most: int | None) -> Section:
    blocks = [Block(Topic.BUILDS, _sides(record)), *_listed(record.changed, most or _SHOWN_CHANGES)]
    if together := times.moved_together:
        blocks.append(
            Block(Topic.TACTICS, Paragraph("Of the nodes that moved together, these moved most:"))
        )
        blocks += _listed(together, most or _SHOWN_TOGETHER)
    note = "Times are medians over the queries. Nodes are matched by name."
    if times.factor:
        note += f" A change of under {times.factor:g} times cannot be told from noise."
    blocks.append(Block(Topic.TACTICS, Paragraph(note)))
    titles = [Title(record.a.source, label="A"), Title(record.b.source, label="B")]
    return Section(titles, [_answer(record, times)], blocks, record.findings, names_sources=True)


def _answer(record: Diff, times: NodeTimes) -> str:
    sentences = []
    if slower := [change for change in record.changed if "slower" in change.kinds]:
        most = ":" if len(slower) == 1 else " in all. The most:"
        slowed = f"{counted(len(slower), 'node')} slowed in B, by {_signed_ms(slower)}"
        sentences.append(f"{slowed}{most} {slower[0].layer}.")
    elif not times.factor:
        sentences.append("Cannot tell whether any node slowed.")
    elif not times.moved_together:
        sentences.append("No node slowed in B by more than noise.")
    if times.moved_together:
        none = "" if slower else ", and none slowed much more than the others"
        sentences.append(
            f"The typical node takes {times.typical_ratio:.2f} times as long in B{none}. Other "
            "work on the machine can cause that too. steadyrt compare tells the two apart."
        )
    if kinds := Counter(k for change in record.changed for k in change.kinds if k != "slower"):
        listed = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
        sentences.append(f"Other changes: {listed}.")
    if alone := [change for change in record.changed if not (change.a and change.b)]:
        sentences.append(f"The added and removed nodes make {_signed_ms(alone)}.")
    return " ".join(sentences)


def _signed_ms(changes: list[Change]) -> str:
    return f"{signed(round(sum(change.delta_ms or 0 for change in changes), 7))} ms"


def _sides(record: Diff) -> Table:
    a, b = record.a, record.b
    rows = [
        ["nodes", f"{a.layers:,}", f"{b.layers:,}"],
        ["their time", *(f"{rounded(side.profile_ms or 0, 4)} ms" for side in (a, b))],
        ["version", a.version or "-", b.version or "-"],
        ["device", a.device or "-", b.device or "-"],
    ]
    columns = [Column(), Column("A", "name"), Column("B", "name")]
    return Table(columns, [row for row in rows if row[1:] != ["-", "-"]])


def _listed(changes: list[Change], most: int) -> list[Block]:
    if not changes:
        return []
    rows = [
        [
            *(rounded(side.median_ms or 0) if side else "-" for side in (change.a, change.b)),
            signed(round(change.delta_ms, 7)) if change.delta_ms else "",
            ", ".join(change.kinds),
            change.layer,
        ]
        for change in changes[:most]
    ]
    columns = [Column("A ms", "number"), Column("B ms", "number")]
    columns += [Column("B - A", "number"), Column("change")]
    more = Paragraph(f"{len(changes) - most:,} more are in --json.") if changes[most:] else None
    return [Block(Topic.TACTICS, Table([*columns, Column("node", "name")], rows), more)]
