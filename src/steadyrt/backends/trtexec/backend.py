"""The backend that builds and runs through the user's own trtexec, 8.0 to 11."""

from collections.abc import Iterator
from pathlib import Path
from time import perf_counter

import msgspec
from msgspec import structs

from steadyrt.backends.cuda.loop import clocks, fill_loop, graph_failed
from steadyrt.backends.hazards import scan_onnx
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.pinning import BackendInfo, Pinned
from steadyrt.backends.probing import Survey
from steadyrt.backends.program.launching import Launching, Start, modified_s
from steadyrt.backends.program.process import Monitor
from steadyrt.backends.protocol import (
    ENGINE_FILE,
    BuildTask,
    LayerTimes,
    LayerTiming,
    Runner,
    TimedQueries,
    Unsupported,
    read_samples,
)
from steadyrt.backends.shape_ranges import ShapeRange, given_ranges, with_ranges
from steadyrt.backends.tensorrt import findings
from steadyrt.backends.tensorrt.dialect import NO_CACHE_TO_LOCK, Dialect
from steadyrt.backends.tensorrt.precision import engine_precision
from steadyrt.backends.trtexec import bindings
from steadyrt.backends.trtexec.bindings import Bindings
from steadyrt.backends.trtexec.caches import Caches
from steadyrt.backends.trtexec.executable import Executable
from steadyrt.backends.trtexec.flags import BUILD_OPTIONS, Flags
from steadyrt.errors import InputError, RunError
from steadyrt.formats.builds.layer_info import layers_in, recorded_layers
from steadyrt.formats.builds.vocabulary import count_precisions
from steadyrt.formats.files import sha256
from steadyrt.formats.onnx_graph import OnnxGraph
from steadyrt.formats.shapes import parse_shapes
from steadyrt.formats.tensor_spec import TensorSpec
from steadyrt.formats.text_file import read_text
from steadyrt.formats.trtexec.outputs import read_dumped, read_exported
from steadyrt.formats.trtexec.profile import read_profiles
from steadyrt.formats.trtexec.times import read_times
from steadyrt.records.build import Build, Input, Loop
from steadyrt.records.columns import Tensors
from steadyrt.records.file_run import FileRun, Setup
from steadyrt.records.finding import Finding
from steadyrt.records.options import LOOP_OPTIONS

_RUN_OPTIONS = {
    *("trtexec", "device", "dla_core", "plugins", "dynamic_plugins", "optimization_profile"),
    *LOOP_OPTIONS,
}
_ONE_QUERY = LoopConfig(0, 1, 1)
_BINDINGS, _LAYERS = "bindings.json", "layers.json"
_TIMES, _OUTPUTS, _PROFILE = "times.json", "outputs.json", "profile.json"


class Trtexec(Launching, LayerTiming):
    OPTIONS = frozenset(BUILD_OPTIONS | _RUN_OPTIONS)
    MODEL_KINDS = frozenset({"onnx", "engine"})

    def __init__(self, name: str, task: BuildTask) -> None:
        super().__init__(name, task)
        if task.trtexec_defaults:
            raise Unsupported("steadyrt trtexec cannot run through trtexec. Use steadyrt bench.")
        self._folder, self._from_onnx = task.folder, task.model.kind == "onnx"
        self._trtexec = Executable(task.options.trtexec, task.folder, task.options.device)
        self._dialect = Dialect(False, self._trtexec.version)
        options = task.options
        if task.pinning and self._dialect.has("no_compilation_cache"):
            # Otherwise the lock's cache would contain megabytes of compiled code.
            options = structs.replace(options, no_compilation_cache=True)
        self._flags = Flags(self._dialect, options)
        self._flags.check()
        self._engine = task.folder / ENGINE_FILE if self._from_onnx else task.model.path.absolute()
        self._specs: list[TensorSpec] = []
        self._ranges: dict[str, ShapeRange] = {}

    def inputs(self, declared: list[TensorSpec] | None) -> list[TensorSpec]:
        """An engine has none to feed: trtexec does not list their types, and makes up values."""
        options, declared = self.task.options, declared or []
        self._ranges = ranges = given_ranges(options, declared) if self._from_onnx else {}
        dtypes = self._types({spec.name: spec.dtype for spec in declared}, options.input_formats)
        if "int8" in dtypes.values() and not (options.input_formats or self._flags.keeps_int8):
            raise InputError(
                "Before 9.0, trtexec turns an INT8 input into FP32. To keep its type, pass --int8, "
                "and --input-formats with the type of each input, as in int8:chw."
            )
        specs = with_ranges(declared, ranges)
        self._specs = [spec._replace(dtype=dtypes[spec.name]) for spec in specs]
        return self._specs

    def _types(self, dtypes: dict[str, str], formats: str | None) -> dict[str, str]:
        has_int64 = self._dialect.api_version >= (9, 0)
        return bindings.binding_types(dtypes, formats, has_int64) if dtypes else {}

    def info(self) -> BackendInfo:
        build = Build(
            backend=self.name,
            library="TensorRT",
            library_version=self._trtexec.version,
            mode="trtexec",
            device=self._trtexec.device(),
            loop=fill_loop(self.task.options),
        )
        refusal = NO_CACHE_TO_LOCK if self.task.options.no_timing_cache else None
        return BackendInfo(build, {}, {}, refusal)

    def build(self, samples: list[Tensors]) -> Build:
        """Build the engine, list its layers and run one query, in one start."""
        task, flags, build = self.task, self._flags, self.info().build
        if len(samples) > 1 and not task.profiling:
            raise InputError(f"trtexec runs one sample, and --inputs has {len(samples):,}.")
        build.findings += findings.option_findings(self._dialect, task, BUILD_OPTIONS)
        known, caches = self._input_bindings(samples[0]), Caches(task)
        words = [f"--loadEngine={self._engine}"]
        if self._from_onnx:
            words = self._builder_words(build, samples) + caches.prepare()
            # Only the verbose log shows what was timed, and in 8.0 the layers.
            words += ["--verbose"] if caches.is_given or not flags.has_layer_info else []
        words += [f"--exportLayerInfo={_LAYERS}"] if flags.has_layer_info else []
        if task.build_only:
            words += [flags.skip_inference, *flags.runtime()]
        else:
            words += self._query_words(known, samples[0], build.loop, _ONE_QUERY)
        start = perf_counter()
        self._trtexec.run(words, Monitor(task.limit_s))
        took_s, text, log = perf_counter() - start, self._trtexec.log_text(), self._trtexec.log()

        if flags.has_layer_info:
            build.layer_info = (self._folder / _LAYERS).read_text("utf-8", "replace")
        elif log.builds:
            build.layers = log.builds[0].layers
        layers = recorded_layers(build, "")
        build.precisions = count_precisions(layers.layers) if layers else None
        build.findings += findings.precision_findings(task.options, build.precisions)
        build.engine_bytes, build.engine_sha256 = self._engine.stat().st_size, sha256(self._engine)
        dtypes = {}
        if self._from_onnx:
            graph = OnnxGraph(task.model.path)
            build.build_s, build.tf32 = log.runs[0].build_s or took_s, not task.options.no_tf32
            build.tunes_at_build = True
            build.findings += [*caches.check(text), *self._model_findings(graph, caches)]
            dtypes = self._types(graph.output_dtypes(), task.options.output_formats)
        known.outputs = dict.fromkeys(bindings.outputs_in(text), "float32") | dtypes
        self._describe_queries(build, known, log.runs[0].setup)
        (self._folder / _BINDINGS).write_bytes(msgspec.json.encode(known))
        return build

    def _input_bindings(self, sample: Tensors) -> Bindings:
        if self._from_onnx:
            return bindings.input_bindings(self._specs, sample)
        shapes = parse_shapes(self.task.options.shapes).items()
        return Bindings(fixed_shapes={name: bindings.sizes(shape) for name, shape in shapes})

    def _builder_words(self, build: Build, samples: list[Tensors]) -> list[str]:
        flags, workspace_mib = self._flags, self.task.options.workspace_mib
        if workspace_mib is None and flags.has_small_workspace:
            workspace_mib = self._trtexec.device_memory_mib()  # The default of later versions.
        build.trtexec_flags = flags.builder(workspace_mib)
        ranges = bindings.input_ranges(self._specs, self._ranges, samples).items()
        for index, end in enumerate(ShapeRange._fields):
            shapes = {name: bindings.sizes(one[index]) for name, one in ranges}
            build.trtexec_flags += flags.by_name(f"{end}Shapes", shapes)
        model = self.task.model.path.absolute()
        return [f"--onnx={model}", f"--saveEngine={ENGINE_FILE}", *build.trtexec_flags]

    def _model_findings(self, graph: OnnxGraph, caches: Caches) -> Iterator[Finding]:
        options, dtypes = self.task.options, graph.dtypes()
        if self._dialect.is_strongly_typed(options):
            return
        if "float16" in dtypes and not (options.fp16 or options.best):
            yield findings.fp16_not_allowed(self._dialect)
        if (options.int8 or options.best) and not (caches.is_calibrated or "quantised" in dtypes):
            yield findings.INT8_UNCALIBRATED

    def _describe_queries(self, build: Build, known: Bindings, setup: Setup) -> None:
        """Add what the first query showed. Refuse shapes that trtexec guessed or ignored."""
        if self.task.build_only:
            return
        if guessed := ", ".join(setup.defaulted_inputs):
            flags = "--min-shapes, --opt-shapes and --max-shapes" if self._from_onnx else "--shapes"
            raise InputError(f"trtexec guessed the sizes for {guessed}. Give them with {flags}.")
        if not self._from_onnx:
            for name, shape in known.fixed_shapes.items():
                if setup.inputs.get(name) != shape:
                    listed = ", ".join(f"{n}:{s}" for n, s in setup.inputs.items())
                    raise InputError(f"The engine has no input {name}:{shape}. It ran {listed}.")
            inputs = parse_shapes(",".join(f"'{n}':{s}" for n, s in setup.inputs.items())).items()
            source = "random, by trtexec"
            build.inputs = [Input(name, "", [list(shape)], 1, source) for name, shape in inputs]
        if build.loop.cuda_graph and not setup.cuda_graph:
            graph_failed(build, "trtexec continued without it.")
        build.clocks = {k: v for k, v in clocks(build.loop).items() if k != "round_trip_ms"}
        if not self._flags.has_raw_outputs:
            build.rounded_outputs = [n for n, dtype in known.outputs.items() if dtype == "float32"]

    def _query_words(
        self, known: Bindings, sample: Tensors, loop: Loop, config: LoopConfig
    ) -> list[str]:
        flags, files = self._flags, known.write_inputs(sample, self._folder)
        inputs = flags.by_name("shapes", known.shapes(sample)) + flags.by_name("loadInputs", files)
        return [*inputs, *flags.runtime(), *flags.loop(loop, config)]

    def _run_engine(
        self, sample: Tensors, loop: Loop, config: LoopConfig, monitor: Monitor, exports: list[str]
    ) -> Bindings:
        known = msgspec.json.decode((self._folder / _BINDINGS).read_bytes(), type=Bindings)
        for pattern in (_TIMES, _OUTPUTS, _PROFILE, "*.raw"):
            for earlier in self._folder.glob(pattern):
                earlier.unlink()
        words = self._query_words(known, sample, loop, config)
        self._trtexec.run([f"--loadEngine={self._engine}", *words, *exports], monitor)
        return known

    def start(
        self, sample: Tensors, loop: Loop, config: LoopConfig, monitor: Monitor, with_outputs: bool
    ) -> Start:
        is_raw, exports = self._flags.has_raw_outputs, [f"--exportTimes={_TIMES}"]
        if with_outputs:
            exports.append("--dumpRawBindingsToFile" if is_raw else f"--exportOutput={_OUTPUTS}")
        dtypes, outputs = self._run_engine(sample, loop, config, monitor, exports).outputs, {}
        if with_outputs and is_raw:
            outputs = read_dumped(self._folder, list(dtypes))
        elif with_outputs:
            outputs = read_exported(self._exported(_OUTPUTS), dtypes)
        path = self._exported(_TIMES)
        return Start(
            outputs, _without_idle_copies(read_times(read_text(path)).runs[0]), modified_s(path)
        )

    def _exported(self, name: str) -> Path:
        if not (path := self._folder / name).exists():
            raise RunError(f"trtexec passed, but did not write {name}. Is the disk full?")
        return path

    def launch(
        self, build: Build, config: LoopConfig | None, monitor: Monitor, *, with_outputs: bool
    ) -> Start:
        sample = read_samples(self.task)[0]
        return self.start(sample, build.loop, config or _ONE_QUERY, monitor, with_outputs)

    def load(self, samples: list[Tensors], loop: Loop) -> Runner:
        return _StartRunner(self, samples[0], loop)

    def profile(self, sample: Tensors, config: LoopConfig) -> LayerTimes:
        loop = structs.replace(fill_loop(self.task.options), cuda_graph=False)
        # The first of its two runs warms the GPU up.
        exports = [f"--exportProfile={_PROFILE}", "--separateProfileRun"]
        self._run_engine(sample, loop, config, Monitor(), exports)
        (profile,) = read_profiles(read_text(self._exported(_PROFILE))).profiles
        means: dict[str, float] = {}
        for layer in profile.layers:
            means[layer.name] = means.get(layer.name, 0) + layer.average_ms
        layers = self._folder / _LAYERS
        listed = layers_in(layers.read_text("utf-8", "replace") if layers.exists() else "").layers
        return LayerTimes([means], {one.name: one.nodes for one in listed}, profile.iterations or 1)

    def describe_outputs(self, build: Build) -> Survey:
        graph = OnnxGraph(self.task.model.path) if self._from_onnx else None
        precision = engine_precision(self._dialect, self.task.options, build.precisions, graph)
        return Survey(
            precision, scan_onnx(graph, "tensorrt") if graph else None, [], "streams", None
        )

    def pinned(self) -> Pinned:
        return Caches(self.task).pinned()


class _StartRunner(Runner):
    """Starts trtexec for each measurement."""

    def __init__(self, backend: Trtexec, sample: Tensors, loop: Loop) -> None:
        self._backend, self._sample, self._loop = backend, sample, loop

    def query(self, sample: int = 0) -> None:
        """Do nothing: no process stays loaded."""

    def measure(self, config: LoopConfig) -> TimedQueries:
        _, times, ended_s, _ = self._backend.start(
            self._sample, self._loop, config, Monitor(), False
        )
        assert times
        assert times.samples
        return TimedQueries(times.samples, ended_s - float(times.samples.end_ms[-1]) / 1e3)

    def outputs(self) -> Tensors:
        return self._backend.start(self._sample, self._loop, _ONE_QUERY, Monitor(), True).outputs


def _without_idle_copies(run: FileRun) -> FileRun:
    """Drop the times of copies that were not made, which trtexec gives as 0."""
    if run.samples and not run.setup.transfers:
        run.samples = structs.replace(run.samples, h2d_ms=None, d2h_ms=None)
    return run
