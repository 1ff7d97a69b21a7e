"""What a worker does: one build, or one run."""

import pickle
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from steadyrt.backends.pace import Pace
from steadyrt.backends.protocol import Task, Timed
from steadyrt.backends.registry import backend_class, choose_backend
from steadyrt.demos.catalogue import write_demo
from steadyrt.errors import SteadyrtError
from steadyrt.experiments.given_inputs import Source
from steadyrt.experiments.samples import make_samples
from steadyrt.formats.files import path_text, sha256
from steadyrt.formats.onnx_model import read_onnx
from steadyrt.formats.shapes import format_shape
from steadyrt.formats.tensor_spec import is_floating
from steadyrt.records.build import Build, Model
from steadyrt.records.run import ColdStart

_SAMPLES_FILE = "samples.pickle"


class Built(NamedTuple):
    task: Task
    backend: str
    model: Model
    build: Build
    files: list[Path]
    """Every file that the model consists of."""


class Measured(NamedTuple):
    timed: Timed
    cold_start: ColdStart
    non_finite_outputs: list[str]


def build_job(
    task: Task, demo: str | None, sources: list[Source], note: Callable[[Any], None]
) -> Built:
    if demo:
        task = task._replace(model=task.model._replace(path=write_demo(demo, task.folder)))
    path, kind = task.model.path, task.model.kind
    onnx = read_onnx(path) if kind == "onnx" else None
    name, backend, findings = choose_backend(task)
    note(name)
    specs = backend.inputs(onnx.inputs if onnx else None)
    samples, inputs = make_samples(specs, sources, task.options)
    try:
        build = backend.build(samples)
    except SteadyrtError as error:
        if guessed := [f"{i.name}:{format_shape(i.shapes[0])}" for i in inputs if i.filled_axes]:
            hint = f"Open dimensions were set to 1 ({','.join(guessed)}); try --shapes."
            raise type(error)(f"{error} {hint}") from error
        raise
    build.inputs, build.findings = inputs, findings + build.findings
    (task.folder / _SAMPLES_FILE).write_bytes(pickle.dumps(samples))

    external = onnx.external_data if onnx else []
    hashes = {file.relative_to(path.parent).as_posix(): sha256(file) for file in external}
    model = Model(demo or path_text(path), kind, sha256(path), path.stat().st_size, hashes)
    return Built(task, name, model, build, [path, *external])


def run_job(built: Built, pace: Pace, note: Callable[[Any], None]) -> Measured:
    samples = pickle.loads((built.task.folder / _SAMPLES_FILE).read_bytes())
    backend = backend_class(built.backend)(built.backend, built.task)
    start = perf_counter()
    runner = backend.load(samples, built.build.loop)
    loaded = perf_counter()
    runner.query()
    cold_start = ColdStart((loaded - start) * 1e3, (perf_counter() - loaded) * 1e3)
    non_finite = [
        name
        for name, values in runner.outputs().items()
        if is_floating(values.dtype) and not np.isfinite(values).all()
    ]
    note(cold_start)
    return Measured(runner.measure(pace), cold_start, non_finite)
