"""The adapter for the backends that other packages add through `steadyrt.extend`."""

import pickle
import shutil
from collections.abc import Callable, Mapping
from functools import partial
from importlib.metadata import EntryPoint
from pathlib import Path
from time import perf_counter
from typing import ClassVar

import numpy as np

from steadyrt import extend
from steadyrt.backends.host_loop import HostRunner, host_clocks
from steadyrt.backends.probing import (
    CALL_LEVELS,
    Probe,
    Probing,
    Setting,
    Survey,
    narrowest_precision,
)
from steadyrt.backends.protocol import BackendUnavailable, BuildTask, read_samples
from steadyrt.errors import RunError
from steadyrt.formats.onnx_graph import OnnxGraph, with_outputs
from steadyrt.formats.onnx_model import read_onnx
from steadyrt.records.build import Build, Device, Loop
from steadyrt.records.columns import Tensors
from steadyrt.records.options import LOOP_OPTIONS, Options

_BUILT_FILE = "built.pickle"
_SETTINGS = {"deterministic": True, "threads": 1}
_QueryFunction = Callable[[Tensors], Tensors]


def adapter_class(point: EntryPoint) -> type["Adapter"]:
    """Import an added backend, and return a subclass of `Adapter` that wraps it."""
    name = point.name
    try:
        added = point.load()
    except Exception as error:  # Another package's import can raise anything.
        raise BackendUnavailable(
            f"The {name} backend cannot be imported from {point.value}: "
            f"{type(error).__name__}: {error}"
        ) from error
    if not (isinstance(added, type) and issubclass(added, extend.Backend)):
        raise BackendUnavailable(
            f"The {name} backend, {point.value}, is not a steadyrt.extend.Backend."
        )
    # steadyrt runs the loop, so an added backend cannot support the loop's options.
    if invalid := set(added.OPTIONS) - (set(Options.__struct_fields__) - LOOP_OPTIONS):
        raise BackendUnavailable(
            f"The {name} backend cannot have {min(invalid)!r} among its OPTIONS."
        )
    return type(added.__name__, (Adapter,), {"OPTIONS": frozenset(added.OPTIONS), "ADDED": added})


class Adapter(Probing):
    ADDED: ClassVar[type[extend.Backend]]

    def __init__(self, name: str, task: BuildTask) -> None:
        super().__init__(name, task)
        self._added, self._folder = self.ADDED(), task.folder / "build"

    def _public_task(self, samples: list[Tensors], model: Path, folder: Path) -> extend.Task:
        given = self.task.options.given_values()
        return extend.Task(
            model=model,
            folder=folder,
            samples=list(map(_copy, samples)),
            options={name: value for name, value in given.items() if name in self.OPTIONS},
        )

    def _load(self, samples: list[Tensors]) -> _QueryFunction:
        return self._added.load(self._public_task(samples, self.task.model.path, self._folder))

    def _built(self) -> extend.Built:
        built: extend.Built = pickle.loads((self.task.folder / _BUILT_FILE).read_bytes())
        return built

    def build(self, samples: list[Tensors]) -> Build:
        self._folder.mkdir()
        task, start = self._public_task(samples, self.task.model.path, self._folder), perf_counter()
        built, build_s = self._added.build(task), perf_counter() - start
        if not isinstance(built, extend.Built):
            raise RunError(f"The {self.name} backend's build must return a steadyrt.extend.Built.")
        (self.task.folder / _BUILT_FILE).write_bytes(pickle.dumps(built))
        _AddedProbe(self.name, partial(self._load, samples), []).run(samples[0])
        return Build(
            backend=self.name,
            library=str(built.library),
            library_version=str(built.version),
            tunes_at_build=bool(built.tunes),
            device=Device(str(built.device)) if built.device else None,
            clocks=host_clocks(on_cpu=not built.device),
            build_s=build_s,
        )

    def load(self, samples: list[Tensors], loop: Loop) -> HostRunner:
        query = self._load(samples)
        calls = [partial(query, sample) for sample in samples]
        return HostRunner(calls, _copy, on_cpu=not self._built().device)

    def survey(self, sample: Tensors) -> Survey:
        graph, built = OnnxGraph(self.task.model.path), self._built()
        settings = ({name: value} for name, value in _SETTINGS.items() if name in self.OPTIONS)
        return Survey(
            narrowest_precision([*graph.dtypes(), *filter(None, [built.precision])]),
            None,
            [Setting(options, CALL_LEVELS) for options in settings],
            "threads",
            # Each capture needs a new build, in which an autotuner could choose other kernels.
            None if built.tunes else "bisection",
            flow=graph.flow(),
            any_shape=False,
        )

    def probe(self, expose: list[str] | None = None) -> Probe:
        samples = read_samples(self.task)
        if not expose:
            return _AddedProbe(self.name, partial(self._load, samples), [])
        task = self._task_with_outputs(samples, expose)
        self._added.build(task)
        return _AddedProbe(self.name, partial(self._added.load, task), expose)

    def _task_with_outputs(self, samples: list[Tensors], tensors: list[str]) -> extend.Task:
        """Return a task for a copy of the model in which these tensors are outputs."""
        path, root = self.task.model.path, self.task.folder / "exposed"
        shutil.rmtree(root, ignore_errors=True)
        model, folder = root / "model" / path.name, root / "build"
        model.parent.mkdir(parents=True)
        folder.mkdir()
        model.write_bytes(with_outputs(path, tensors))
        # ONNX refuses external data that is a link.
        for weights in read_onnx(path).external_data:
            copy = model.parent / weights.relative_to(path.parent)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(weights, copy)
        return self._public_task(samples, model, folder)


class _AddedProbe(Probe):
    """Loads the model once for each lane, so that a query need not be thread-safe."""

    def __init__(self, name: str, load: Callable[[], _QueryFunction], exposed: list[str]) -> None:
        self._name, self._load, self.exposed = name, load, exposed
        self._lanes: dict[int, _QueryFunction] = {}

    def run(self, sample: Tensors, lane: int = 0, poison: int | None = None) -> Tensors:
        """Run and check one query. The backend allocates its outputs, so `poison` is ignored."""
        if lane not in self._lanes:
            self._lanes[lane] = self._load()
        inputs, subject = _copy(sample), f"The {self._name} backend's query"
        outputs = self._lanes[lane](inputs)
        # Another library's tensor may be lazy, and then its work would not be timed.
        if not isinstance(outputs, Mapping) or not all(
            isinstance(name, str) and isinstance(values, np.ndarray | np.generic)
            for name, values in outputs.items()
        ):
            raise RunError(f"{subject} must return a dict of NumPy arrays by name.")
        for name, array in sample.items():
            if name not in inputs or inputs[name].tobytes() != array.tobytes():
                raise RunError(
                    f"{subject} changed its input {name!r}, which later queries use again. It "
                    "must work on a copy."
                )
        return _copy(outputs)


def _copy(tensors: Tensors) -> Tensors:
    """Copy the arrays, since an added backend may change or reuse them."""
    return {name: np.array(values, order="C") for name, values in tensors.items()}
