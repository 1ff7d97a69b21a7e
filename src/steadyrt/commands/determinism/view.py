"""The table of levels as text."""

from collections.abc import Sequence
from typing import get_args

from steadyrt.commands.determinism.findings import (
    cure,
    far_from_reference,
    spoken,
    uncompared_outputs,
)
from steadyrt.records.determinism import (
    NOT_ASKED,
    Determinism,
    DeviceLevels,
    Difference,
    Elsewhere,
    Level,
    LevelName,
    Location,
    Remedy,
    Size,
)
from steadyrt.records.diff import Change
from steadyrt.render.conditions import describe_inputs, model_title
from steadyrt.render.document import (
    Block,
    Column,
    Command,
    Facts,
    Paragraph,
    Section,
    Table,
    Topic,
)
from steadyrt.render.fleet import fleet_title, table_by_kind
from steadyrt.render.text import counted, percent, shortened, supported

_SHOWN, _SHOWN_OUTPUTS = 3, 8
_SIZES = {
    "rounding": "by no more than rounding can",
    "discrete": "in whole numbers",
    "unknown": "by an amount that cannot be judged",
    "large": "by more than rounding can",
}


def sections(record: Determinism, most: int | None) -> list[Section]:
    own = record.levels.own_differences()
    details = [
        ("compared", _listed(record.outputs, _SHOWN_OUTPUTS) if record.outputs else ""),
        *_reference(record),
        *_hazards(record),
        *(("tried", _remedy(remedy)) for remedy in record.remedies),
        *(("input", line) for line in describe_inputs(record.build)),
        ("batch", _batch(record)),
        ("gate", _gate(record)),
    ]
    blocks = [
        _levels(record),
        Block(Topic.DETERMINISM, device_outputs(record.devices)),
        *(Block(Topic.DETERMINISM, _details(record, name, level)) for name, level in own.items()),
        Block(Topic.DETERMINISM, _elsewhere(record.against) if record.against else None),
        Block(Topic.DETAILS, Facts(details), Command("lock it", record.lock_command)),
    ]
    alone = model_title(record.model.name, record.build, record.options)
    title = fleet_title(record.model.name, [device.place for device in record.devices], alone)
    return [Section([title], _answer(record), blocks, record.findings)]


def _listed(words: list[str], most: int | None = None) -> str:
    if most and len(words) > most + 1:
        words = [*words[:most], f"{len(words) - most:,} more"]
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def _answer(record: Determinism) -> list[str]:
    """The largest difference first, then what is not known, and then what held."""
    sized = [_level_answer(record, *one) for one in record.levels.own_differences().items()]
    sized += _reference_answer(record)
    lines = [text for _, text in sorted(sized, key=lambda one: -get_args(Size).index(one[0]))]
    if doubts := _doubts(record):
        start = "Also," if lines else "Undecided: no difference was seen, but"
        lines.append(f"{start} {'; '.join(doubts)}.")
    exact = [name for name, level in record.levels.named().items() if level.exact]
    if not lines:
        return [f"The outputs were bit-exact in every try, at {counted(len(exact), 'level')}."]
    if "call" in exact:
        lines.append("The same input gave the same bits in every call.")
    return lines


def _level_answer(record: Determinism, name: LevelName, level: Level) -> tuple[Size, str]:
    size = level.size or "unknown"
    text = f"Outputs differ {spoken(record, name)}, {_amount(record, size, level.differences)}."
    if name == "machine" and (options := cure(record, name)):
        return size, f"{text} The cause is the options: with {options}, they are the same."
    if level.first_layer:
        text += f" The first layer that differs is {level.first_layer}."
    return size, text


def _reference_answer(record: Determinism) -> list[tuple[Size, str]]:
    """Rounding against the default reference is usual, and no news."""
    if not (reference := record.reference) or not reference.size:
        return []
    is_required = record.gate and "reference" in record.gate.levels
    if not (reference.is_named or is_required or far_from_reference(record)):
        return []
    amount = _amount(record, reference.size, reference.differences)
    return [(reference.size, f"Outputs differ from those of {reference.name}, {amount}.")]


def _amount(record: Determinism, size: Size, differences: list[Difference]) -> str:
    scales = [one.of_scale for one in differences if one.of_scale]
    is_whole = len(scales) == len(differences) and not (record.against and record.against.sampled)
    if size == "unknown" and scales and is_whole:
        return (
            f"by up to {_number(max(scales))} of their scale (quantised, so rounding has no limit)"
        )
    is_text = any(one.dtype == "object" for one in differences)
    return "in their text" if size == "discrete" and is_text else _SIZES[size]


def _doubts(record: Determinism) -> list[str]:
    undecided = record.gate.undecided if record.gate else []
    outputs = [name for names in uncompared_outputs(record).values() for name in names]
    doubts = [f"{_listed(outputs, _SHOWN)} could not be compared in full"] if outputs else []
    untried: dict[str, list[str]] = {}
    for name, level in record.levels.named().items():
        was_asked = name in undecided or (level.applies and level.reason != NOT_ASKED)
        if level.exact is None and was_asked and not level.uncompared:
            untried.setdefault(level.reason or "", []).append(name)
    reference = record.reference
    is_required = reference and (reference.is_named or "reference" in undecided)
    if reference and is_required and reference.exact is None and not outputs:
        untried.setdefault(reference.reason or "", []).append("the reference")
    for reason, names in untried.items():
        why = shortened(reason.rstrip("."), 200)
        doubts.append(f"{_listed(names)} could not be checked ({why})")
    return doubts


def _levels(record: Determinism) -> Block:
    levels = record.levels.named()
    table = Table(
        [Column("level"), Column("bits"), Column("tries", "number"), Column(kind="name")],
        [[name, *_outcome(record, name, level)] for name, level in levels.items()],
        [row for row, level in enumerate(levels.values()) if level.exact is False],
    )
    note = "So many tries catch a fault of that rate 95% of the time. A rarer one may remain."
    bounded = any(level.rules_out for level in levels.values())
    return Block(Topic.DETERMINISM, table, Paragraph(note) if bounded else None)


def _outcome(record: Determinism, name: LevelName, level: Level) -> tuple[str, str, str]:
    if level.exact is None and level.tries:
        return "undecided", f"{level.tries:,}", level.reason or ""
    if level.exact is None:
        return "not tried" if level.applies else "n/a", "", level.reason or ""
    borrowed = name == "build" and record.build.tunes_at_load and not record.build.tunes_at_build
    name_says_all = name in ("call", "process", "build", "machine") and not borrowed
    notes = [] if name_says_all else [level.varied or ""]
    count = f"{level.tries:,}"
    if level.rules_out:
        notes.insert(0, f"rate under {percent(level.rules_out)}")
    elif not level.exact:
        count = f"{level.differing_tries:,} of {count}"
        notes = [f"follows from {level.follows}"] if level.follows else notes
    return "exact" if level.exact else "DIFFER", count, "; ".join(notes)


def _details(record: Determinism, name: LevelName, level: Level) -> Facts:
    rows = [("output", _difference(one)) for one in level.differences[:_SHOWN]]
    if more := level.differences[_SHOWN:]:
        rows.append(("", f"and {counted(len(more), 'more output')}, in --json"))
    if level.location:
        rows += _location(level.location)
    if name == "build":
        rows.append(("tactics", _tactics(record.changed_tactics, level.first_layer)))
    return Facts(rows, f"{name}, at its worst:")


def _number(value: float) -> str:
    return f"{value:.2g}" if value < 100 else f"{value:,.0f}" if value < 1e6 else f"{value:.1e}"


def _share(share: float) -> str:
    return percent(share) if share >= 1e-4 else "under 0.01%"


def _difference(one: Difference) -> str:
    start = f"{one.output} ({'text' if one.dtype == 'object' else one.dtype}): "
    if one.shapes:
        return f"{start}its shape was {one.shapes[0]}, then {one.shapes[1]}"
    if one.share is None:
        return f"{start}its digest differs, in values that the fingerprint does not hold"
    parts = [f"{_share(one.share)} of elements"]
    if one.max_abs:
        parts.append(f"up to {_number(one.max_abs)} ({_number(one.of_scale or 0)} of its scale)")
        parts.append(f"relative {_number(one.max_rel)}" if one.max_rel else "")
        parts.append(f"{_number(one.max_ulp)} ULP" if one.max_ulp else "")
    if one.non_finite:
        parts.append(f"{one.non_finite:,} NaN or infinite on one side")
    if one.same_value:
        parts.append(f"{one.same_value:,} only in a zero's sign or a NaN's bits")
    if one.top1_share is not None:
        moved = f"changed in {_share(one.top1_share)} of rows"
        parts.append(f"top-1 {moved if one.top1_share else 'unchanged'}")
    return start + ", ".join(filter(None, parts))


def _location(location: Location) -> list[tuple[str, str]]:
    if location.outcome != "found":
        return [("first layer", f"not known: {location.reason}")]
    rows = []
    for index, origin in enumerate(location.origins[:_SHOWN]):
        text = origin.layer
        if origin.operator not in origin.layer:
            text += f" ({origin.operator})"
        if others := [node for node in origin.nodes if node not in origin.layer.split(" + ")]:
            text += f", not told apart from {_listed(others, 2)}"
        rows.append(("also" if index else "first layer", text))
    if more := location.origins[_SHOWN:]:
        rows.append(("also", f"{counted(len(more), 'more layer')}, in --json"))
    if location.inherit:
        rows.append(("inherit it", _listed(location.inherit, 2)))
    how = f"{location.method}, {counted(location.looks, 'look')}" if location.looks else ""
    if how and location.outputs_unchanged is False:
        how += ". The difference survived, but looking changed the outputs' bits"
    elif how:
        how += "; the outputs kept their bits" if location.outputs_unchanged else "; it survived"
    return [*rows, ("seen by", "; ".join(filter(None, (how, location.reason))))]


def _tactics(changes: list[Change], first_layer: str | None = None) -> str:
    names = [change.layer for change in changes]
    if first_layer in names:
        others = f", and in {counted(len(names) - 1, 'other layer')}" if len(names) > 1 else ""
        return f"changed in that first layer{others}"
    return f"changed in {_listed(names, 2)}" if names else ""


def _elsewhere(against: Elsewhere) -> Facts:
    changes = (
        f"{k}: {a or 'none'} there, {b or 'none'} here" for k, (a, b) in against.changed.items()
    )
    tactics = {True: "the same", None: "cannot be compared"}.get(against.same_tactics)
    unsteady = against.unsteady_there
    rows = [
        *(("changed", change) for change in changes),
        ("changed", "" if against.changed else "nothing in device, library, driver or options"),
        ("tactics", tactics or _tactics(against.changed_tactics)),
        ("matching", _listed(against.matching_outputs, _SHOWN) if against.matching_outputs else ""),
        ("there", f"it differed from itself by {_listed(list(unsteady))}" if unsteady else ""),
        ("sizes", "from only some of the values" if against.sampled else ""),
    ]
    return Facts(rows, f"Against {against.source}:")


def _reference(record: Determinism) -> list[tuple[str, str]]:
    if not (reference := record.reference):
        return []
    reason = shortened(reference.reason or "", 300)
    if reference.size:
        amount = _amount(record, reference.size, reference.differences)
        first = f"differs from {reference.name}, {amount}"
    else:
        first = f"the same bits as {reference.name}" if reference.exact else ""
    pairs = [f"{ours} with {theirs}" for ours, theirs in reference.paired.items()]
    lines = [
        first,
        *map(_difference, reference.differences[:_SHOWN]),
        f"no verdict: {reason}" if reason else "",
        f"paired {_listed(pairs, _SHOWN)}" if pairs else "",
    ]
    return [("" if row else "reference", text) for row, text in enumerate(filter(None, lines))]


def _hazards(record: Determinism) -> list[tuple[str, str]]:
    if record.hazards is None:
        whose = "an engine" if record.model.kind == "engine" else "this backend"
        return [("can differ", f"not known: {whose} does not list its operators")]
    return [
        (
            "can differ",
            f"{one.operator} in {_listed(one.nodes, 2)}: {one.when} ({one.source}). "
            + (f"Fix: {one.setting}" if one.setting else f"No setting fixes it; {one.advice}"),
        )
        for one in record.hazards
    ] or [("can differ", "no operator here is documented as non-deterministic")]


def _remedy(remedy: Remedy) -> str:
    if not remedy.levels:
        return f"{remedy.flags}: failed. {shortened(remedy.error or '', 200)}"
    if not remedy.fixed and None in remedy.levels.values():
        tries = max(remedy.tries[name] for name, exact in remedy.levels.items() if exact is None)
        return f"{remedy.flags}: no difference in {counted(tries, 'try', 'tries')}, too few to tell"
    if not remedy.fixed:
        return f"{remedy.flags}: did not help"
    fixed = [
        f"{name} exact in {counted(remedy.tries[name], 'try', 'tries')}" for name in remedy.fixed
    ]
    text = f"{remedy.flags}: {_listed(fixed)}"
    if remedy.time_ratio:
        text += ", taking {} times as long ({})".format(*supported(remedy.time_ratio))
    return text


def _batch(record: Determinism) -> str:
    axes = ", ".join(f"axis {axis} of {name}" for name, axis in record.batch_axes.items())
    return f"assumed to be {axes}" if record.batch_assumed else ""


def _gate(record: Determinism) -> str:
    return f"passed: {', '.join(record.gate.levels)}" if record.gate and record.gate.passed else ""


def device_outputs(devices: Sequence[DeviceLevels]) -> Table | None:
    def cells(device: DeviceLevels) -> list[str]:
        outputs = f"set {device.outputs}" if device.outputs else "other inputs"
        return [outputs, ", ".join(device.differing)]

    columns = [Column("outputs"), Column("differs from itself by", "name")]
    return table_by_kind(columns, [(device.place, cells(device)) for device in devices])
