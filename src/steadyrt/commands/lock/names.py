"""Names a search's candidates by the options in which they differ."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from msgspec import structs

from steadyrt.interface.declarations import declared
from steadyrt.records.locking import Candidate, LockSearch
from steadyrt.records.options import Options
from steadyrt.render.option_names import describe_options
from steadyrt.render.text import joined

_OPTIONS = declared(Options)


def candidate_names(record: LockSearch) -> dict[int, str]:
    """Return each candidate's name by its number, such as "1 thread" or "FP16, build 3 of 8"."""
    words = _words_by_flags(record)
    free = [one for one in record.candidates if one.is_free]
    variants, names = Counter(one.flags for one in free if one.state != "merged"), {}
    for one in record.candidates:
        kind = "tuned" if one.is_tuned else "from the lock" if one.from_lock else ""
        if not kind and (variants[one.flags] > 1 or not words[one.flags]):
            kind = f"build {free.index(one) + 1} of {len(free)}"
        # In an update, all builds are timed so.
        has_other_timer = one.graph_timing and one.is_free and not record.update
        names[one.number] = joined(
            words[one.flags], kind, "timed in graphs" if has_other_timer else ""
        )
    return names


def option_words(record: LockSearch, candidates: Sequence[Candidate]) -> str:
    """Return each different set of options among these candidates."""
    words = _words_by_flags(record)
    return joined(*dict.fromkeys(words[one.flags] for one in candidates), separator="; ")


def _words_by_flags(record: LockSearch) -> dict[str, str]:
    varied, own, words = varied_options(record), _own_values(record), {}
    for flags in {one.flags for one in record.candidates}:
        values = own | _changes(flags)
        words[flags] = describe_options({name: values[name] for name in varied if name in values})
    if any(name not in own for name in varied):
        words[""] = "your own options"
    return words


def varied_options(record: LockSearch) -> list[str]:
    """Return the options in which the candidates differ, with the threads first."""
    changed = {name for one in record.candidates for name in _changes(one.flags)}
    in_order = [name for name in _OPTIONS if name in changed]
    return sorted(in_order, key=lambda name: name != "threads")


def _own_values(record: LockSearch) -> dict[str, Any]:
    """Return the user's own options. An older record lacks those that its winner changed."""
    if record.own_options:
        return structs.asdict(record.own_options)
    winner = _changes(record.candidates[record.winner - 1].flags) if record.winner else {}
    return {name: v for name, v in structs.asdict(record.options).items() if name not in winner}


def _changes(flags: str) -> dict[str, Any]:
    """Read a candidate's flags, which `spelled` wrote. Numbers stay text."""
    values: dict[str, Any] = {}
    for part in re.split(r"(?:^| )--(?=[a-z])", flags)[1:]:
        flag, _, text = part.partition(" ")
        name = flag.replace("-", "_")
        if name not in _OPTIONS:
            name = name.removeprefix("no_")
            # `spelled` writes False and None alike.
            values[name] = False if name in _OPTIONS and _OPTIONS[name].base is bool else None
        elif name == "provider_options":
            key, _, setting = text.partition("=")
            values[name] = values.get(name, {}) | {key: setting}
        else:
            values[name] = text.removesuffix(".0") or True
    return values
