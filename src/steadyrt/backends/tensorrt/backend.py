"""The TensorRT backend."""

from functools import cached_property
from time import perf_counter

from msgspec import structs

from steadyrt.backends.cuda import driver
from steadyrt.backends.cuda.loop import clocks
from steadyrt.backends.cuda.runner import GpuRunner
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.pinning import BackendInfo, LoadedModel, Pinned
from steadyrt.backends.probing import Survey
from steadyrt.backends.protocol import ENGINE_FILE, LayerTimes, Task, Unusable, read_samples
from steadyrt.backends.tensorrt import notices
from steadyrt.backends.tensorrt.builder import build_engine
from steadyrt.backends.tensorrt.context import Context
from steadyrt.backends.tensorrt.engine import Engine
from steadyrt.backends.tensorrt.library import Library
from steadyrt.backends.tensorrt.pins import TacticPins
from steadyrt.backends.tensorrt.probe import EngineProbe, survey_engine
from steadyrt.backends.tensorrt.profiles import Range, given_ranges, with_range
from steadyrt.backends.tensorrt.profiling import profile_layers
from steadyrt.backends.tensorrt.regions import region_kernels
from steadyrt.backends.tensorrt.tensor_types import numpy_name, parse_formats
from steadyrt.backends.tensorrt.twin import Twin, twin_task
from steadyrt.formats.builds.layer_info import layers_in
from steadyrt.formats.builds.vocabulary import count_precisions
from steadyrt.formats.files import sha256
from steadyrt.formats.onnx_graph import OnnxGraph
from steadyrt.formats.onnx_model import read_onnx
from steadyrt.formats.tensor_spec import TensorSpec
from steadyrt.records.build import Build, Device, Loop
from steadyrt.records.columns import Tensors
from steadyrt.records.lock import Pins
from steadyrt.records.options import LOOP_OPTIONS

_BUILD_OPTIONS = {
    *("optimization_level", "min_shapes", "opt_shapes", "max_shapes", "fp16", "bf16", "int8"),
    *("best", "no_tf32", "strongly_typed", "sparsity", "workspace_mib", "timing_iterations"),
    *("timing_cache", "no_timing_cache", "error_on_timing_cache_miss", "no_compilation_cache"),
    *("max_aux_streams", "max_tactics", "tactic_sources", "hardware_compatibility"),
    *("profiling_verbosity", "input_formats", "output_formats", "gpu_fallback"),
    *("distributive_independence", "calibration_cache", "no_selector"),
}
_RUN_OPTIONS = {
    *("device", "dla_core", "version_compatible", "plugins", "dynamic_plugins"),
    *("optimization_profile", *LOOP_OPTIONS),
}


class TensorRt:
    OPTIONS = frozenset(_BUILD_OPTIONS | _RUN_OPTIONS)
    MODEL_KINDS = frozenset({"onnx", "engine"})

    def __init__(self, name: str, task: Task) -> None:
        rtx_only = name == "tensorrt-rtx" or bool(task.model.rtx_version)
        self._library = Library(rtx_only, keeps_log=not task.for_application)
        dialect = self._library.dialect
        self._ignored = dialect.ignored_by_trtexec(task.options) if task.trtexec_defaults else set()
        options = structs.replace(task.options, **dict.fromkeys(self._ignored, False))
        self._task = task = task._replace(options=options)
        dialect.check(options)
        self._device = self._open_device()
        self._library.load_plugins(task.options)
        self._from_onnx = task.model.kind == "onnx"
        self._engine_path = task.folder / ENGINE_FILE if self._from_onnx else task.model.path
        self._ranges: dict[str, Range] = {}
        pins = task.pinning and self._library.dialect.times_tactics
        self._pins = TacticPins(self._library, task) if pins else None

    def _open_device(self) -> Device | None:
        task, dialect = self._task, self._library.dialect
        index = task.options.device or 0
        try:
            driver.api()
        except Unusable as error:
            if task.build_only and task.model.kind == "onnx" and dialect.builds_without_gpu:
                return None
            raise Unusable(f"{error}{notices.other_version(task.model, dialect)}") from error
        driver.use_device(index)
        return driver.describe_device(index)

    @cached_property
    def _engine(self) -> Engine:
        return Engine(self._library, self._task, self._engine_path)

    def inputs(self, declared: list[TensorSpec] | None) -> list[TensorSpec]:
        if declared is None:
            return [self._engine.spec(name) for name in self._engine.inputs]
        self._ranges = given_ranges(self._task.options, declared)
        specs = [
            with_range(spec, self._ranges[spec.name]) if spec.name in self._ranges else spec
            for spec in declared
        ]
        formats = parse_formats(self._library.trt, self._task.options.input_formats, len(specs))
        for index, (dtype, _) in enumerate(formats):
            if dtype is not None:
                specs[index] = specs[index]._replace(dtype=numpy_name(dtype))
        return specs

    def _unbuilt(self) -> Build:
        task, dialect = self._task, self._library.dialect
        return Build(
            backend="tensorrt-rtx" if dialect.rtx else "tensorrt",
            library=dialect.library,
            library_version=dialect.version_text,
            device=self._device,
            loop=dialect.loop(task.options, task.trtexec_defaults),
        )

    def build(self, samples: list[Tensors]) -> Build:
        task, dialect, build = self._task, self._library.dialect, self._unbuilt()
        build.clocks = clocks(build.loop)
        build.findings += notices.untested_version(dialect)
        if self._from_onnx:
            unused = dialect.without_effect(task.options)
            build.findings += notices.no_effect(unused, f"{dialect} does not time tactics")
            build.findings += notices.no_effect(self._ignored, "the network is strongly typed")
            if task.options.no_selector and not (self._pins and dialect.has_selector):
                why = "only a lock on TensorRT 10.7 or earlier uses a selector"
                build.findings += notices.no_effect({"no_selector"}, why)
            start = perf_counter()
            build.findings += build_engine(
                self._library, task, self._device, self._ranges, samples, pins=self._pins
            )
            build.build_s, build.tf32 = perf_counter() - start, not task.options.no_tf32
            build.tunes_at_build = dialect.times_tactics
        else:
            unused = task.options.given() & _BUILD_OPTIONS
            build.findings += notices.no_effect(unused, "the engine is already built")
        build.engine_bytes = self._engine_path.stat().st_size
        build.engine_sha256 = sha256(self._engine_path)
        if self._device:
            self._inspect(build, samples)
        build.log = [entry for entry in self._library.log if task.verbose or entry[0] in "EW"]
        return build

    def _inspect(self, build: Build, samples: list[Tensors]) -> None:
        engine, context = self._engine, None
        if not self._task.build_only:
            start = perf_counter()
            context = Context(engine, samples)
            runner = GpuRunner([context], structs.replace(build.loop, streams=1))
            for sample in reversed(range(len(samples))):
                runner.query(sample)
            if self._library.dialect.compiles_on_load:
                build.compile_s = perf_counter() - start
            engine.save_kernels()
            if self._task.profiling:
                # There each shape has a context of its own, which a graph can hold.
                runner = self.load(samples[:1], build.loop)
            runner.try_capture(build)
        build.layer_info = engine.layer_info(context and context.handle)
        build.memory_bytes = int(getattr(engine.handle, self._library.dialect.memory_attribute))
        layers = layers_in(build.layer_info).layers
        if context:
            build.region_kernels = region_kernels(self._library, context, layers)
        build.precisions = count_precisions(layers)
        build.findings += notices.precision_not_built(self._task.options, build.precisions)
        build.findings += notices.packed_inputs(
            [name for name in engine.inputs if not engine.is_linear(name)]
        )

    def load(self, samples: list[Tensors], loop: Loop) -> GpuRunner:
        return GpuRunner([Context(self._engine, samples) for _ in range(loop.streams)], loop)

    def profile(self, sample: Tensors, pace: LoopConfig) -> LayerTimes:
        return profile_layers(self._engine, sample, pace)

    def survey(self, sample: Tensors) -> Survey:
        return survey_engine(self._engine, self._task)

    def probe(self, expose: list[str] | None = None) -> EngineProbe:
        if expose is None:
            return EngineProbe(self._engine, self._task, [])
        model, task = self._task.model.path, twin_task(self._task, expose)
        if not (task.folder / ENGINE_FILE).exists():
            self.inputs(read_onnx(model).inputs)
            samples = read_samples(self._task)
            layers = layers_in(self._engine.layer_info(None)).layers
            twin = Twin(self._library, task, layers, expose)
            build_engine(self._library, task, self._device, self._ranges, samples, twin=twin)
        engine = Engine(self._library, task, task.folder / ENGINE_FILE)
        return EngineProbe(engine, task, expose, None if expose else OnnxGraph(model).flow())

    def outlook(self) -> BackendInfo:
        refusal = "A lock is made of the timing cache, so --no-timing-cache cannot be locked."
        return BackendInfo(
            self._unbuilt(), {}, {}, refusal if self._task.options.no_timing_cache else None
        )

    def pinned(self) -> Pinned:
        return self._pins.pinned if self._pins else Pinned(Pins(), [])

    def hand_over(self, samples: list[Tensors]) -> LoadedModel:
        return LoadedModel("engine", self._engine.handle, [])
