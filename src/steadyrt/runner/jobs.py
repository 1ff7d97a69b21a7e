"""What a worker does: one build, or one run."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

from msgspec import structs

from steadyrt.analysis.verification import LockedEntry
from steadyrt.backends.cuda import driver
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.program.launching import Launching
from steadyrt.backends.protocol import (
    PROBE_FILE,
    BaseBackend,
    BuildTask,
    Runner,
    TimedQueries,
    read_samples,
    save_samples,
)
from steadyrt.backends.registry import backend_class, choose_backend
from steadyrt.demos.catalogue import PREFIX, check_demo, write_demo
from steadyrt.errors import InputError, SteadyrtError
from steadyrt.formats import command_line
from steadyrt.formats.files import path_text, sha256, valid_unicode
from steadyrt.formats.input_sources import Source
from steadyrt.formats.model_file import ModelFile, open_model
from steadyrt.formats.onnx_model import read_onnx
from steadyrt.formats.shapes import format_shape
from steadyrt.formats.tensor_spec import TensorSpec, non_finite_in
from steadyrt.interface.option_groups import ReadingOptions
from steadyrt.records.build import Build, Input, Loop, Model
from steadyrt.records.columns import Tensors
from steadyrt.records.lock import Pins
from steadyrt.records.options import Options
from steadyrt.records.run import ColdStart, Fingerprint
from steadyrt.runner.batching import batch_size
from steadyrt.runner.generated_samples import SampleGenerator
from steadyrt.runner.sample_order import SampleOrder
from steadyrt.runner.samples import (
    make_samples,
    refuse_empty,
    refuse_guesses,
    samples_at,
    with_trtexec_values,
)
from steadyrt.runner.snapshot import BuildSnapshot, take_fingerprint, take_snapshot
from steadyrt.runner.worker import Link
from steadyrt.stats.differences import digests
from steadyrt.telemetry.host import peak_bytes

_BUILD_LIMIT_S = 4 * 3600.0


class Request(NamedTuple):
    """What to build, and how to run it."""

    model: str
    options: Options
    sources: list[Source]
    timeout_s: float | None = None
    telemetry: bool = True
    trtexec_defaults: bool = False
    build_only: bool = False
    verbose: bool = False
    profile_at: tuple[str, ...] | None = None
    """The sets of shapes to profile at, which may be empty. None if nothing is profiled."""
    frequent_telemetry: bool = False
    """Read the clocks more often, and the CPU's too. This disturbs the timing a little."""
    samples: int = 1
    """How many samples to generate, if no values are given."""
    pinning: bool = False
    """Record the builder's choices."""
    locked: LockedEntry | None = None
    """Repeat the choices of this lock, and verify the result."""
    pins: Pins | None = None
    """Make these choices where they apply, and leave the others to the builder."""
    reading: ReadingOptions | None = None
    """How to read a program's times. None if the command times nothing."""
    counts_first_start: bool = False
    """A program's first start is a run, and not a check, unless the program builds in it."""
    kernel_cache: Path | None = None
    is_reference: bool = False
    tuning: bool = False
    updating: bool = False
    graph_timing: bool = False
    """These five are as in `BuildTask`."""

    @property
    def is_program(self) -> bool:
        return self.model.startswith(command_line.PREFIX)

    @property
    def build_limit_s(self) -> float:
        return self.timeout_s or _BUILD_LIMIT_S

    def refuse_overlap(self, who: str) -> None:
        if self.options.pipelined or (self.options.streams or 1) > 1:
            raise InputError(f"{who} runs one query at a time. Drop --pipelined and --streams.")

    def on_samples(self, samples: list[Tensors]) -> "Request":
        """Return the request for a build without a lock, on exactly these input values."""
        options = structs.replace(self.options, shapes=None, batch=None)
        sources = [Source(name, [sample[name] for sample in samples]) for name in samples[0]]
        return self._replace(options=options, sources=sources, locked=None, pins=None)


class BuildResult(NamedTuple):
    task: BuildTask
    backend: str
    model: Model
    build: Build
    files: list[Path]
    """Every file that the model consists of."""
    peak_memory_bytes: float | None
    """The peak of the building process. A run is unlikely to need more."""
    shapes: list[dict[str, str]]
    """The input shapes of each sample."""
    specs: list[TensorSpec]
    snapshot: BuildSnapshot | None
    starts_program: bool = False
    """Each run is one start of another program, and not of a worker."""
    device_memory_share: float = 0.0
    """How much of the device's memory was in use after the build, by any process. 1 if unknown."""


class MeasureRequest(NamedTuple):
    """One measurement that a loaded process is asked to make."""

    config: LoopConfig
    loop: Loop | None = None
    """Replaces the build's own loop."""
    lead_in: LoopConfig | None = None
    """Queries that run first and are not recorded."""
    size_quantile: float | None = None
    """Run only the sample at this quantile of the samples' sizes."""


class Loaded(NamedTuple):
    cold_start: ColdStart
    non_finite_outputs: list[str]


def find_model(name: str) -> ModelFile:
    if name.startswith(command_line.PREFIX):
        words = command_line.parse_command(name.removeprefix(command_line.PREFIX), "The command")
        return ModelFile(Path(words[0]), "program", command=tuple(words))
    if not name.startswith(PREFIX):
        return open_model(Path(name))
    check_demo(name)
    return ModelFile(Path(name), "onnx")


def read_model(
    request: Request, folder: Path
) -> tuple[BuildTask, Model, list[Path], list[TensorSpec] | None]:
    """Return the backend's task, the model's identity and files, and an ONNX model's inputs."""
    file, demo = find_model(request.model), request.model.startswith(PREFIX)
    path = write_demo(request.model, folder) if demo else file.path
    task = BuildTask(
        file._replace(path=path),
        request.options,
        folder,
        request.trtexec_defaults,
        request.build_only,
        request.verbose,
        request.profile_at is not None,
        request.pinning or request.locked is not None,
        request.locked.entry.pins if request.locked else request.pins,
        limit_s=request.build_limit_s,
        kernel_cache=request.kernel_cache,
        is_reference=request.is_reference,
        tuning=request.tuning,
        updating=request.updating,
        graph_timing=request.graph_timing,
    )
    if file.kind == "program":
        reading = (given.hints([]), given.max_mib) if (given := request.reading) else None
        return (
            task._replace(reading=reading),
            Model(valid_unicode(request.model), file.kind),
            [],
            None,
        )
    if file.factory:
        return task, Model(valid_unicode(file.factory), file.kind), [path], None
    onnx = read_onnx(path) if file.kind == "onnx" else None
    external = onnx.external_data if onnx else []
    hashes = {one.relative_to(path.parent).as_posix(): sha256(one) for one in external}
    name = request.model if demo else path_text(path)
    model = Model(name, file.kind, sha256(path), path.stat().st_size, hashes)
    return task, model, [path, *external], onnx.inputs if onnx else None


def build_job(request: Request, folder: Path, link: Link) -> BuildResult:
    return make_build(request, folder, link.note)


def make_build(request: Request, folder: Path, note: Callable[[str], None]) -> BuildResult:
    task, model, files, declared = read_model(request, folder)
    name, backend, findings = choose_backend(task)
    # A program takes one sample in each start.
    if starts_program := isinstance(backend, Launching):
        request = request._replace(samples=1)
    note("loading the engine" if model.kind == "engine" else f"building with {name}")
    specs = backend.inputs(declared)
    has_own_inputs = bool((locked := request.locked) and locked.entry.own_inputs)
    generator = SampleGenerator(specs, request.sources, request.options, has_own_inputs)
    if starts_program and declared is None:
        samples, inputs = _program_samples(request)
    elif locked and locked.needs_no_inputs and not generator.has_users_values:
        samples, inputs = generator.like(locked.entry.queries)
        locked.check_samples(samples)
    else:
        samples, inputs = checked_samples(request, specs)
    first = samples
    if locked and locked.entry.in_range and not locked.has_shapes_of(samples):
        # The lock's kernels were listed at its own shapes.
        first = generator.like(locked.entry.queries)[0]
    try:
        build = backend.build(first)
    except SteadyrtError as error:
        if guessed := [f"{i.name}:{format_shape(i.shapes[0])}" for i in inputs if i.filled_axes]:
            hint = f"The dynamic batch size was set to 1 ({','.join(guessed)}); try --shapes."
            raise type(error)(f"{error} {hint}") from error
        raise
    build.inputs, build.findings = inputs or build.inputs, findings + build.findings
    build.batch = batch_size(specs, samples)
    save_samples(task, samples)
    snapshot = None
    if task.pinning and not starts_program:
        more = generator.beside(first[0])
        if locked:
            more = more.known_to(locked.entry)
        save_samples(task, [] if more.probe is None else [more.probe], PROBE_FILE)
        snapshot = take_snapshot(backend, build, samples, not locked, more)
        # The runs load the model with the same choices.
        task = task._replace(pins=snapshot.pinned.pins)
    shapes = [{name: format_shape(array.shape) for name, array in s.items()} for s in samples]
    if not inputs:
        shapes = [{given.name: format_shape(given.shapes[0]) for given in build.inputs}]
    on_device = 0.0 if starts_program or not build.device else driver.used_memory_share()
    return BuildResult(
        task,
        name,
        model,
        build,
        files,
        peak_bytes(),
        shapes,
        specs,
        snapshot,
        starts_program,
        on_device,
    )


def _program_samples(request: Request) -> tuple[list[Tensors], list[Input]]:
    """Return one empty sample, for a program that makes its own inputs."""
    if request.sources or request.profile_at or request.options.given() & {"seed", "batch"}:
        raise InputError(
            "trtexec does not list the types of an engine's inputs, so it has to make up their "
            "values. For --inputs, --seed, --batch or --at, give the ONNX model."
        )
    return [{}], []


def checked_samples(request: Request, specs: list[TensorSpec]) -> tuple[list[Tensors], list[Input]]:
    sources, options, locked = request.sources, request.options, request.locked
    if request.trtexec_defaults:
        sources, options = with_trtexec_values(specs, sources, options)
    if request.profile_at is not None and (request.profile_at or not locked):
        samples, inputs = samples_at(request.profile_at, specs, sources, options)
    else:
        samples, inputs = make_samples(specs, sources, options, request.samples)
    if locked:
        locked.check_samples(samples)
        # Values that the lock itself was made with are not a guess.
        first, queries = digests(samples[0]), locked.entry.queries
        guessed = [one.name for one in inputs if one.guessed_values]
        if any(all(query.inputs[name] == first[name] for name in guessed) for query in queries):
            return samples, inputs
    elif all(source.is_literal for source in sources):
        refuse_empty(specs, inputs)
    trtexec_shapes = request.options.shapes or "" if request.trtexec_defaults else None
    refuse_guesses(specs, inputs, "--at" if request.profile_at else "--shapes", trtexec_shapes)
    return samples, inputs


def open_built(result: BuildResult) -> tuple[BaseBackend, list[Tensors]]:
    return backend_class(result.backend)(result.backend, result.task), read_samples(result.task)


def timing_job(result: BuildResult, link: Link) -> Fingerprint:
    """Load the build and send `Loaded`. Then make each measurement that is asked, until None."""
    backend, samples = open_built(result)
    sample_order = SampleOrder(samples)
    start = perf_counter()
    runner = backend.load([samples[number] for number in sample_order.order], result.build.loop)
    loaded = perf_counter()
    runner.query()
    cold_start = ColdStart((loaded - start) * 1e3, (perf_counter() - loaded) * 1e3)
    asked: MeasureRequest | None = link.ask(Loaded(cold_start, non_finite_in(runner.outputs())))

    @lru_cache(1)
    def runner_of(sample: int) -> Runner:
        single = backend.load([samples[sample]], result.build.loop)
        single.query()
        return single

    while asked:
        current = runner
        if asked.size_quantile is not None and len(samples) > 1:
            current = runner_of(int(sample_order.by_size[int(asked.size_quantile * len(samples))]))
        asked = link.ask(measure_as_asked(current, asked, sample_order))
    return take_fingerprint(runner)


def measure_as_asked(runner: Runner, asked: MeasureRequest, order: SampleOrder) -> TimedQueries:
    if asked.loop:
        runner = runner.in_loop(asked.loop)
    if asked.lead_in:
        runner.measure(asked.lead_in)
    timed = runner.measure(asked.config)
    if cycle := asked.config.cycle:
        timed = timed._replace(queries=order.labelled(timed.queries, cycle))
    return timed
