"""The backend for `cmd:COMMAND`: the user's own program, and the three files that it may use."""

import hashlib
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePath
from time import perf_counter
from typing import ClassVar

import numpy as np

from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.pinning import BackendInfo, Pinned
from steadyrt.backends.probing import Survey
from steadyrt.backends.program.cache import ProgramCache
from steadyrt.backends.program.launching import Launching, Start, modified_s
from steadyrt.backends.program.process import Monitor, ProgramFailed, printed_in, run_program
from steadyrt.backends.program.times import read_reported_times
from steadyrt.backends.protocol import TIMING_CACHE_FILE, BuildTask
from steadyrt.errors import InputError
from steadyrt.formats.command_line import parse_command
from steadyrt.records.build import Build
from steadyrt.records.columns import Tensors
from steadyrt.records.finding import Finding
from steadyrt.records.lock import Pins

CACHE_CHANGED = Finding(
    "cache-changed",
    "warning",
    "The program changed the cache that it was given, so it may have timed its kernels again.",
    "Write STEADYRT_CACHE only if that file does not exist.",
)
# A lock has at most 256 MiB of text.
_MAX_LOCKED_MIB = 128
_BUILD_COMMAND = "build command"


class Command(Launching):
    OPTIONS = frozenset({"build_cmd", "timing_cache"})
    MODEL_KINDS = frozenset({"program"})
    _last_built: ClassVar[Path | None] = None
    """The folder of the build for which --build-cmd ran last."""

    def __init__(self, name: str, task: BuildTask) -> None:
        super().__init__(name, task)
        folder, build_cmd = task.folder, task.options.build_cmd
        self._line, self._printed = list(task.model.command), printed_in(folder)
        self._build_line = parse_command(build_cmd, "--build-cmd") if build_cmd else None
        self._times, self._outputs = folder / "times", folder / "outputs"
        self._cache = ProgramCache(folder / TIMING_CACHE_FILE, folder / "cache")
        self._reads_cache_itself = self._cache_changed = False

    def build(self, samples: list[Tensors]) -> Build:
        """Run --build-cmd, if there is no cache yet. The program itself does not start here."""
        task, build = self.task, self.info().build
        build.findings += self._check_commands()
        if task.pins and task.pins.timing_cache:
            self._cache.original.write_bytes(task.pins.timing_cache)
        elif task.options.timing_cache:
            shutil.copyfile(task.options.timing_cache, self._cache.original)
        elif self._build_line:
            start = perf_counter()
            self._run_build_command(self._build_line)
            build.build_s = perf_counter() - start
        build.tunes_at_build = self._cache.original.exists()
        return build

    def _check_commands(self) -> Iterator[Finding]:
        locked = self.task.pins.model_digests if self.task.pins else {}
        if _BUILD_COMMAND in locked and not self._build_line:
            raise InputError(
                "The lock was made with --build-cmd, and stores no commands. Pass it again: "
                "without it, nothing is built."
            )
        if changed := [name for name in locked if locked[name] != self._digests().get(name)]:
            message = f"The lock was made with another {' and '.join(changed)}. If this one does "
            message += "not read STEADYRT_CACHE, it can have the same outputs and another speed."
            yield Finding("other-command", "warning", message, "Check that it reads that file.")
        if any(word.partition("=")[0] == "--build-cmd" for word in self._line):
            message = "--build-cmd is inside the command, so it goes to the program as an argument."
            remedy = "To have steadyrt run it, put it outside the quotes."
            yield Finding("other-command", "warning", message, remedy)

    def _digests(self) -> dict[str, str]:
        """Return only digests: a command may contain secrets, and is never run from a lock."""
        lines = {"command": self._line, _BUILD_COMMAND: self._build_line}
        names = {key: [PurePath(word).name for word in line] for key, line in lines.items() if line}
        return {k: hashlib.sha256(repr(v).encode()).hexdigest()[:16] for k, v in names.items()}

    def launch(
        self, build: Build, config: LoopConfig | None, monitor: Monitor, *, with_outputs: bool
    ) -> Start:
        self._restore_build(monitor)
        self._cache.hand_over()
        self._run(self._line, "The program", monitor)
        start = Start(
            self._read_outputs() if with_outputs else {}, None, 0, self._cache.keep_if_new()
        )
        self._cache_changed |= self._cache.was_changed()
        build.tunes_at_build = self._cache.original.exists()
        # Without a cache, nothing shows whether a start builds. So each may be a new build.
        build.tunes_at_load = not (build.tunes_at_build or self._build_line)
        found = [CACHE_CHANGED] if self._cache_changed else []
        if config and self.task.reading:
            times, path, own = read_reported_times(self._times, self._printed, *self.task.reading)
            start, found = start._replace(times=times, ended_s=modified_s(path)), found + own
        known = {finding.id for finding in build.findings}
        build.findings += [finding for finding in found if finding.id not in known]
        return start

    def _run(self, line: list[str], name: str, monitor: Monitor) -> None:
        for path in (self._times, self._outputs):
            path.unlink(missing_ok=True)
        files = {"TIMES": self._times, "OUTPUTS": self._outputs, "CACHE": self._cache.copy}
        variables = {f"STEADYRT_{key}": str(path) for key, path in files.items()}
        run_program(line, name, self._printed, monitor, variables=variables)

    def _run_build_command(self, line: list[str]) -> None:
        self._cache.hand_over()
        self._run(line, "--build-cmd", Monitor(self.task.limit_s))
        self._cache.keep_if_new()
        Command._last_built = self.task.folder

    def _restore_build(self, monitor: Monitor) -> None:
        """Run --build-cmd from this build's cache, if another build may have replaced its files."""
        is_current = self._reads_cache_itself or Command._last_built == self.task.folder
        if is_current or not (self._build_line and self._cache.original.exists()):
            return
        self._run_build_command(self._build_line)
        if not self._cache.was_changed():
            return
        self._reads_cache_itself = self._needs_cache(monitor)
        self._cache_changed = not self._reads_cache_itself
        if self._cache_changed and not self.task.pins:
            raise InputError(
                "--build-cmd changed the cache that it was given, so a build cannot be made again "
                "from its cache. It has to read STEADYRT_CACHE if that file exists, and write it "
                "only if it does not."
            )

    def _needs_cache(self, monitor: Monitor) -> bool:
        """Return whether the program fails without the cache, or makes one."""
        self._cache.copy.unlink(missing_ok=True)
        try:
            self._run(self._line, "The program", monitor)
        except ProgramFailed:
            return True
        return self._cache.copy.exists()

    def _read_outputs(self) -> Tensors:
        data = self._outputs.read_bytes() if self._outputs.is_file() else b""
        # As strings, so that no figure treats the bytes as numbers.
        return {"STEADYRT_OUTPUTS": np.frombuffer(data, "S1")} if data else {}

    def describe_outputs(self, build: Build) -> Survey:
        return Survey("unknown", None, [], "threads", None)

    def info(self) -> BackendInfo:
        return BackendInfo(Build(backend=self.name, library="program", library_version=""), {}, {})

    def pinned(self) -> Pinned:
        original = self._cache.original
        if original.exists() and original.stat().st_size > _MAX_LOCKED_MIB * 2**20:
            raise InputError(
                f"The program's cache has over {_MAX_LOCKED_MIB} MiB, which is too large for a "
                "lock. Write the builder's timing cache to STEADYRT_CACHE, and not the engine."
            )
        cache = original.read_bytes() if original.exists() else None
        pins = Pins("the program's cache", timing_cache=cache, model_digests=self._digests())
        return Pinned(pins, ["the program changed its cache"] if self._cache_changed else [])
