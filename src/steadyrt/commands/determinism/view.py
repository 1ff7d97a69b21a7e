"""The text of a `determinism` record."""

from collections.abc import Iterator, Sequence
from typing import get_args

from steadyrt.analysis.output_checks import RAW_BYTES
from steadyrt.commands.determinism import findings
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
    Facts,
    Heading,
    Section,
    ShellCommand,
    Table,
    Topic,
)
from steadyrt.render.fleet import Machines, fleet_title, table_by_kind
from steadyrt.render.numbers import format_estimate, percent
from steadyrt.render.text import counted, shortened

_MAX_ROWS, _MAX_OUTPUTS = 3, 8
_SIZES = {
    "rounding": "by no more than rounding explains",
    "discrete": "in whole numbers",
    "unknown": "by an amount that cannot be judged",
    "large": "by more than rounding explains",
}


def sections(record: Determinism, most: int | None) -> list[Section]:
    axes = ", ".join(f"axis {axis} of {name}" for name, axis in record.batch_axes.items())
    gate, differing = record.gate, record.levels.own_differences()
    details = [
        ("compared", _listed(record.outputs, _MAX_OUTPUTS)),
        *_reference(record),
        *(("can differ", text) for text in _hazards(record)),
        *(("tried", f"{remedy.flags}: {_remedy(remedy)}") for remedy in record.remedies),
        *(("input", line) for line in describe_inputs(record.build)),
        ("batch", f"assumed to be {axes}" if record.batch_assumed else ""),
        ("gate", f"passed: {', '.join(gate.levels)}" if gate and gate.passed else ""),
    ]
    blocks = [
        _levels(record),
        Block(Topic.DETERMINISM, _devices(record.devices)),
        *(Block(Topic.DETERMINISM, _details(record, *item)) for item in differing.items()),
        Block(Topic.DETERMINISM, _fingerprint(record.against) if record.against else None),
        Block(Topic.DETAILS, Facts(details), ShellCommand("lock it", record.lock_command)),
    ]
    local_title = model_title(record.model.name, record.build, record.options)
    title = fleet_title(record.model.name, [device.place for device in record.devices], local_title)
    return [Section([title], _answer(record), blocks, record.findings)]


def _listed(words: Sequence[str], most: int | None = None) -> str:
    if most and len(words) > most + 1:
        words = [*words[:most], f"{len(words) - most:,} more"]
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def _answer(record: Determinism) -> list[str]:
    """Return the differences, largest first, then what is not known, and then what was exact."""
    by_size = sorted(_differences(record), key=lambda one: -get_args(Size).index(one[0]))
    lines = [text for _, text in by_size]
    if unchecked := _unchecked(record):
        start = "Also," if lines else "Undecided: no difference was seen, but"
        lines.append(f"{start} {'; '.join(unchecked)}.")
    exact = [name for name, level in record.levels.named().items() if level.exact]
    if not lines:
        return [f"The outputs were bit-exact in every trial, at {counted(len(exact), 'level')}."]
    if "call" in exact:
        lines.append("The same input gave the same output bits in every call.")
    return lines


def _differences(record: Determinism) -> Iterator[tuple[Size, str]]:
    for name, level in record.levels.own_differences().items():
        size, phrase = level.size or "unknown", findings.level_phrase(record, name)
        text = f"Outputs differ {phrase}, {_amount(record, size, level.differences)}."
        if name == "machine" and (options := findings.fixing_flags(record, name)):
            text += f" The cause is the options: with {options}, they are the same."
        elif level.first_layer:
            text += f" The first layer that differs is {level.first_layer}."
        yield size, text
    if (reference := record.reference) and reference.size:
        # Rounding errors against the default reference are normal, so the answer omits them.
        is_required = record.gate and "reference" in record.gate.levels
        if reference.is_named or is_required or findings.far_from_reference(record):
            amount = _amount(record, reference.size, reference.differences)
            yield reference.size, f"Outputs differ from those of {reference.name}, {amount}."


def _amount(record: Determinism, size: Size, differences: list[Difference]) -> str:
    scales = [one.of_scale for one in differences if one.of_scale]
    is_whole = len(scales) == len(differences) and not (record.against and record.against.sampled)
    if size == "unknown" and scales and is_whole and record.precision == "quantised":
        return f"by up to {_number(max(scales))} of their scale (quantised, so no limit applies)"
    is_text = any(one.dtype == "object" for one in differences)
    return "in their text" if size == "discrete" and is_text else _SIZES[size]


def _unchecked(record: Determinism) -> list[str]:
    undecided, reference = record.gate.undecided if record.gate else [], record.reference
    outputs = [name for names in findings.uncompared_outputs(record).values() for name in names]
    texts = [f"{_listed(outputs, _MAX_ROWS)} could not be compared in full"] if outputs else []
    by_reason: dict[str, list[str]] = {}
    for name, level in record.levels.named().items():
        was_asked = name in undecided or (level.applies and level.reason != NOT_ASKED)
        if level.exact is None and was_asked and not level.uncompared:
            by_reason.setdefault(level.reason or "", []).append(name)
    is_required = reference and (reference.is_named or "reference" in undecided)
    if reference and is_required and reference.exact is None and not outputs:
        by_reason.setdefault(reference.reason or "", []).append("the reference")
    for reason, names in by_reason.items():
        why = shortened(reason.rstrip("."), 200)
        texts.append(f"{_listed(names)} could not be checked ({why})")
    return texts


def _levels(record: Determinism) -> Block:
    levels = record.levels.named()
    table = Table(
        [Heading("level"), Heading("outputs"), Heading("trials", "number"), Heading(kind="name")],
        [[name, *_outcome(record, name, level)] for name, level in levels.items()],
        [row for row, level in enumerate(levels.values()) if level.exact is False],
    )
    note = "Each rate is a 95% upper bound on the mismatch rate. A rarer fault may remain."
    has_rate = any(level.rules_out for level in levels.values())
    return Block(Topic.DETERMINISM, table, note if has_rate else None)


def _outcome(record: Determinism, name: LevelName, level: Level) -> tuple[str, str, str]:
    if level.exact is None and level.tries:
        return "undecided", f"{level.tries:,}", level.reason or ""
    if level.exact is None:
        return "not tested" if level.applies else "n/a", "", level.reason or ""
    by_process = name == "build" and record.build.tunes_at_load and not record.build.tunes_at_build
    is_obvious = name in ("call", "process", "build", "machine") and not by_process
    notes = [] if is_obvious else [level.varied or ""]
    if level.exact:
        rate = [f"rate under {percent(level.rules_out)}"] if level.rules_out else []
        return "exact", f"{level.tries:,}", "; ".join(rate + notes)
    note = f"follows from {level.follows}" if level.follows else "".join(notes)
    return "DIFFER", f"{level.differing_tries:,} of {level.tries:,}", note


def _devices(devices: Sequence[DeviceLevels]) -> Table | None:
    def cells(device: DeviceLevels) -> list[str]:
        outputs = f"set {device.outputs}" if device.outputs else "other inputs"
        return [outputs, ", ".join(device.differing)]

    columns = [Heading("outputs"), Heading("differs from itself by", "name")]
    return table_by_kind(columns, [(device.place, cells(device)) for device in devices])


def _details(record: Determinism, name: LevelName, level: Level) -> Facts:
    rows = [("output", _difference(one)) for one in level.differences[:_MAX_ROWS]]
    if more := level.differences[_MAX_ROWS:]:
        rows.append(("", f"and {counted(len(more), 'more output')}, in --json"))
    if level.location:
        rows += _location(level.location)
    if name == "build":
        rows.append(("tactics", _tactics(record.changed_tactics, level.first_layer)))
    return Facts(rows, f"Largest differences at the {name} level:")


def _number(value: float) -> str:
    return f"{value:.2g}" if value < 100 else f"{value:,.0f}" if value < 1e6 else f"{value:.1e}"


def _share(share: float) -> str:
    return percent(share) if share >= 1e-4 else "under 0.01%"


def _difference(one: Difference) -> str:
    start = f"{one.output} ({'text' if one.dtype == 'object' else one.dtype}): "
    if one.dtype == RAW_BYTES:
        if one.shapes:
            return f"its size was {one.shapes[0]} bytes, then {one.shapes[1]}"
        return f"{_share(one.share)} of its bytes" if one.share else "its digest differs"
    if one.shapes:
        return f"{start}its shape was {one.shapes[0]}, then {one.shapes[1]}"
    if one.share is None:
        return f"{start}its digest differs, in values that the fingerprint does not contain"
    parts = [f"{_share(one.share)} of elements"]
    if one.max_abs:
        parts.append(f"up to {_number(one.max_abs)} ({_number(one.of_scale or 0)} of its scale)")
        parts.append(f"relative {_number(one.max_rel)}" if one.max_rel else "")
        parts.append(f"{_number(one.max_ulp)} ULP" if one.max_ulp else "")
    if one.non_finite:
        parts.append(f"{one.non_finite:,} NaN or infinite in one of the two")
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
    for index, origin in enumerate(location.origins[:_MAX_ROWS]):
        text = origin.layer
        if origin.operator not in origin.layer:
            text += f" ({origin.operator})"
        if others := [node for node in origin.nodes if node not in origin.layer.split(" + ")]:
            text += f", which cannot be distinguished from {_listed(others, 2)}"
        rows.append(("also" if index else "first layer", text))
    if more := location.origins[_MAX_ROWS:]:
        rows.append(("also", f"{counted(len(more), 'more layer')}, in --json"))
    effect = {
        True: "capturing did not change the output bits",
        False: "capturing changed the output bits, but the difference remained",
        None: "the difference remained while capturing",
    }[location.outputs_unchanged]
    method = f"{location.method}, {counted(location.looks, 'capture')}; {effect}"
    found_by = "; ".join(filter(None, (method if location.looks else "", location.reason)))
    return [*rows, ("spreads to", _listed(location.inherit, 2)), ("found by", found_by)]


def _tactics(changes: list[Change], first_layer: str | None = None) -> str:
    names = [change.layer for change in changes]
    if first_layer in names:
        others = f", and in {counted(len(names) - 1, 'other layer')}" if len(names) > 1 else ""
        return f"changed in that first layer{others}"
    return f"changed in {_listed(names, 2)}" if names else ""


def _fingerprint(against: Elsewhere) -> Facts:
    changes = [
        f"{name}: {saved or 'none'} in the fingerprint, {current or 'none'} now"
        for name, (saved, current) in against.changed.items()
    ] or ["nothing in the device, library, driver or options"]
    tactics = {True: "the same", None: "cannot be compared"}.get(against.same_tactics)
    levels = _listed(against.unsteady_there)
    rows = [
        *(("changed", change) for change in changes),
        ("tactics", tactics or _tactics(against.changed_tactics)),
        ("matching", _listed(against.matching_outputs, _MAX_ROWS)),
        ("caution", f"on its own machine, the outputs differed by {levels}" if levels else ""),
        ("errors", "computed from only some of the values" if against.sampled else ""),
    ]
    return Facts(rows, f"Against {against.source}:")


def _reference(record: Determinism) -> list[tuple[str, str]]:
    if not (reference := record.reference):
        return []
    if reference.size:
        amount = _amount(record, reference.size, reference.differences)
        verdict = f"differs from {reference.name}, {amount}"
    else:
        verdict = f"bit-exact with {reference.name}" if reference.exact else ""
    pairs = [f"{ours} with {theirs}" for ours, theirs in reference.paired.items()]
    lines = [
        verdict,
        *map(_difference, reference.differences[:_MAX_ROWS]),
        f"no verdict: {shortened(reference.reason, 300)}" if reference.reason else "",
        f"paired {_listed(pairs, _MAX_ROWS)}" if pairs else "",
    ]
    return [("" if row else "reference", text) for row, text in enumerate(filter(None, lines))]


def _hazards(record: Determinism) -> list[str]:
    if record.hazards is None:
        subject = "an engine" if record.model.kind == "engine" else "this backend"
        subject = "a program" if record.build.is_program else subject
        return [f"not known: {subject} does not list its operators"]
    return [
        f"{one.operator} in {_listed(one.nodes, 2)}: {one.when} ({one.source}). "
        + (f"Fix: {one.setting}" if one.setting else f"No setting fixes it; {one.advice}")
        for one in record.hazards
    ] or ["no operator of this model is documented as non-deterministic"]


def _remedy(remedy: Remedy) -> str:
    if not remedy.levels:
        return f"failed. {shortened(remedy.error or '', 200)}"
    if not remedy.fixed and None in remedy.levels.values():
        trials = max(remedy.tries[name] for name, exact in remedy.levels.items() if exact is None)
        return f"no difference in {counted(trials, 'trial')}, which is too few to decide"
    fixed = [f"{name} exact in {counted(remedy.tries[name], 'trial')}" for name in remedy.fixed]
    text = _listed(fixed) or "did not help"
    if remedy.time_ratio:
        text += ", taking {} times as long ({})".format(*format_estimate(remedy.time_ratio))
    return text


def machines(record: Determinism) -> Machines:
    return [(device.place, device.environment) for device in record.devices]
