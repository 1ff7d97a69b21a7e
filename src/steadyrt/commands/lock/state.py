"""The search for one kind of device: what it tries, its progress, and its entry in the lock."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import NamedTuple

from msgspec import structs

from steadyrt.commands.lock.candidates import TIMES_AT_LOAD, Gate
from steadyrt.commands.lock.findings import search_findings
from steadyrt.commands.lock.progress import keep_progress, progress_file, resume, search_digest
from steadyrt.commands.lock.search import Timing
from steadyrt.errors import InputError, Interrupted
from steadyrt.formats.files import path_text
from steadyrt.formats.lock_file import OF_THE_MACHINE, locked_options, read_lock, write_lock
from steadyrt.records.finding import Finding
from steadyrt.records.lock import Entry, Lock
from steadyrt.records.locking import LockSearch, Progress
from steadyrt.records.options import Metric, Options, spelled
from steadyrt.runner.built_model import Request
from steadyrt.runner.targets import TargetInfo, is_for, plugin_digests
from steadyrt.search.grid import Grid, OptionSet, grid_flags, recipes
from steadyrt.telemetry.environment import describe_environment


class Asked(NamedTuple):
    request: Request
    path: Path
    replace: bool
    builds: int | None
    grid: Grid
    gate: Gate
    metric: Metric | None

    def widest_options(self) -> Options:
        """The backend has to take every option of the grid."""
        if self.request.options.cudnn_benchmark:
            raise InputError(f"This build cannot be pinned: {TIMES_AT_LOAD}")
        tried = (one.options for one in recipes(self.request.options, self.grid, {}))
        return max(tried, key=lambda options: len(options.given()))

    def recipes_for(self, here: TargetInfo) -> list[OptionSet]:
        if here.outlook.refusal:
            raise InputError(here.outlook.refusal)
        given = self.request.options.given()
        usual = {name: values for name, values in here.outlook.grid.items() if name not in given}
        base = structs.replace(self.request.options, backend=here.target.backend)
        return recipes(base, self.grid or usual, here.outlook.settled)

    def flags(self) -> list[str]:
        """Files go by their names alone, since their folders are of this machine."""
        options, (reference, limits) = self.request.options, self.gate
        given = options.given_values(but=OF_THE_MACHINE)
        own: dict[str, object] = {
            "builds": self.builds,
            "metric": self.metric,
            "no_reference": not reference,
        }
        files = {"reference": reference, "calibration_cache": options.calibration_cache}
        own |= {name: PurePath(path).name for name, path in files.items() if isinstance(path, str)}
        own |= structs.asdict(limits.tolerance) if limits.tolerance else {}
        own |= {"min_cosine": limits.min_cosine}
        return [*spelled(given | {n: v for n, v in own.items() if v}), *grid_flags(self.grid)]


def earlier_lock(path: Path) -> Lock | None:
    """An empty file, as `mktemp` makes one, holds nothing to lose."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file, so it cannot hold a lock.")
    return read_lock(path) if path.exists() and path.stat().st_size else None


class SearchState:
    def __init__(
        self,
        asked: Asked,
        here: TargetInfo,
        margin: float,
        timing: Timing,
        *,
        among_others: bool = False,
    ) -> None:
        self.asked, self.here, self.timing = asked, here, timing
        self.recipes, metric = asked.recipes_for(here), asked.metric or "latency"
        self._refuse_to_overwrite(earlier_lock(asked.path))
        self.progress_path = progress_file(asked.path, here.target if among_others else None)
        search = search_digest(asked.request, here, self.recipes, asked.gate, metric, timing.side_s)
        self.so_far, findings = resume(self.progress_path, search)
        self.record = LockSearch(
            verified=False,
            model=here.model,
            lock=path_text(asked.path),
            winner=None,
            metric=metric,
            margin=margin,
            candidates=self.so_far.candidates,
            rounds=self.so_far.rounds,
            resumed=len(self.so_far.candidates),
            build=here.outlook.build,
            options=self.recipes[0].options,
            environment=describe_environment(),
            findings=[*findings, *here.outlook.build.findings],
        )

    def keep(self) -> None:
        keep_progress(self.so_far, self.progress_path)
        # The inputs' values are known only once there is a build.
        if self.so_far.entries and not self.so_far.rounds:
            first = next(iter(self.so_far.entries.values()))
            self._refuse_to_overwrite(earlier_lock(self.asked.path), first)

    def _refuse_to_overwrite(self, found: Lock | None, ours: Entry | None = None) -> None:
        """Without --replace, an entry gives way only to a search that could have found it."""
        path = self.asked.path
        if not found or self.asked.replace:
            return
        if not is_for(found, self.here):
            raise InputError(
                f"{path} is for another model, {found.model.name} as it was. Pass --replace to "
                "drop all that it holds, or name another file."
            )
        for entry in (one for one in found.entries if one.target == self.here.target):
            if other := self._other_conditions(entry, ours):
                raise InputError(
                    f"{path} holds a build for {entry.target} with {other}. Pass --replace to drop "
                    "that build, or name another file."
                )

    def _other_conditions(self, entry: Entry, ours: Entry | None) -> str | None:
        request, locked = self.asked.request, locked_options(entry, str(self.asked.path))
        tried = [recipe.options.given_values(but=OF_THE_MACHINE) for recipe in self.recipes]
        if locked.given_values() not in tried:
            return f"other options: {shlex.join(spelled(locked.given_values()))}"
        if entry.plugins_sha256 != plugin_digests(request.options):
            return "other plugins"
        if entry.own_inputs != bool(request.sources) or (ours and _inputs(ours) != _inputs(entry)):
            return "other inputs"
        if ours and ours.pins.calibration_cache != entry.pins.calibration_cache:
            return "other INT8 scales"
        if ours and entry.pins.model_digests() not in ({}, ours.pins.model_digests()):
            return "other code, buffers or attributes in the model"
        return None

    def restart(self) -> None:
        """Forget the candidates of the interrupted search."""
        self.progress_path.unlink(missing_ok=True)
        self.so_far = Progress(search=self.so_far.search)
        record = self.record
        record.candidates, record.rounds = self.so_far.candidates, self.so_far.rounds
        record.resumed, record.rebuild = 0, None
        message = (
            f"The builds in {self.progress_path} could not be made again, so the model's code may "
            "have changed. This search started from the beginning."
        )
        record.findings.append(Finding("search-restarted", "info", message, ""))

    def conclude(self, entry: Entry | None) -> LockSearch:
        if entry:
            entry.searched = self.asked.flags()
            self.record.devices = self._write(entry)
        self.progress_path.unlink(missing_ok=True)
        self.record.reference = self.so_far.reference
        self.record.findings = search_findings(self.record)
        return self.record

    def _write(self, entry: Entry) -> list[str]:
        """Another machine may have added its device meanwhile."""
        found, here = earlier_lock(self.asked.path), self.here
        self._refuse_to_overwrite(found, entry)
        if not found or not is_for(found, here):
            model = structs.replace(here.model, name=PurePath(here.model.name).name)
            found = Lock(model=model, weights_sha256=here.outlook.build.weights_sha256, entries=[])
        found.entries = [*(one for one in found.entries if one.target != entry.target), entry]
        write_lock(found, self.asked.path)
        return [str(one.target) for one in found.entries]


def _inputs(entry: Entry) -> list[dict[str, str]]:
    return [query.inputs for query in entry.queries]


@contextmanager
def resumable(quests: Sequence[SearchState]) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        kept = ", ".join(str(one.progress_path) for one in quests if one.progress_path.exists())
        raise Interrupted(kept and f"The same command goes on from {kept}.") from None
