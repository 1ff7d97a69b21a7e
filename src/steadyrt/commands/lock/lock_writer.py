"""Adds a search's winner to the lock file, and refuses to overwrite a different build."""

import shlex
from pathlib import Path, PurePath
from typing import NamedTuple

from msgspec import structs

from steadyrt.commands.lock.api import LockConfig
from steadyrt.errors import InputError
from steadyrt.formats.lock_file import MACHINE_OPTIONS, locked_options, read_lock, write_lock
from steadyrt.records.lock import Entry, Lock
from steadyrt.records.options import spelled
from steadyrt.runner.jobs import find_model
from steadyrt.runner.targets import TargetInfo, is_for_model, plugin_digests
from steadyrt.search.grid import OptionSet


def existing_lock(path: Path) -> Lock | None:
    """Return the lock at `path`, or None if there is no file or an empty one, as from `mktemp`."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file, so it cannot be a lock.")
    return read_lock(path) if path.exists() and path.stat().st_size else None


class LockWriter(NamedTuple):
    config: LockConfig
    info: TargetInfo
    option_sets: list[OptionSet]

    def write(self, entry: Entry) -> list[str]:
        """Add the entry, and return the lock's devices. Another machine may have added one."""
        lock, info = self.check(entry), self.info
        if not lock or not is_for_model(lock, info):
            name = PurePath(info.model.name).name
            if info.model.kind == "program":  # Its arguments may contain paths or secrets.
                name = f"cmd:{find_model(info.model.name).name}"
            model = structs.replace(info.model, name=name)
            weights = info.backend_info.build.weights_sha256
            # The other devices' choices stay, for their own updates.
            others = lock.entries if lock and self.config.update else []
            entries = [structs.replace(one, outdated=True) for one in others]
            lock = Lock(model=model, weights_sha256=weights, entries=entries)
        entry.searched = self._search_flags()
        lock.entries = [*(one for one in lock.entries if one.target != entry.target), entry]
        write_lock(lock, self.config.lock)
        return [f"{one.target}{', to be updated' if one.outdated else ''}" for one in lock.entries]

    def check(self, new: Entry | None = None) -> Lock | None:
        """Return the existing lock. Refuse to replace a build that this search cannot find."""
        lock = existing_lock(path := self.config.lock)
        if not lock or self.config.replace or self.config.update:
            return lock
        if not is_for_model(lock, self.info):
            raise InputError(
                f"{path} is for another model: {lock.model.name}, as it was when it was locked. "
                "Pass --update to keep the choices that still apply, or --replace to drop all "
                "its builds. Or name another file."
            )
        for old in lock.entries:
            is_current = old.target == self.info.target and not old.outdated
            if is_current and (difference := self._difference(old, new)):
                raise InputError(
                    f"{path} contains a build for {old.target} with {difference}. Pass --replace "
                    "to drop that build, or name another file."
                )
        return lock

    def _difference(self, old: Entry, new: Entry | None) -> str | None:
        config = self.config
        locked = locked_options(old, str(config.lock)).given_values()
        if all(locked != one.options.given_values(but=MACHINE_OPTIONS) for one in self.option_sets):
            return f"other options: {shlex.join(spelled(locked))}"
        if old.plugins_sha256 != plugin_digests(config.options):
            return "other plugins"
        values_differ = new and [q.inputs for q in new.queries] != [q.inputs for q in old.queries]
        if old.own_inputs != bool(config.inputs) or values_differ:
            return "other inputs"
        if new and new.pins.calibration_cache != old.pins.calibration_cache:
            return "other INT8 scales"
        if new and old.pins.model_digests not in ({}, new.pins.model_digests):
            if self.info.model.kind == "program":
                return "another command"
            return "other code, buffers or attributes in the model"
        return None

    def _search_flags(self) -> list[str]:
        """Return the flags that repeat this search. Files are named without their folders."""
        config = self.config
        reference = config.accuracy.chosen_reference
        files = {"reference": reference, "calibration_cache": config.options.calibration_cache}
        files["score"] = config.limits.score
        tuning = {
            "tune": config.tune,
            "tune_time": "tune_time" in config.given and config.tune_time,
        }
        own = {
            **{"builds": config.builds, "metric": config.metric, "no_reference": not reference},
            **tuning,
            **{name: PurePath(path).name for name, path in files.items() if isinstance(path, str)},
            "grid": tuple(f"{name}={','.join(map(str, v))}" for name, v in config.grid.items()),
        }
        given = config.limits.given_values() | {name: value for name, value in own.items() if value}
        tolerance = {name: getattr(config.accuracy, name) for name in ("atol", "rtol", "ulp")}
        given |= {name: value for name, value in tolerance.items() if value is not None}
        return spelled(config.options.given_values(but=MACHINE_OPTIONS) | given)
