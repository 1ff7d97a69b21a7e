"""What a worker does: one build, or one run."""

from functools import lru_cache
from pathlib import Path
from time import perf_counter
from typing import NamedTuple, cast

from steadyrt.analysis.verification import Locked
from steadyrt.backends.cuda.presence import has_gpu
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.protocol import (
    Backend,
    GpuLoopRunner,
    Runner,
    Task,
    read_samples,
    save_samples,
)
from steadyrt.backends.registry import backend_class, choose_backend, gpu_not_used
from steadyrt.demos.catalogue import write_demo
from steadyrt.errors import SteadyrtError
from steadyrt.formats.files import clean, path_text, sha256
from steadyrt.formats.input_sources import Source
from steadyrt.formats.onnx_model import read_onnx
from steadyrt.formats.shapes import format_shape
from steadyrt.formats.tensor_spec import TensorSpec, non_finite_in
from steadyrt.records.build import Build, Input, Loop, Model
from steadyrt.records.columns import Tensors
from steadyrt.records.run import ColdStart, Fingerprint
from steadyrt.runner.fingerprint import take_fingerprint
from steadyrt.runner.guesses import refuse_empty, refuse_guesses
from steadyrt.runner.sample_order import SampleOrder
from steadyrt.runner.samples import make_samples, samples_at, with_trtexec_values
from steadyrt.runner.snapshot import BuildSnapshot, gather
from steadyrt.runner.worker import Link
from steadyrt.stats.differences import digests
from steadyrt.telemetry.memory import peak_bytes


class BuildResult(NamedTuple):
    task: Task
    backend: str
    model: Model
    build: Build
    files: list[Path]
    """Every file that the model consists of."""
    peak_memory_bytes: float | None
    """The most that the building process held, which a run is unlikely to exceed."""
    shapes: list[dict[str, str]]
    """Of each sample."""
    specs: list[TensorSpec]
    snapshot: BuildSnapshot | None


class Order(NamedTuple):
    pace: LoopConfig
    loop: Loop | None = None
    """In place of the build's own."""
    lead_in: LoopConfig | None = None
    """Queries that run first and are not recorded."""
    size_quantile: float | None = None
    """Runs only the sample that is this far from the smallest to the largest."""


class Loaded(NamedTuple):
    cold_start: ColdStart
    non_finite_outputs: list[str]


class Inputs(NamedTuple):
    sources: list[Source]
    shape_sets: list[str]
    count_made: int
    locked: Locked | None


def with_demo(task: Task, demo: str | None) -> Task:
    path = write_demo(demo, task.folder) if demo else task.model.path
    return task._replace(model=task.model._replace(path=path))


def describe_model(task: Task, demo: str | None, external: list[Path]) -> Model:
    path, kind = task.model.path, task.model.kind
    if task.model.factory:
        return Model(clean(task.model.factory), kind)
    hashes = {file.relative_to(path.parent).as_posix(): sha256(file) for file in external}
    return Model(demo or path_text(path), kind, sha256(path), path.stat().st_size, hashes)


def build_job(task: Task, demo: str | None, wanted: Inputs, link: Link) -> BuildResult:
    task = with_demo(task, demo)
    onnx = read_onnx(task.model.path) if task.model.kind == "onnx" else None
    name, backend, findings = choose_backend(task)
    link.note(name)
    specs = backend.inputs(onnx.inputs if onnx else None)
    samples, inputs = _samples(task, specs, wanted)
    try:
        build = backend.build(samples)
    except SteadyrtError as error:
        if guessed := [f"{i.name}:{format_shape(i.shapes[0])}" for i in inputs if i.filled_axes]:
            hint = f"The open batch size was set to 1 ({','.join(guessed)}); try --shapes."
            raise type(error)(f"{error} {hint}") from error
        raise
    if name == "torch" and not (build.device or task.options.provider) and has_gpu():
        remedy = "Install a PyTorch that can use it. If you mean the CPU, pass --provider cpu."
        findings.append(gpu_not_used(remedy))
    build.inputs, build.findings = inputs, findings + build.findings
    save_samples(task, samples)
    snapshot = gather(backend, build, samples, not task.pins) if task.pinning else None
    if snapshot:
        # Its runs load with the same choices.
        task = task._replace(pins=snapshot.pinned.pins)

    external = onnx.external_data if onnx else []
    model, files = describe_model(task, demo, external), [task.model.path, *external]
    shapes = [{name: format_shape(array.shape) for name, array in s.items()} for s in samples]
    return BuildResult(task, name, model, build, files, peak_bytes(), shapes, specs, snapshot)


def _samples(
    task: Task, specs: list[TensorSpec], wanted: Inputs
) -> tuple[list[Tensors], list[Input]]:
    sources, options, locked = wanted.sources, task.options, wanted.locked
    if task.trtexec_defaults:
        sources, options = with_trtexec_values(specs, sources, options)
    if task.profiling and (wanted.shape_sets or not locked):
        samples, inputs = samples_at(wanted.shape_sets, specs, sources, options)
    else:
        samples, inputs = make_samples(specs, sources, options, wanted.count_made)
    if locked:
        locked.check_samples(samples)
        # What the lock itself was made with is no guess.
        first = digests(samples[0])
        guessed = [given.name for given in inputs if given.guessed_values]
        if any(
            all(q.inputs[name] == first[name] for name in guessed) for q in locked.entry.queries
        ):
            return samples, inputs
    elif all(source.is_literal for source in sources):
        refuse_empty(specs, inputs)
    trtexec_shapes = task.options.shapes or "" if task.trtexec_defaults else None
    refuse_guesses(specs, inputs, "--at" if wanted.shape_sets else "--shapes", trtexec_shapes)
    return samples, inputs


def open_built(result: BuildResult) -> tuple[Backend, list[Tensors]]:
    return backend_class(result.backend)(result.backend, result.task), read_samples(result.task)


def run_job(result: BuildResult, link: Link) -> Fingerprint:
    """Says when it is `Loaded`, then measures for each `Order` that it is sent, until None."""
    backend, samples = open_built(result)
    mix = SampleOrder(samples)
    start = perf_counter()
    runner = backend.load([samples[number] for number in mix.order], result.build.loop)
    loaded = perf_counter()
    runner.query()
    cold_start = ColdStart((loaded - start) * 1e3, (perf_counter() - loaded) * 1e3)
    non_finite = non_finite_in(runner.outputs())
    order: Order | None = link.ask(Loaded(cold_start, non_finite))

    @lru_cache(1)
    def runner_of(sample: int) -> Runner:
        alone = backend.load([samples[sample]], result.build.loop)
        alone.query()
        return alone

    while order:
        driven = runner
        if order.size_quantile is not None and len(samples) > 1:
            driven = runner_of(int(mix.by_size[int(order.size_quantile * len(samples))]))
        if order.loop:
            driven = cast(GpuLoopRunner, driven).in_loop(order.loop)
        if order.lead_in:
            driven.measure(order.lead_in)
        timed = driven.measure(order.pace)
        if cycle := order.pace.cycle:
            timed = timed._replace(queries=mix.labelled(timed.queries, cycle))
        order = link.ask(timed)
    return take_fingerprint(runner)
