"""A search as text."""

from steadyrt.commands.lock.findings import candidate_similarity
from steadyrt.commands.lock.names import candidate_names, option_words, varied_options
from steadyrt.commands.lock.tuning_view import (
    changes_table,
    describe_gain,
    describe_trials,
    eager_answer,
    tuning_answer,
)
from steadyrt.commands.lock.update import update_answers, update_facts
from steadyrt.records.locking import Candidate, LockSearch, Rebuild
from steadyrt.render.conditions import (
    describe_inputs,
    describe_pinning,
    describe_verification,
    model_title,
    short_name,
)
from steadyrt.render.document import Block, Facts, Heading, Section, Table, Topic
from steadyrt.render.fleet import Machines
from steadyrt.render.numbers import TIME_NAMES, duration, percent, rounded, time_and_margin
from steadyrt.render.text import counted, joined, shortened

_SHOWN_CANDIDATES = 16


def sections(record: LockSearch, most: int | None) -> list[Section]:
    """Return a section for each kind of device. The last also has the findings of all."""
    *others, last = [_search_section(one, most) for one in (record, *record.other_kinds)]
    if len(record.devices) > 1:
        locked = Facts(("in the lock", device) for device in record.devices)
        last.blocks = [*last.blocks, Block(Topic.DETAILS, locked)]
    last.findings, last.names_sources = record.findings, bool(others)
    return [*others, last]


def _search_section(record: LockSearch, most: int | None) -> Section:
    rebuild = record.rebuild if record.verified else None
    rejected = {one.reason: one for one in reversed(record.candidates) if one.reason}
    rows = [
        *(("rejected", _rejection(record, one)) for one in reversed(rejected.values())),
        *update_facts(record),
        ("race", _race(record)),
        ("tuning", describe_trials(record.tuning)),
        ("accuracy", _accuracy(record)),
        ("pinned by", describe_pinning(rebuild) if rebuild else ""),
        ("rebuild", _rebuild_time(record, rebuild) if rebuild else ""),
        ("resumed", f"after {counted(record.resumed, 'candidate')}" if record.resumed else ""),
        *(("input", line) for line in describe_inputs(record.build)),
        ("devices", _devices(record)),
    ]
    most = most or _SHOWN_CANDIDATES
    tables = changes_table(record, most), _candidates(record, most)
    return Section(
        [model_title(record.model.name, record.build, record.options)],
        _answer(record, rebuild) if rebuild else ["Nothing was locked."],
        [*(Block(Topic.RESULT, table) for table in tables), Block(Topic.DETAILS, Facts(rows))],
        subject=record,
    )


def _devices(record: LockSearch) -> str:
    names = [place.name for place in record.places]
    if len(names) < 2 or not record.verified:
        return ", ".join(names)
    return f"timed on {names[0]}; also built on {', '.join(names[1:])}"


def _answer(record: LockSearch, rebuild: Rebuild) -> list[str]:
    assert record.time_ms
    assert record.winner
    speed = f"{TIME_NAMES[record.metric]} {time_and_margin(record.time_ms)}"
    name = short_name(record.model.name)
    others = (one for one in record.candidates if one.number != record.winner and not one.is_tuned)
    if varied_options(record) or any(one.state != "merged" for one in others):
        name += f" ({candidate_names(record)[record.winner]})"
    first = f"{'Updated' if record.update else 'Locked'} {name} in {record.lock}: {speed}."
    gains = [tuning_answer(record), *(update_answers(record) or [_gain(record)])]
    lines = [eager_answer(record.tuning), first, *gains, describe_verification(rebuild, "A")]
    return list(filter(None, lines))


def _gain(record: LockSearch) -> str:
    gain = record.gain_percent
    if record.tuning and (not gain or record.typical == [record.tuning.start]):
        return ""
    if not gain:
        if not record.typical:
            return "The gain is unknown: no build with your own options could be raced."
        count = len({one.same_as or one.number for one in record.candidates})
        return f"There is no gain: it is the {'only variant' if count == 1 else 'typical build'}."
    return f"It {describe_gain(gain, record.verdict == 'faster', 'a typical build')}."


def fastest_first(record: LockSearch) -> list[Candidate]:
    raced = (one for one in record.candidates if one.state == "raced")
    return sorted(raced, key=lambda one: one.race_ms or 0)


def roles(record: LockSearch, number: int) -> list[str]:
    has = {"locked": number == record.winner, "typical": number in record.typical}
    has["start of the tuning"] = bool(record.tuning and record.tuning.start == number)
    return [role for role in has if has[role]]


def _candidates(record: LockSearch, most: int) -> Table | None:
    if len(raced := fastest_first(record)) < 2:
        return None
    rows, names = [], candidate_names(record)
    for one in raced[:most]:
        copies = sum(other.same_as == one.number for other in record.candidates)
        notes = roles(record, one.number)
        if copies:
            notes.append(f"built {copies + 1} times")
        time = rounded(one.race_ms, 4) if one.race_ms else ""
        rows.append([names[one.number], time, str(one.runs), "; ".join(notes)])
    if more := raced[most:]:
        rows.append([f"and {counted(len(more), 'slower one')}"])
    if record.verified:
        rows.append(["The winner's time here is biased low, so the answer uses fresh runs."])
    figures = Heading("ms in race", "number"), Heading("runs", "number")
    return Table([Heading("candidate", "name"), *figures, Heading()], rows)


def _rejection(record: LockSearch, first: Candidate) -> str:
    alike = [one for one in record.candidates if one.reason == first.reason]
    who = candidate_names(record)[first.number]
    if len(alike) > 1:
        who = f"builds {', '.join(str(one.number) for one in alike)}"
        if words := option_words(record, alike):
            who += f" ({words})"
    return f"{who}: {shortened(first.reason or '', 300)}"


def _race(record: LockSearch) -> str:
    builds = [one for one in record.candidates if not one.is_tuned]
    if not any(one.is_free for one in builds):
        return ""
    variants = sum(one.state == "raced" for one in builds)
    text = f"{counted(len(builds), 'build')}, {counted(variants, 'variant')}"
    if not record.rounds or record.risk is None:
        return text
    runs = counted(sum(map(len, record.rounds)), "run")
    other = f"another is more than {record.margin * 100:g}% faster"
    if record.risk >= 0.5:
        return f"{text}, {runs}; too few runs to tell whether {other}"
    return f"{text}, {runs}; the chance that {other} is under {percent(max(record.risk, 0.001))}"


def _accuracy(record: LockSearch) -> str:
    if not record.reference:
        why = "since a program has no reference" if record.build.is_program else "as asked"
        return f"not checked, {why}" if record.verified else ""
    judged = [one for one in record.candidates if one.differences]
    own = [one for one in judged if one.number == record.winner] if record.winner else judged
    if not own:
        return f"bit-exact with {record.reference}"
    if all(any(d.shapes for d in one.differences) for one in own):
        return f"an output's shape differs from that of {record.reference}"
    error = min(max(d.max_abs or 0 for d in one.differences) for one in own)
    scale = min(max(d.of_scale or 0 for d in one.differences) for one in own)
    who = "" if record.winner else "the closest "
    text = f"{who}differs by up to {error:.2g} ({scale:.2g} of the scale) from {record.reference}"
    closest = max(own, key=lambda one: one.cosine or 0)
    return joined(text, candidate_similarity(closest), separator="; ")


def _rebuild_time(record: LockSearch, rebuild: Rebuild) -> str:
    # Later candidates reuse compiled kernels, so the first with these options is the fair one.
    flags = record.candidates[(record.winner or 1) - 1].flags
    free = (one.build_s for one in record.candidates if one.flags == flags and one.is_free)
    first_s = next(free, None)
    if rebuild.build.build_s is None or first_s is None or record.update:
        return ""
    return f"{duration(rebuild.build.build_s * 1e3)} ({duration(first_s * 1e3)} without the lock)"


def machines(record: LockSearch) -> Machines:
    searches = record, *record.other_kinds
    return [(one.places[0], one.environment) for one in searches if one.places]
