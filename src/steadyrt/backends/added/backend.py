"""An added backend, behind the protocols that experiments use."""

import pickle
import shutil
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import ClassVar

from steadyrt import extend
from steadyrt.backends.added.queries import AddedProbe, AddedRunner, Query, checked_query
from steadyrt.backends.probing import CALL_LEVELS, Setting, Survey, narrowest_precision
from steadyrt.backends.protocol import Task, Unusable, read_samples
from steadyrt.errors import RunError
from steadyrt.formats.onnx_graph import OnnxGraph, with_outputs
from steadyrt.formats.onnx_model import read_onnx
from steadyrt.formats.tensor_spec import TensorSpec
from steadyrt.records.build import Build, Device, Loop
from steadyrt.records.columns import Tensors
from steadyrt.records.options import LOOP_OPTIONS, Options

_BUILT_FILE = "built.pickle"
_SETTINGS = {"deterministic": True, "threads": 1}


def adapt(name: str, theirs: type[extend.Backend]) -> type["Added"]:
    # The loop is ours, so no added backend can honour its options.
    if odd := set(theirs.OPTIONS) - (set(Options.__struct_fields__) - LOOP_OPTIONS):
        raise Unusable(f"The {name} backend cannot have {min(odd)!r} among its OPTIONS.")
    return type(theirs.__name__, (Added,), {"OPTIONS": frozenset(theirs.OPTIONS), "THEIRS": theirs})


class Added:
    THEIRS: ClassVar[type[extend.Backend]]
    OPTIONS: ClassVar[frozenset[str]]
    MODEL_KINDS = frozenset({"onnx"})

    def __init__(self, name: str, task: Task) -> None:
        self._name, self._task, self._theirs = name, task, self.THEIRS()
        self._folder = task.folder / "build"

    def inputs(self, declared: list[TensorSpec] | None) -> list[TensorSpec]:
        return declared or []

    def _their_task(self, samples: list[Tensors], model: Path, folder: Path) -> extend.Task:
        given = self._task.options.given_values()
        return extend.Task(
            model=model,
            folder=folder,
            samples=[{name: array.copy() for name, array in one.items()} for one in samples],
            options={name: value for name, value in given.items() if name in self.OPTIONS},
        )

    def _load(self, samples: list[Tensors]) -> Query:
        return self._theirs.load(self._their_task(samples, self._task.model.path, self._folder))

    def _built(self) -> extend.Built:
        built: extend.Built = pickle.loads((self._task.folder / _BUILT_FILE).read_bytes())
        return built

    def build(self, samples: list[Tensors]) -> Build:
        self._folder.mkdir()
        task, start = self._their_task(samples, self._task.model.path, self._folder), perf_counter()
        built, build_s = self._theirs.build(task), perf_counter() - start
        if not isinstance(built, extend.Built):
            raise RunError(f"The {self._name} backend's build must return a steadyrt.extend.Built.")
        (self._task.folder / _BUILT_FILE).write_bytes(pickle.dumps(built))
        checked_query(self._name, self._load(samples), samples[0])
        metrics = ("latency_ms", "throughput_qps", *(() if built.device else ("compute_ms",)))
        return Build(
            backend=self._name,
            library=str(built.library),
            library_version=str(built.version),
            tunes_at_build=bool(built.tunes),
            device=Device(str(built.device)) if built.device else None,
            clocks=dict.fromkeys(metrics, "host"),
            build_s=build_s,
        )

    def load(self, samples: list[Tensors], loop: Loop) -> AddedRunner:
        return AddedRunner(self._load(samples), samples, on_cpu=not self._built().device)

    def survey(self, sample: Tensors) -> Survey:
        graph, built = OnnxGraph(self._task.model.path), self._built()
        settings = ({name: value} for name, value in _SETTINGS.items() if name in self.OPTIONS)
        return Survey(
            narrowest_precision([*graph.dtypes(), *filter(None, [built.precision])]),
            None,
            [Setting(options, CALL_LEVELS) for options in settings],
            "threads",
            # Each look builds anew, and a builder that tunes would show another program's layers.
            None if built.tunes else "bisection",
            flow=graph.flow(),
            any_shape=False,
        )

    def probe(self, expose: list[str] | None = None) -> AddedProbe:
        samples = read_samples(self._task)
        if not expose:
            return AddedProbe(self._name, partial(self._load, samples), [])
        task = self._exposing(samples, expose)
        self._theirs.build(task)
        return AddedProbe(self._name, partial(self._theirs.load, task), expose)

    def _exposing(self, samples: list[Tensors], tensors: list[str]) -> extend.Task:
        """For a copy of the model in which these tensors are outputs."""
        path, home = self._task.model.path, self._task.folder / "exposed"
        shutil.rmtree(home, ignore_errors=True)
        model, folder = home / "model" / path.name, home / "build"
        for made in (model.parent, folder):
            made.mkdir(parents=True)
        model.write_bytes(with_outputs(path, tensors))
        # ONNX refuses external data that is a link.
        for weights in read_onnx(path).external_data:
            copy = model.parent / weights.relative_to(path.parent)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(weights, copy)
        return self._their_task(samples, model, folder)
