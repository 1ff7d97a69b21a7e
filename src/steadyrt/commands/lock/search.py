"""The search for one kind of device. Its devices share the builds, and one runs the race."""

import hashlib
import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import json, structs

from steadyrt.commands.lock.api import LockConfig
from steadyrt.commands.lock.candidates import CandidateBuilder, CandidateResult, is_same_variant
from steadyrt.commands.lock.findings import NOT_TUNED, search_findings
from steadyrt.commands.lock.lock_writer import LockWriter
from steadyrt.commands.lock.starting_point import pins_to_keep, starting_entry, with_options_of
from steadyrt.commands.lock.update import describe_update, is_small_change
from steadyrt.commands.lock.winner import Race, entrants
from steadyrt.errors import InputError
from steadyrt.fleet.devices import FleetDevice
from steadyrt.fleet.job_spec import for_jobs
from steadyrt.fleet.task_queue import Fleet, FleetTask
from steadyrt.formats.files import path_text, sha256
from steadyrt.formats.input_sources import source_files
from steadyrt.formats.record_file import decode_versioned, write_json
from steadyrt.formats.text_file import read_text
from steadyrt.records.finding import Finding
from steadyrt.records.lock import Entry, Target
from steadyrt.records.locking import Candidate, LockSearch, Progress
from steadyrt.records.options import Options
from steadyrt.runner.schedule import time_left
from steadyrt.runner.targets import TargetInfo, plugin_digests
from steadyrt.search.accuracy import AccuracyGate
from steadyrt.search.grid import OptionSet, expand_grid
from steadyrt.stats.differences import digest
from steadyrt.telemetry.environment import describe_environment

DEFAULT_BUILDS, _FEWER_BUILDS = 8, 3
_PROGRESS_MIB = 1024


class Search:
    def __init__(self, config: LockConfig, fleet: Fleet, info: TargetInfo) -> None:
        locked = starting_entry(config, info)
        config = with_options_of(locked, config) if locked else config
        self._updated = locked if config.update else None
        self._config, self._fleet, self.target = config, fleet, info.target
        self.devices = [d for d in fleet.devices if d.info and d.info.target == info.target]
        self._option_sets = _option_sets(config, info)
        gate = AccuracyGate(config.accuracy, config.limits)
        kept = pins_to_keep(self._updated, config, info) if self._updated else None
        self._builder = CandidateBuilder(info.target, len(self._option_sets) > 1, gate, kept)
        self._writer = LockWriter(config, info, self._option_sets)
        self._writer.check()
        self._building: list[str] = []  # The flags of each build that is queued or running.
        self._took_s = 0.0  # The latest build, without its reference.
        self.used_devices: list[FleetDevice] = []
        self.is_finished = False

        kind = info.target if fleet.spec.selection else None
        self.progress_path = progress_file(config.lock, kind)
        self._start = locked if locked and locked.pins.can_be_tuned and not kept else None
        search = _search_digest(config, info, self._option_sets, locked)
        self._progress, findings = _resume(self.progress_path, search)
        resumed = len(self._progress.candidates)
        self._add_start()
        self.record = LockSearch(
            verified=False,
            model=info.model,
            lock=path_text(config.lock),
            winner=None,
            metric=config.metric or "latency",
            margin=config.margin,
            candidates=self._progress.candidates,
            rounds=self._progress.rounds,
            resumed=resumed,
            tuning=self._progress.tuning,
            build=info.backend_info.build,
            options=self._option_sets[0].options,
            own_options=self._option_sets[0].options,
            environment=describe_environment(),
            findings=[*findings, *info.backend_info.build.findings],
        )

    def _add_start(self) -> None:
        """Make the lock's own build the first candidate of a new search."""
        if self._start and not self._progress.candidates:
            self._progress.entries[1] = self._start
            candidate = Candidate(number=1, flags="", state="raced", from_lock=True)
            self._progress.candidates.append(candidate)

    def queue_tasks(self) -> None:
        """Queue a build for each idle device, or the race once all builds are done."""
        if any(device.error for device in self.devices):
            return
        tasks, candidates = self._fleet.tasks, self.record.candidates
        # The first build runs alone: a fault then shows once, and the others reuse its reference.
        limit = len(self.devices) if candidates else 1
        while len(self._building) < limit and (option_set := next(self._unstarted(), None)):
            self._building.append(option_set.flags)
            number = len(candidates) + len(self._building)
            # Only one build of a search is not the builder's own, so the others show a typical one.
            graph_timing = bool(self._updated) or self._started(option_set) == 2
            rest = self._describe_rest(number)
            build = partial(
                self._builder.build, option_set, number, rest, graph_timing=graph_timing
            )
            tasks.append(FleetTask(build, self.devices, self._add_candidate))
        if not self._building:
            race = Race(for_jobs(self._config), self.record, self._progress.entries, self._builder)
            tasks.append(FleetTask(race.run, self.devices, self._finish, self._save_rounds))

    def _unstarted(self) -> Iterator[OptionSet]:
        """Yield the sets still to build. They alternate, so that drift affects them all alike."""
        default = _FEWER_BUILDS if self._builder.is_grid or self._updated else DEFAULT_BUILDS
        if self._start and not (self._config.builds or self._config.grid):
            return
        for count in range(self._config.builds or default):
            for option_set in self._option_sets:
                failed_twice = sum(one.build_s is None for one in self._done(option_set)) > 1
                needs_many = self._config.builds or option_set.flags in self._progress.tunes
                is_wanted = (not count or needs_many) and not failed_twice
                if is_wanted and self._started(option_set) <= count:
                    yield option_set

    def _done(self, option_set: OptionSet) -> list[Candidate]:
        return [c for c in self.record.candidates if c.is_free and c.flags == option_set.flags]

    def _started(self, option_set: OptionSet) -> int:
        return len(self._done(option_set)) + self._building.count(option_set.flags)

    def _describe_rest(self, number: int) -> str:
        """Return what follows "building candidate 3". The first build shows if more are needed."""
        if not self._took_s:
            return ""
        left = 1 + sum(1 for _ in self._unstarted())
        left_s = self._took_s * math.ceil(left / len(self.devices))
        return f" of {number - 1 + left}{time_left(left_s, 'until the race')}"

    def _add_candidate(self, device: FleetDevice, result: CandidateResult) -> None:
        (candidate, entry, is_autotuned, gate, took_s), progress = result, self._progress
        self._took_s = took_s or self._took_s
        self._building.remove(candidate.flags)
        self.used_devices.append(device)
        candidate.number = len(progress.candidates) + 1
        if self._may_differ_again(result) and candidate.flags not in progress.tunes:
            progress.tunes.append(candidate.flags)
        if gate and gate.reference_name:
            self._builder.gate, progress.reference = gate, gate.reference_name
        if entry:
            others = ((n, progress.entries[n]) for n in entrants(self.record))
            same = (n for n, other in others if is_same_variant(other, entry, is_autotuned))
            candidate.same_as = next(same, None)
            candidate.state = "merged" if candidate.same_as else "raced"
            if not candidate.same_as:
                progress.entries[candidate.number] = entry
        progress.candidates.append(candidate)
        write_json(json.encode(progress), self.progress_path)
        if entry:  # The inputs' values are known only once there is a build.
            self._writer.check(next(iter(progress.entries.values())))
        self.queue_tasks()

    def _may_differ_again(self, result: CandidateResult) -> bool:
        """Return whether more builds with these options could differ by enough to race them."""
        if not (result.is_autotuned and self._updated):
            return result.is_autotuned
        new = result.entry.tactics if result.entry else None
        return bool(result.candidate.misses) and not is_small_change(self._updated.tactics, new)

    def _save_rounds(self, _: FleetDevice, record: LockSearch) -> None:
        """Save the race so far. Another device can continue it: times are compared by round."""
        # The record and the progress share these lists.
        self.record.candidates[:], self.record.rounds[:] = record.candidates, record.rounds
        self.record.tuning = self._progress.tuning = record.tuning
        write_json(json.encode(self._progress), self.progress_path)

    def _finish(self, device: FleetDevice, result: tuple[LockSearch, Entry | None]) -> None:
        record, entry = result
        resumed = record.candidates[: record.resumed]
        if not entry and any(one.rejected_for == "rebuild" for one in resumed):
            self._restart()
            return
        if entry and self._updated:
            record.update = describe_update(self._updated, entry)
        if entry and not record.candidates[(record.winner or 1) - 1].from_lock:
            record.devices = self._writer.write(entry)
        self.progress_path.unlink(missing_ok=True)
        record.reference = record.reference or self._progress.reference
        is_plain = not (self._config.tune or self._config.update)
        if entry and entry.pins.can_be_tuned and record.build.device and is_plain:
            record.findings.append(NOT_TUNED)
        record.findings = search_findings(record)
        self.record, self.is_finished = record, True
        self.used_devices.insert(0, device)

    def _restart(self) -> None:
        """Forget the candidates of the interrupted search, and start again."""
        self.progress_path.unlink(missing_ok=True)
        self._progress, record = Progress(search=self._progress.search), self.record
        record.candidates, record.rounds = self._progress.candidates, self._progress.rounds
        record.resumed, record.rebuild, record.tuning = 0, None, None
        self._add_start()
        message = (
            f"The builds in {self.progress_path} could not be made again, so the model's code may "
            "have changed. This search started from the beginning."
        )
        record.findings.append(Finding("search-restarted", "info", message, ""))
        self.queue_tasks()


def _option_sets(config: LockConfig, info: TargetInfo) -> list[OptionSet]:
    """Return the sets to try: those of --grid, or else the backend's usual ones."""
    if info.backend_info.refusal:
        raise InputError(info.backend_info.refusal)
    given, grid = config.options.given(), {} if config.update else info.backend_info.grid
    usual = {name: values for name, values in grid.items() if name not in given}
    base = structs.replace(config.options, backend=info.target.backend)
    option_sets = expand_grid(base, config.grid or usual, info.backend_info.defaults)
    if config.tune and (cause := _why_not_tunable(info, [one.options for one in option_sets])):
        raise InputError(
            f"--tune cannot be used: {cause}. Without --tune, lock races whole builds."
        )
    return option_sets


def _why_not_tunable(info: TargetInfo, tried: list[Options]) -> str | None:
    if info.target.backend == "torch" and not any(options.compile for options in tried):
        return "eager PyTorch has no kernels to choose, so it needs --compile max-autotune"
    if all(options.no_selector for options in tried):
        return "it needs the algorithm selector, which --no-selector turns off"
    return info.backend_info.tuning_refusal


def progress_file(lock: Path, target: Target | None = None) -> Path:
    """Return the path of the saved progress. A fleet has one for each kind of device."""
    kind = f".{hashlib.sha256(str(target).encode()).hexdigest()[:8]}" if target else ""
    return lock.with_name(f"{lock.name}{kind}.search")


def _search_digest(
    config: LockConfig, info: TargetInfo, option_sets: list[OptionSet], start: Entry | None
) -> str:
    """Return a hash of everything that a search's candidates and times depend on."""
    arrays = [digest(s.values) for s in config.inputs if not isinstance(s.values, Path | list)]
    files = list(map(sha256, source_files(config.inputs)))
    weights = info.backend_info.build.weights_sha256
    model = info.model.sha256, info.model.external_data_sha256, weights
    gate = config.accuracy.chosen_reference, (config.accuracy.tolerance, config.limits)
    if config.limits.score:
        files.append(sha256(Path(config.limits.score.rpartition(":")[0])))
    settings = option_sets, gate, config.metric or "latency", config.run_time, config.tune, start
    if info.model.kind == "program":
        files.append(repr((config.model, config.reading)))
    parts = model, info.target, arrays, files, plugin_digests(config.options), settings
    return hashlib.sha256(json.encode(parts)).hexdigest()


def _resume(path: Path, search: str) -> tuple[Progress, list[Finding]]:
    """Return the saved progress of the search with this digest, or else a new one."""
    if not path.exists():
        return Progress(search=search), []
    file = read_text(path, _PROGRESS_MIB)
    if '"lock-progress"' not in file.head[:100]:
        raise InputError(f"Move {path} away: a search saves its progress under that name.")
    with suppress(InputError):
        found: Progress = decode_versioned(file, Progress, "search")
        if found.search == search and found.is_whole:
            return found, []
    message = f"{path} was damaged or from another search, so this search started again."
    return Progress(search=search), [Finding("search-restarted", "info", message, "")]
