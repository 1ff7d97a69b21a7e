"""Shows the differences between two builds, or between two profiles of ONNX Runtime."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import takewhile

from steadyrt.analysis.diff.findings import NEAR_TIE, closest_margin
from steadyrt.records.diff import Change, Choice, Diff, NodeTimes, Side
from steadyrt.records.size import Size
from steadyrt.render.conditions import describe_precisions
from steadyrt.render.document import Block, Facts, Heading, Section, Table, Title, Topic
from steadyrt.render.numbers import rounded, signed
from steadyrt.render.sizes import size_text
from steadyrt.render.text import counted, joined, more_in_json, shortened

_SHOWN_CHANGES, _SHOWN_TOGETHER, _SHOWN_NAMES = 20, 5, 3
_KERNEL_WIDTH = 72


def sections(record: Diff, most: int | None) -> list[Section]:
    if times := record.nodes:
        answer, details = _nodes_answer(record, times), _node_blocks(record, times, most)
    else:
        answer, details = _builds_answer(record), _layer_blocks(record, most)
    a, b = (_overview(side, of_nodes=bool(times)) for side in (record.a, record.b))
    rows = [[label, a[label] or "-", b[label] or "-"] for label in a if a[label] or b[label]]
    table = Table([Heading(), Heading("A", "name"), Heading("B", "name")], rows)
    titles = [Title(record.a.source, label="A"), Title(record.b.source, label="B")]
    blocks = [Block(Topic.BUILDS, table), *details]
    return [Section(titles, [answer], blocks, record.findings, names_sources=True)]


def _overview(side: Side, *, of_nodes: bool) -> dict[str, str | None]:
    count = f"{side.layers:,}" if side.layers else None
    time = f"{rounded(side.profile_ms, 4)} ms" if side.profile_ms is not None else None
    if of_nodes:
        return {"nodes": count, "their time": time, "version": side.version, "device": side.device}
    return {
        "layers": count,
        "reformats": count and str(side.reformats),
        "precisions": describe_precisions(side.precisions),
        "size": size_text(side.engine_size or Size.without_bounds(side.engine_bytes)),
        "profile": time,
        "version": side.version,
        "GPU": side.device,
    }


def _builds_answer(record: Diff) -> str:
    if record.identical:
        compared = ["layers", "tactics", *record.also_compared]
        others = [name for name in ("precisions", "formats", "weights") if name not in compared]
        return f"Identical in {_with_and(compared)}. Not compared: {_with_and(others)}."
    rest = f"{record.unchanged:,} unchanged"
    rest += f", {record.unknown:,} not comparable" if record.unknown else ""
    if record.identical is None:
        found = f" No difference was found ({rest})." if record.unchanged or record.unknown else ""
        return f"Cannot tell whether the builds are identical.{found}"
    kinds = _count_kinds(record.changed)
    text = f"The builds differ in {counted(len(record.changed), 'place')} ({kinds}); {rest}."
    a_ms, b_ms = record.a.profile_ms, record.b.profile_ms
    if a_ms and b_ms:
        total_ms = b_ms - a_ms
        text += f" B's profile differs from A's by {_signed_ms(total_ms)} ({total_ms / a_ms:+.1%})."
        if not any(change.delta_ms for change in record.changed):
            return f"{text} But no changed layer is shown to differ in time by more than noise."
        changes_ms = _total_ms(record.changed)
        text += f" The changes that exceed the noise account for {_signed_ms(changes_ms)} of that, "
        text += f"and all other layers for {_signed_ms(total_ms - changes_ms)}."
    elif record.ranked_by == "builder":
        text += " The builder measured these times, for each layer alone. They do not show which "
        text += "engine is faster; steadyrt compare does."
    return text


def _nodes_answer(record: Diff, times: NodeTimes) -> str:
    sentences = []
    if slower := [change for change in record.changed if "slower" in change.kinds]:
        total = f"{counted(len(slower), 'node')} slowed in B, by {_signed_ms(_total_ms(slower))}"
        largest = ":" if len(slower) == 1 else " in total. The largest change:"
        sentences.append(f"{total}{largest} {slower[0].layer}.")
    elif not times.factor:
        sentences.append("Cannot tell whether any node slowed.")
    elif not times.moved_together:
        sentences.append("No node slowed in B by more than noise.")
    if times.moved_together:
        none = "" if slower else ", and none slowed much more than the others"
        sentences.append(
            f"The typical node takes {times.typical_ratio:.2f} times as long in B{none}. Other "
            "work on the machine can also cause that. steadyrt compare can distinguish the two."
        )
    if kinds := _count_kinds(record.changed, without="slower"):
        sentences.append(f"Other changes: {kinds}.")
    if unmatched := [change for change in record.changed if not (change.a and change.b)]:
        total = _signed_ms(_total_ms(unmatched))
        sentences.append(f"The added and removed nodes account for {total}.")
    return " ".join(sentences)


def _count_kinds(changes: Iterable[Change], without: str = "") -> str:
    counts = Counter(kind for change in changes for kind in change.kinds if kind != without)
    return ", ".join(f"{count} {kind}" for kind, count in counts.most_common())


def _with_and(names: list[str]) -> str:
    return joined(", ".join(names[:-1]), names[-1], separator=" and ")


def _total_ms(changes: Iterable[Change]) -> float:
    return sum(change.delta_ms or 0 for change in changes)


def _signed_ms(milliseconds: float) -> str:
    return f"{signed(round(milliseconds, 7))} ms"


def _node_blocks(record: Diff, times: NodeTimes, most: int | None) -> Iterator[Block]:
    yield Block(Topic.TACTICS, _node_table(record.changed).first(most or _SHOWN_CHANGES))
    if together := times.moved_together:
        yield Block(Topic.TACTICS, "Of the nodes whose times changed together, these changed most:")
        yield Block(Topic.TACTICS, _node_table(together).first(most or _SHOWN_TOGETHER))
    note = "Times are medians over the queries. Nodes are matched by name."
    if times.factor:
        note += f" A change by a factor under {times.factor:g} cannot be distinguished from noise."
    yield Block(Topic.TACTICS, note)


def _node_table(changes: list[Change]) -> Table:
    rows = []
    for change in changes:
        a_ms, b_ms = (rounded(one.median_ms or 0) if one else "-" for one in (change.a, change.b))
        delta_ms = signed(round(change.delta_ms, 7)) if change.delta_ms else ""
        rows.append([a_ms, b_ms, delta_ms, ", ".join(change.kinds), change.layer])
    figures = Heading.numbers("A ms", "B ms", "B - A")
    return Table([*figures, Heading("change"), Heading("node", "name")], rows)


def _layer_blocks(record: Diff, most: int | None) -> Iterator[Block]:
    for change in record.changed[: most or _SHOWN_CHANGES]:
        time = f"  {_signed_ms(change.delta_ms)}" if change.delta_ms else ""
        heading = f"{shortened(change.layer, 150)}: {', '.join(change.kinds)}{time}"
        a = _describe_choice(change, change.a, "B", in_terminal=not most)
        b = _describe_choice(change, change.b, "A", in_terminal=not most)
        yield Block(Topic.TACTICS, Facts([("A", a), ("B", b)], heading))
    if rest := record.changed[most or _SHOWN_CHANGES :]:
        yield Block(Topic.TACTICS, f"{more_in_json(len(rest))}.")
    if ties := sorted(record.near_ties, key=closest_margin):
        text = f"Unchanged layers with a runner-up within {NEAR_TIE:.0%}: {len(ties):,}."
        rows = [[f"{closest_margin(tie):+.1%}", tie.layer] for tie in ties[: most or _SHOWN_NAMES]]
        table = Table([Heading("runner-up", "number"), Heading("layer", "name")], rows)
        yield Block(Topic.TACTICS, f"{text} The closest:", table)


def _describe_choice(change: Change, choice: Choice | None, other: str, in_terminal: bool) -> str:
    if choice is None:
        return "none"
    parts = []
    if "fusion" in change.kinds:
        names = [shortened(name, 70) for name in choice.layers[:_SHOWN_NAMES]]
        more = len(choice.layers) - _SHOWN_NAMES
        parts.append(" | ".join(names) + (f" and {more} more" if more > 0 else ""))
    if "tactic" in change.kinds and choice.kernel:
        parts.append(_short_kernel(choice.kernel, change) if in_terminal else choice.kernel)
    elif choice.type:
        parts.append(f"{choice.type} {choice.tactic or ''}".strip())
    if change.kinds != ["tactic"] and (types := choice.tensors or choice.precision):
        parts.append(types)
    if (time_ms := choice.average_ms or choice.builder_ms) is not None:
        parts.append(f"{rounded(time_ms)} ms")
    if choice.runner_up is not None:
        parts.append(f"runner-up {choice.runner_up:+.1%}")
    if choice.rival is not None:
        parts.append(f"{other}'s tactic timed {choice.rival:+.1%} in this build")
    return "; ".join(parts) or "present"


def _short_kernel(kernel: str, change: Change) -> str:
    """Shorten a long name, first by the start that it shares with the other build's kernel."""
    if len(kernel) <= _KERNEL_WIDTH:
        return kernel
    kernels = [choice.kernel or "" if choice else "" for choice in (change.a, change.b)]
    words = zip(*(name.split("_") for name in kernels), strict=False)
    shared = len("_".join(word for word, _ in takewhile(lambda pair: pair[0] == pair[1], words)))
    start = min(shared, max(map(len, kernels)) - _KERNEL_WIDTH + 3)
    return shortened(f"...{kernel[start:]}" if start > 3 else kernel, _KERNEL_WIDTH)
