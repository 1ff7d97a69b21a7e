"""Finds trtexec, asks it for its version and its GPU, and runs it."""

import os
import re
import shutil
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from steadyrt.backends.program.process import Monitor, ProgramFailed, printed_in, run_program
from steadyrt.backends.protocol import BackendUnavailable, NotInstalled
from steadyrt.errors import InputError, RunError
from steadyrt.formats.text_file import TextFile
from steadyrt.formats.trtexec.log import read_log
from steadyrt.records.build import Device
from steadyrt.records.explanation import Explanation

# Of JetPack and the Debian packages, and of NVIDIA's containers.
USUAL_FOLDERS = ("/usr/src/tensorrt/bin", "/opt/tensorrt/bin", "/workspace/tensorrt/bin")
_QUICK = Monitor(limit_s=120)
_BANNER = re.compile(r"&&&& RUNNING TensorRT\.trtexec \[TensorRT v\d+\]")
_DEVICE_LINE = re.compile(
    r"(Selected Device(?: UUID)?|Compute Capability|Device Global Memory): (.*\S)"
)


def find_trtexec(given: str | None) -> str:
    """Return the full path of the named trtexec, or of one on the PATH or in a usual folder."""
    if given:
        found = shutil.which("trtexec", path=given) or shutil.which(given)
        if not (found := found or shutil.which(f".{os.sep}{given}")):
            raise InputError(f"--trtexec {given} does not exist, or is not an executable file.")
    elif not (found := shutil.which("trtexec") or shutil.which("trtexec", path=_usual_path())):
        raise NotInstalled(
            f"There is no trtexec on the PATH or in {', '.join(USUAL_FOLDERS)}. Name it with "
            "--trtexec."
        )
    return str(Path(found).absolute())


def _usual_path() -> str:
    return os.pathsep.join(USUAL_FOLDERS)


class Executable:
    """It runs in `folder`, so that its flags can name files there without a colon or a space."""

    def __init__(self, given: str | None, folder: Path, device: int | None) -> None:
        self._path, self._folder, self._printed = find_trtexec(given), folder, printed_in(folder)
        self._device_flags = [] if device is None else [f"--device={device}"]
        try:
            self._start(["--help"], _QUICK)
        except RunError as error:
            raise BackendUnavailable(f"{self._path} does not start. {error}") from error
        if not _BANNER.search(self.log_text()):
            raise BackendUnavailable(f"{self._path} is not the trtexec of TensorRT 8.0 or later.")
        self.version = self.log().runs[0].setup.version or ""

    def _start(self, flags: list[str], monitor: Monitor) -> None:
        run_program([self._path, *flags], "trtexec", self._printed, monitor, cwd=self._folder)

    def run(self, flags: list[str], monitor: Monitor) -> None:
        """Run it, and raise unless it both exits with 0 and prints PASSED."""
        try:
            self._start([*flags, *self._device_flags], monitor)
            if b"&&&& PASSED" not in self._printed.stdout.read_bytes():
                raise ProgramFailed(f"trtexec ended without PASSED. {self._printed.ending()}")
        except ProgramFailed as error:
            cause = next((run.error for run in self.log().runs if run.error), "")
            first = "" if cause in str(error) else f"{cause.rstrip('.')}. "
            raise RunError(f"{first}{error}") from error

    def log_text(self) -> str:
        """Return what the last start printed. Its errors come first, so that PASSED is last."""
        return "\n".join(path.read_text("utf-8", "replace") for path in reversed(self._printed))

    def log(self) -> Explanation:
        return read_log(TextFile("trtexec's log", self.log_text()))

    @cached_property
    def _device_lines(self) -> dict[str, str]:
        # trtexec describes its GPU before it looks for the engine.
        with suppress(ProgramFailed):
            self._start(["--loadEngine=no-such.engine", *self._device_flags], _QUICK)
        lines = dict(_DEVICE_LINE.findall(self.log_text()))
        if "Selected Device" not in lines:
            raise BackendUnavailable(f"trtexec cannot use a GPU. {self._printed.ending()}")
        return lines

    def device(self) -> Device:
        lines = self._device_lines
        uuid, capability = lines.get("Selected Device UUID"), lines.get("Compute Capability")
        return Device(lines["Selected Device"], uuid, capability)

    def device_memory_mib(self) -> int:
        return int(self._device_lines["Device Global Memory"].split()[0])
