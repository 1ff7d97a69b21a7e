"""Compiles a program as the options ask: with `torch.compile`, for a range, or as a package."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from steadyrt.backends.protocol import BuildTask
from steadyrt.backends.shape_ranges import ShapeRange, range_of
from steadyrt.backends.torch.compiled_model import CompiledModel
from steadyrt.backends.torch.internals import allow_any_number_of_graphs
from steadyrt.backends.torch.package import Package, write_package
from steadyrt.backends.torch.program import Program
from steadyrt.errors import RunError
from steadyrt.records.columns import Tensors

# Graphs are left to --cuda-graph, which captures eager and compiled models alike.
_MODES = {"default": "default", "max-autotune": "max-autotune-no-cudagraphs"}
_TRIALS_FOLDER, _GRAPHS_FILE = "trials", "graphs.json"


@dataclass
class Compiler:
    task: BuildTask
    ranges: dict[str, ShapeRange]

    @property
    def _mode(self) -> str:
        return _MODES[self.task.options.compile or "default"]

    def package(self, program: Program, samples: list[Tensors], folder: Path) -> None:
        """With --aot, write the package that `compile` then loads."""
        if program.is_packaged:
            own = {name: range_of([s[name].shape for s in samples]) for name in program.examples}
            write_package(program, self._mode, own | self.ranges, folder)

    def compile(
        self, program: Program, folder: Path, *, own_backend: bool = False
    ) -> CompiledModel | None:
        """Set the program's call. A range is compiled now, and a shape in its first query."""
        if not self.task.options.compile:
            return None
        if program.is_packaged:
            program.call = Package(program, folder)
            return None
        if not (self.ranges or own_backend):
            program.call = torch.compile(program.model, mode=self._mode, dynamic=False)
            return None
        compiled, file = CompiledModel(program, self._mode, self.ranges), folder / _GRAPHS_FILE
        if self.ranges and file.exists():
            for shapes in json.loads(file.read_text()):
                compiled.compile_at(shapes)
        elif self.ranges:
            file.write_text(json.dumps(compiled.cover_range()))
        program.call = compiled.call
        return compiled

    @contextmanager
    def again(self, program: Program, samples: list[Tensors]) -> Iterator[list[str]]:
        """Make a new build, whose first query must run in the block. Yield its wrappers."""
        from steadyrt.backends.torch.inductor.caches import without_earlier_choices

        folder = self.task.folder
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / _TRIALS_FOLDER)
        allow_any_number_of_graphs()
        with without_earlier_choices() as wrappers, TemporaryDirectory(dir=folder) as own:
            self.package(program, samples, Path(own))
            self.compile(program, Path(own) if program.is_packaged else folder, own_backend=True)
            yield wrappers
        if not (wrappers or program.is_packaged):
            raise RunError("PyTorch did not compile the model again.")
