"""What `--update` and `--tune` take from the lock that they start from."""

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
from steadyrt.records.options import CentralMetric, flags
from steadyrt.runner.targets import TargetInfo, is_for_model

_FILES = ("reference", "score")


def with_backend_and_limits(config: LockConfig) -> LockConfig:
    """Return the config with what the lock decides before this machine's device is known."""
    lock, given = existing_lock(config.lock), config.options
    if config.update and not lock:
        raise InputError(f"--update needs a lock, and {config.lock} does not exist. Drop --update.")
    if config.update and (config.replace or config.grid):
        raise InputError("--update keeps the lock's options, so it takes no --replace or --grid.")
    if not lock or config.replace or not (config.update or config.tune):
        return config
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
    if not (entry := max(fitting, key=lambda one: (one.target.is_gpu, one.created), default=None)):
        return config
    locked = locked_options(entry, str(config.lock))
    own = {"backend": entry.target.backend, "provider": locked.provider}
    options = structs.replace(given, **own, seed=given.seed or locked.seed)
    return _with_limits(structs.replace(config, options=options), entry)


def _with_limits(config: LockConfig, entry: Entry) -> LockConfig:
    """Return the config with the accuracy flags of the entry's search, unless it has its own."""
    groups: dict[str, Any] = {"accuracy": AccuracyOptions, "limits": AccuracyLimits}
    names = {name for group in groups.values() for name in group.__struct_fields__}
    pairs = zip_longest(entry.searched, entry.searched[1:], fillvalue="--")
    saved: dict[str, Any] = {
        flag[2:].replace("-", "_"): value.startswith("--") or value
        for flag, value in pairs
        if flag.startswith("--")
    }
    if (names - set(_FILES)) & config.given.keys():
        return config
    for name in _FILES:
        if name in saved and name not in config.given:
            raise InputError(
                f"{config.lock} was made with {flags([name])} {saved[name]}, and a lock stores no "
                "paths. Pass that again."
            )
    saved |= {"reference": config.accuracy.reference, "score": config.limits.score}
    saved["no_reference"] = "no_reference" in saved and not config.accuracy.reference
    try:
        made = {key: msgspec.convert(saved, group, strict=False) for key, group in groups.items()}
    except msgspec.ValidationError as error:
        raise InputError(f"{config.lock} has a limit that cannot be used: {error}.") from None
    return structs.replace(config, **made)


def starting_entry(config: LockConfig, info: TargetInfo) -> Entry | None:
    """Return the lock's entry for this device, if the search starts from it."""
    lock = existing_lock(config.lock)
    if not lock or config.replace or not (config.update or config.tune):
        return None
    similar = [entry for entry in lock.entries if entry.target.is_like(info.target)]
    entry = max(similar, key=lambda one: (one.target == info.target, one.created), default=None)
    if not config.update:
        holds = entry and entry.target == info.target and is_for_model(lock, info)
        return entry if holds and entry and not entry.outdated else None
    if not entry:
        listed = "; ".join(str(one.target) for one in lock.entries) or "nothing"
        raise InputError(
            f"{config.lock} has no build to update for {info.target}. It contains: {listed}. "
            "Drop --update to add this device."
        )
    if entry.own_inputs and not config.inputs:
        raise InputError(
            f"{config.lock} was made with --inputs but stores no values. Pass them again, so "
            "that the accuracy is checked on them."
        )
    if entry.plugins_sha256 and not (config.options.plugins or config.options.dynamic_plugins):
        raise InputError(f"{config.lock} was made with plugins. Pass them again, with --plugins.")
    return entry


def with_options_of(entry: Entry, config: LockConfig) -> LockConfig:
    """Return the config with the entry's options and metric, where the user gave none."""
    given = config.options.given_values(but={"backend"})
    options = structs.replace(locked_options(entry, str(config.lock)), **given)
    metric = config.metric or cast(CentralMetric, entry.metric)
    return structs.replace(config, options=options, metric=metric)


def pins_to_keep(entry: Entry, config: LockConfig, info: TargetInfo) -> Pins:
    """Return the entry's choices without what belongs to its old model or library."""
    pins = structs.replace(entry.pins, model_digests={})
    if path := config.options.calibration_cache:
        pins = structs.replace(pins, calibration_cache=read_text(Path(path)).text)
    lacks_sites = config.tune and not pins.can_be_tuned
    if lacks_sites and pins.means == INDUCTOR:
        return Pins()
    # A library reads only a timing cache of its own version.
    is_foreign = entry.target != info.target or lacks_sites
    return structs.replace(pins, timing_cache=None) if is_foreign else pins
