"""The differences between two builds, as text."""

from collections import Counter
from collections.abc import Callable
from itertools import takewhile

from steadyrt.analysis.diff.diff_rules import NEAR_TIE
from steadyrt.commands.diff.node_view import node_diff_section
from steadyrt.records.diff import Change, Choice, Diff, Side
from steadyrt.records.size import Size
from steadyrt.render.conditions import describe_precisions
from steadyrt.render.document import Block, Column, Facts, Paragraph, Section, Table, Title, Topic
from steadyrt.render.sizes import size_text
from steadyrt.render.text import counted, rounded, shortened, signed

_SHOWN_CHANGES = 20
_SHOWN_NAMES = 3
_KERNEL_WIDTH = 72
_SIDE_ROWS: dict[str, Callable[[Side], object]] = {
    "layers": lambda side: side.layers or None,
    "reformats": lambda side: side.reformats if side.layers else None,
    "precisions": lambda side: describe_precisions(side.precisions) or None,
    "size": lambda side: (
        size_text(side.engine_size or Size.without_bounds(side.engine_bytes)) or None
    ),
    "profile": lambda side: side.profile_ms and f"{rounded(side.profile_ms, 4)} ms",
    "version": lambda side: side.version,
    "GPU": lambda side: side.device,
}


def sections(record: Diff, most: int | None) -> list[Section]:
    if record.nodes:
        return [node_diff_section(record, record.nodes, most)]
    shown = record.changed[: most or _SHOWN_CHANGES]
    more = len(record.changed) - len(shown)
    blocks = [
        Block(Topic.BUILDS, _sides(record)),
        *(Block(Topic.TACTICS, change_facts(change, whole=bool(most))) for change in shown),
        Block(Topic.TACTICS, Paragraph(f"{more:,} more changes are in --json.") if more else None),
        _near_ties(record, most or _SHOWN_NAMES),
    ]
    titles = [Title(record.a.source, label="A"), Title(record.b.source, label="B")]
    return [Section(titles, [_answer(record)], blocks, record.findings, names_sources=True)]


def _answer(record: Diff) -> str:
    if record.identical:
        compared = ["layers", "tactics", *record.also_compared]
        others = [name for name in ("precisions", "formats", "weights") if name not in compared]
        return f"Identical in {_joined(compared)}. Not compared: {_joined(others)}."
    rest = f"{record.unchanged:,} unchanged"
    rest += f", {record.unknown:,} not comparable" if record.unknown else ""
    if record.identical is None:
        shown = f" No difference shows ({rest})." if record.unchanged or record.unknown else ""
        return f"Cannot tell whether the builds are identical.{shown}"
    kinds = Counter(kind for change in record.changed for kind in change.kinds)
    listed = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
    text = f"The builds differ in {counted(len(record.changed), 'place')} ({listed}); {rest}."
    a_ms, b_ms = record.a.profile_ms, record.b.profile_ms
    if a_ms and b_ms:
        text += f" B's profile is {_signed(b_ms - a_ms)} ({b_ms / a_ms - 1:+.1%})"
        if shown_ms := [change.delta_ms for change in record.changed if change.delta_ms]:
            text += (
                f": the changes that are more than noise make {_signed(sum(shown_ms))} of that, "
                f"and all other layers {_signed(b_ms - a_ms - sum(shown_ms))}."
            )
        else:
            text += ", but no changed layer is shown to have moved by more than noise."
    elif record.ranked_by == "builder":
        text += (
            " The times are the builder's own, for each layer alone. They do not show which "
            "engine is faster; steadyrt compare does."
        )
    return text


def _joined(names: list[str]) -> str:
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last


def _signed(milliseconds: float) -> str:
    return f"{signed(round(milliseconds, 7))} ms"


def _sides(record: Diff) -> Table:
    rows = []
    for label, read in _SIDE_ROWS.items():
        values = [read(side) for side in (record.a, record.b)]
        if values != [None, None]:
            rows.append([label, *("-" if value is None else str(value) for value in values)])
    return Table([Column(), Column("A", "name"), Column("B", "name")], rows)


def change_facts(change: Change, *, whole: bool) -> Facts:
    """`whole` keeps the kernels' names uncut."""
    time = f"  {_signed(change.delta_ms)}" if change.delta_ms else ""
    rows = (
        (label, _choice(change, own, other, whole) if own else "none")
        for label, own, other in (("A", change.a, "B"), ("B", change.b, "A"))
    )
    return Facts(rows, f"{shortened(change.layer, 150)}: {', '.join(change.kinds)}{time}")


def _choice(change: Change, choice: Choice, other: str, whole: bool) -> str:
    parts = []
    if "fusion" in change.kinds:
        names = [shortened(name, 70) for name in choice.layers[:_SHOWN_NAMES]]
        more = len(choice.layers) - _SHOWN_NAMES
        parts.append(" | ".join(names) + (f" and {more} more" if more > 0 else ""))
    if "tactic" in change.kinds and choice.kernel:
        parts.append(choice.kernel if whole else _distinct_part(choice.kernel, change))
    elif choice.type:
        parts.append(f"{choice.type} {choice.tactic or ''}".strip())
    if change.kinds != ["tactic"] and (types := choice.tensors or choice.precision):
        parts.append(types)
    if (time_ms := choice.average_ms or choice.builder_ms) is not None:
        parts.append(f"{rounded(time_ms)} ms")
    if choice.runner_up is not None:
        parts.append(f"runner-up {choice.runner_up:+.1%}")
    if choice.rival is not None:
        parts.append(f"{other}'s tactic timed {choice.rival:+.1%} here")
    return "; ".join(parts) or "present"


def _distinct_part(kernel: str, change: Change) -> str:
    """A long name, without the start that it shares with the other build's."""
    if len(kernel) <= _KERNEL_WIDTH:
        return kernel
    kernels = [side.kernel or "" if side else "" for side in (change.a, change.b)]
    words = zip(*(name.split("_") for name in kernels), strict=False)
    shared = len("_".join(ours for ours, _ in takewhile(lambda pair: pair[0] == pair[1], words)))
    start = min(shared, max(map(len, kernels)) - _KERNEL_WIDTH + 3)
    return shortened(f"...{kernel[start:]}" if start > 3 else kernel, _KERNEL_WIDTH)


def _near_ties(record: Diff, most: int) -> Block:
    def margin(change: Change) -> float:
        choices = filter(None, (change.a, change.b))
        return min((c.runner_up for c in choices if c.runner_up is not None), default=NEAR_TIE)

    closest = sorted(record.near_ties, key=margin)
    if not closest:
        return Block(Topic.TACTICS)
    text = f"The same in both, but with a runner-up within {NEAR_TIE:.0%}: {len(closest):,}."
    rows = [[f"{margin(change):+.1%}", change.layer] for change in closest[:most]]
    table = Table([Column("runner-up", "number"), Column("layer", "name")], rows)
    return Block(Topic.TACTICS, Paragraph(f"{text} The closest:"), table)
