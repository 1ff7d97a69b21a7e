"""The capability of a backend that measures by starting a program, once for each run."""

from abc import abstractmethod
from pathlib import Path
from time import perf_counter, time
from typing import NamedTuple

from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.pinning import LoadedModel, Pinning
from steadyrt.backends.probing import Survey
from steadyrt.backends.program.process import Monitor
from steadyrt.backends.protocol import Runner, Unsupported
from steadyrt.records.build import Build, Loop
from steadyrt.records.columns import Tensors
from steadyrt.records.file_run import FileRun


class Start(NamedTuple):
    """What one start of a program gave."""

    outputs: Tensors
    times: FileRun | None = None
    ended_s: float = 0.0
    """The reading of `time.perf_counter` when the times were written, after the last query."""
    is_build: bool = False
    """It made the cache that the later starts read."""


class Launching(Pinning):
    """Its state is in the task's folder, so the parent process can start the program itself."""

    ACTION = "start a program"

    @abstractmethod
    def launch(
        self, build: Build, config: LoopConfig | None, monitor: Monitor, *, with_outputs: bool
    ) -> Start:
        """Start the program once, and add to `build` what that shows. Without `config`, no times
        are read."""

    @abstractmethod
    def describe_outputs(self, build: Build) -> Survey:
        """Return what is known about the outputs. A program has no inner tensors to capture."""

    def load(self, samples: list[Tensors], loop: Loop) -> Runner:
        raise Unsupported(f"The {self.name} backend cannot keep a model loaded.")

    def load_for_application(self, samples: list[Tensors]) -> LoadedModel:
        raise Unsupported(f"The {self.name} backend has nothing to load into Python.")


def modified_s(path: Path) -> float:
    """Return what `time.perf_counter` read when the file was last written."""
    return perf_counter() - (time() - path.stat().st_mtime)
