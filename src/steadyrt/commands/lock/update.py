"""What `lock --update` kept and changed, as a record and as text."""

from collections import Counter

from steadyrt.formats.builds.torch_trace import fused_operators
from steadyrt.records.finding import Finding, first_names
from steadyrt.records.layers import Layer, Layers
from steadyrt.records.lock import SELECTOR, Entry
from steadyrt.records.locking import LockSearch, Update
from steadyrt.records.options import flags
from steadyrt.render.numbers import TIME_NAMES, time_and_margin
from steadyrt.render.text import counted, shortened

# The two times are from different days, so a small difference says nothing.
_SLOWER = 1.05
# Free builds differ by about 5%. In this share of a model, that is within a race's margin.
_SMALL_SHARE = 0.1


def is_small_change(old: Layers | None, new: Layers | None) -> bool:
    """Return whether the new kernels take so little time that more builds would gain nothing.

    Where the layers have no times, each kernel counts the same.
    """
    if not new or (added := _new_layers(old, new)) is None:
        return False
    has_times = all(layer.average_ms for layer in new.layers)

    def size(layers: list[Layer]) -> float:
        return sum((one.average_ms if has_times else len(one.launches)) or 1 for one in layers)

    is_known = not any(layer.has_unknown_kernels for layer in new.layers)
    return is_known and size(added) <= _SMALL_SHARE * size(new.layers)


def _new_layers(old: Layers | None, new: Layers | None) -> list[Layer] | None:
    """Return the layers whose kernels the old build lacks. An edit renumbers the others' names."""
    if not (old and new and new.detailed):
        return None
    left, added = Counter(map(_identity, old.layers)), []
    for layer in new.layers:
        left[key := _identity(layer)] -= 1
        if left[key] < 0:
            added.append(layer)
    return added


def _identity(layer: Layer) -> tuple[object, ...]:
    return layer.tactic, layer.kernel, *layer.launches, *layer.inputs, *layer.outputs


def describe_update(old: Entry, new: Entry) -> Update:
    before, after = old.pins.choices, new.pins.choices
    # A selector's choices are stored by the layer's name, and a renamed layer keeps its choice.
    by_value = set(before.values()) if new.pins.means == SELECTOR else set()
    kept = sum(before.get(key) == choice or choice in by_value for key, choice in after.items())
    added = _new_layers(old.tactics, new.tactics)
    return Update(
        previous=old.target,
        created=old.created,
        time_ms=old.time_ms if old.metric == new.metric else None,
        kept=kept,
        new=len(after) - kept,
        changed_options=sorted(
            n for n in old.options | new.options if old.options.get(n) != new.options.get(n)
        ),
        changed_layers=None if added is None else [layer.name for layer in added],
    )


def update_answers(record: LockSearch) -> list[str]:
    if not (update := record.update) or not record.winner or not record.time_ms:
        return []
    misses = [miss for one in record.candidates if one.is_free for miss in one.misses]
    if not record.build.tunes_at_build:
        kept = "Its options decide this build, so nothing was searched."
    elif misses:
        total = counted(update.kept + update.new, "choice")
        kept = f"It kept {update.kept} of {total}. " if update.kept + update.new else ""
        kept += f"The builder chose again: {first_names(list(dict.fromkeys(misses))).rstrip('.')}."
    else:
        kept = "This build needs no choice that the lock lacked, so nothing was searched."
    if record.candidates[record.winner - 1].is_tuned:
        kept = f"Before the tuning: {kept}"
    if not (before := update.time_ms):
        return [kept]
    change = record.time_ms.value / before.value - 1
    return [
        kept,
        f"On {update.created[:10]}, the old build had a {TIME_NAMES[record.metric]} of "
        f"{time_and_margin(before)}. That is {change:+.1%} now, with any change in the machine.",
    ]


def update_facts(record: LockSearch) -> list[tuple[str, str]]:
    if not (update := record.update):
        return []
    previous, version = update.previous, record.build.library_version
    moved = f"from {previous.library} {previous.library_version} to {version}"
    names = dict.fromkeys(
        shortened(fused_operators(one), 60) for one in update.changed_layers or ()
    )
    layers = first_names(list(names))
    return [
        ("library", moved if previous.library_version != version else ""),
        (
            "options",
            f"changed {flags(update.changed_options)}" if update.changed_options else "kept",
        ),
        ("new kernels", layers or ("" if update.changed_layers is None else "none")),
    ]


def slower_than_before(record: LockSearch) -> Finding | None:
    before, now = record.update and record.update.time_ms, record.time_ms
    if not (before and now and now.low and before.high and now.low > _SLOWER * before.high):
        return None
    message = f"The updated build takes {now.value / before.value - 1:.0%} more time than the old."
    remedy = "If neither the model nor the machine explains that, search again with --replace."
    return Finding("update-slower", "warning", message, remedy)
