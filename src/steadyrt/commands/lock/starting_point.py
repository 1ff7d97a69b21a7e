"""What `--update` and `--tune` take from the lock that they start from."""

import shlex
from itertools import zip_longest
from pathlib import Path
from typing import Any, cast

import msgspec
from msgspec import structs

from steadyrt.backends.cuda.driver import has_gpu
from steadyrt.commands.lock.api import LockConfig
from steadyrt.commands.lock.lock_writer import existing_lock
from steadyrt.errors import InputError
from steadyrt.formats.lock_file import locked_options
from steadyrt.formats.text_file import read_text
from steadyrt.interface.option_groups import FLEET_OPTIONS, AccuracyLimits, AccuracyOptions
from steadyrt.records.lock import INDUCTOR, Entry, Pins
from steadyrt.records.options import CentralMetric, flags, spelled
from steadyrt.runner.targets import TargetInfo, is_for_model

_FILES = ["reference", "score"]
_ACCURACY = {*AccuracyOptions.__struct_fields__, *AccuracyLimits.__struct_fields__}


def likely_entries(config: LockConfig) -> list[Entry]:
    """Return the entries that the search may start from, before the device is known. Best first."""
    lock, given = existing_lock(config.lock), config.options
    if config.update and not lock:
        raise InputError(f"--update needs a lock, and {config.lock} does not exist. Drop --update.")
    if config.update and (config.replace or config.grid):
        raise InputError("--update keeps the lock's options, so it takes no --replace or --grid.")
    if not lock or config.replace or not (config.update or config.tune):
        return []
    if config.update and lock.model.kind == "program":
        raise InputError(
            "A program's cache cannot be updated, since it may contain the old model. Lock the "
            "program again, with --replace."
        )
    may_use_gpu = has_gpu() or bool(config.given.keys() & FLEET_OPTIONS)
    fitting = [
        entry
        for entry in lock.entries
        if entry.target.backend.startswith((given.backend or "").removeprefix("auto"))
        and given.provider in (None, entry.target.provider)
        and (entry.target.is_gpu == may_use_gpu or (config.update and may_use_gpu))
    ]
    return sorted(fitting, key=lambda one: (one.target.is_gpu, one.created), reverse=True)


def with_backend_and_limits(config: LockConfig, entries: list[Entry]) -> LockConfig:
    """Return the config with the first entry's backend, and with the limits that all share."""
    if not entries:
        return config
    first, given = entries[0], config.options
    locked = locked_options(first, str(config.lock))
    own = {"backend": first.target.backend, "provider": locked.provider}
    config = structs.replace(
        config, options=structs.replace(given, **own, seed=given.seed or locked.seed)
    )
    are_alike = all(_saved_limits(entry) == _saved_limits(first) for entry in entries)
    return _with_limits(config, first) if are_alike else config


def _saved_limits(entry: Entry) -> dict[str, Any]:
    """Return the accuracy flags of the entry's search."""
    pairs = zip_longest(entry.searched, entry.searched[1:], fillvalue="--")
    named = ((flag.removeprefix("--").replace("-", "_"), value) for flag, value in pairs)
    return {name: value.startswith("--") or value for name, value in named if name in _ACCURACY}


def _with_limits(config: LockConfig, entry: Entry) -> LockConfig:
    """Return the config with the entry's accuracy flags, unless the user gave a limit."""
    saved, given = _saved_limits(entry), _ACCURACY & config.given.keys()
    replaces_limits = bool(given - {*_FILES, "top_k"})
    needed = [] if "no_reference" in given else ["reference"] if replaces_limits else _FILES
    for name in needed:
        if name in saved and name not in given:
            raise InputError(
                f"{config.lock} was made with {flags([name])} {saved[name]}, and a lock stores no "
                "paths. Pass that again."
            )
    if replaces_limits:
        return config
    own = structs.asdict(config.accuracy) | structs.asdict(config.limits)
    saved |= {name: own[name] for name in given}
    saved["no_reference"] = "no_reference" in saved and not config.accuracy.reference
    try:
        accuracy = msgspec.convert(saved, AccuracyOptions, strict=False)
        limits = msgspec.convert(saved, AccuracyLimits, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{config.lock} has a limit that cannot be used: {error}.") from None
    return structs.replace(config, accuracy=accuracy, limits=limits)


def starting_entry(config: LockConfig, info: TargetInfo) -> Entry | None:
    """Return the lock's entry for this device, if the search starts from it."""
    may_start = (config.update or config.tune) and not config.replace
    if not (may_start and (lock := existing_lock(config.lock))):
        return None
    similar = [entry for entry in lock.entries if entry.target.is_like(info.target)]
    entry = max(similar, key=lambda one: (one.target == info.target, one.created), default=None)
    if not entry and config.update:
        listed = "; ".join(str(one.target) for one in lock.entries) or "nothing"
        raise InputError(
            f"{config.lock} has no build to update for {info.target}. It contains: {listed}. "
            "Drop --update to add this device."
        )
    holds = entry and entry.target == info.target and not entry.outdated
    if not entry or not (config.update or (holds and is_for_model(lock, info))):
        return None
    _check_given_again(entry, config)
    return entry


def _check_given_again(entry: Entry, config: LockConfig) -> None:
    """Refuse to start from an entry without the files and limits that it was made with."""
    if entry.own_inputs and not config.inputs:
        raise InputError(
            f"{config.lock} was made with --inputs but stores no values. Pass them again, so "
            "that the accuracy is checked on them."
        )
    if entry.plugins_sha256 and not (config.options.plugins or config.options.dynamic_plugins):
        raise InputError(f"{config.lock} was made with plugins. Pass them again, with --plugins.")
    own = _with_limits(config, entry)
    if (own.accuracy, own.limits) != (config.accuracy, config.limits):
        raise InputError(
            f"The builds in {config.lock} have different accuracy limits. Pass those for "
            f"{entry.target}: {shlex.join(spelled(_saved_limits(entry)))}"
        )
    if not config.update and _scales(entry, config) != entry.pins.calibration_cache:
        raise InputError(f"The build in {config.lock} has other INT8 scales. Add --update.")


def _scales(entry: Entry, config: LockConfig) -> str | None:
    path = config.options.calibration_cache
    return read_text(Path(path)).text if path else entry.pins.calibration_cache


def with_options_of(entry: Entry, config: LockConfig) -> LockConfig:
    """Return the config with the entry's options and metric, where the user gave none."""
    given = config.options.given_values(but={"backend"})
    options = structs.replace(locked_options(entry, str(config.lock)), **given)
    metric = config.metric or cast(CentralMetric, entry.metric)
    return structs.replace(config, options=options, metric=metric)


def pins_to_keep(entry: Entry, config: LockConfig, info: TargetInfo) -> Pins:
    """Return the entry's choices without what belongs to its old model or library."""
    pins = structs.replace(entry.pins, model_digests={}, calibration_cache=_scales(entry, config))
    lacks_sites = config.tune and not pins.can_be_tuned
    if lacks_sites and pins.means == INDUCTOR:
        return Pins()
    # A library reads only a timing cache of its own version.
    is_foreign = entry.target != info.target or lacks_sites
    return structs.replace(pins, timing_cache=None) if is_foreign else pins
