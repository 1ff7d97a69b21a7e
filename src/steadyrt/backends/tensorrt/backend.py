"""The TensorRT backend."""

import gc
import shutil
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from time import perf_counter
from typing import Any

from msgspec import structs

from steadyrt.backends.cuda import driver
from steadyrt.backends.cuda.loop import GpuRunner, clocks
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.pinning import BackendInfo, Exported, Exporting, LoadedModel, Pinned, Pinning
from steadyrt.backends.probing import Probing, Survey
from steadyrt.backends.protocol import (
    ENGINE_FILE,
    TIMING_CACHE_FILE,
    BackendUnavailable,
    BuildTask,
    LayerTimes,
    LayerTiming,
    read_samples,
)
from steadyrt.backends.shape_ranges import ShapeRange, given_ranges, with_ranges
from steadyrt.backends.tensorrt.builder import BUILDER_OPTIONS, EngineBuilder
from steadyrt.backends.tensorrt.dialect import NO_CACHE_TO_LOCK
from steadyrt.backends.tensorrt.engine import Engine, EngineWorkload
from steadyrt.backends.tensorrt.findings import option_findings, precision_findings, without_effect
from steadyrt.backends.tensorrt.library import Library, numpy_name
from steadyrt.backends.tensorrt.probe import EngineProbe, survey_engine
from steadyrt.backends.tensorrt.profiling import profile_layers, region_kernels
from steadyrt.backends.tensorrt.sites import list_sites
from steadyrt.backends.tensorrt.tactics import DebugBuild, TacticPins
from steadyrt.backends.tensorrt.trial_engines import TrialEngines
from steadyrt.backends.trials import TrialBuild, TrialBuilding, TrialPlan
from steadyrt.formats.builds.layer_info import layers_in
from steadyrt.formats.builds.vocabulary import count_precisions
from steadyrt.formats.files import sha256
from steadyrt.formats.onnx_graph import OnnxGraph
from steadyrt.formats.onnx_model import read_onnx
from steadyrt.formats.tensor_spec import TensorSpec
from steadyrt.records.build import Build, Device, Loop
from steadyrt.records.columns import Tensors
from steadyrt.records.finding import Finding
from steadyrt.records.lock import Pins
from steadyrt.records.options import LOOP_OPTIONS
from steadyrt.records.tuning import Site

_OLDEST = (8, 5)
_RUN_OPTIONS = {
    *("device", "dla_core", "version_compatible", "plugins", "dynamic_plugins"),
    *("optimization_profile", *LOOP_OPTIONS),
}
_BUILD_OPTIONS = BUILDER_OPTIONS - _RUN_OPTIONS


class TensorRt(LayerTiming, Probing, Pinning, TrialBuilding, Exporting):
    OPTIONS = frozenset(_BUILD_OPTIONS | _RUN_OPTIONS)
    MODEL_KINDS = frozenset({"onnx", "engine"})

    def __init__(self, name: str, task: BuildTask) -> None:
        rtx_only = name == "tensorrt-rtx" or bool(task.model.rtx_version)
        self._library = Library(rtx_only, keeps_log=not task.for_application)
        self._dialect = dialect = self._library.dialect
        self._ignored = dialect.ignored_by_trtexec(task.options) if task.trtexec_defaults else set()
        options = structs.replace(task.options, **dict.fromkeys(self._ignored, False))
        super().__init__(name, task._replace(options=options))
        if dialect.api_version < _OLDEST:
            raise BackendUnavailable(
                f"{dialect} is too old: steadyrt drives the Python bindings of TensorRT 8.5 and "
                "later. For 8.0 to 8.4, use --backend trtexec."
            )
        dialect.check(options)
        self._from_onnx = task.model.kind == "onnx"
        self._device = self._open_device()
        self._library.load_plugins(options)
        self._engine_path = task.folder / ENGINE_FILE if self._from_onnx else task.model.path
        has_pins = task.pinning and dialect.times_tactics
        self._pins = TacticPins(self._library, self.task) if has_pins else None

    def _open_device(self) -> Device | None:
        model, index = self.task.model, self.task.options.device or 0
        try:
            driver.api()
        except BackendUnavailable as error:
            if self.task.build_only and self._from_onnx and self._dialect.builds_without_gpu:
                return None
            if model.rtx_version in (None, self._dialect.version_text):
                raise
            raise BackendUnavailable(
                f"{error} Also, {model.path.name} was built by another version, TensorRT-RTX "
                f"{model.rtx_version}; this is {self._dialect.version_text}."
            ) from error
        driver.use_device(index)
        return driver.describe_device(index)

    @cached_property
    def _engine(self) -> Engine:
        return Engine(self._library, self.task, self._engine_path)

    @cached_property
    def _ranges(self) -> dict[str, ShapeRange]:
        """A process that has called `inputs` has them already, and need not read the model."""
        return given_ranges(self.task.options, read_onnx(self.task.model.path).inputs)

    def inputs(self, declared: list[TensorSpec] | None) -> list[TensorSpec]:
        if declared is None:
            return [self._engine.spec(name) for name in self._engine.inputs]
        self._ranges = ranges = given_ranges(self.task.options, declared)
        specs = with_ranges(declared, ranges)
        formats = self._library.parse_formats(self.task.options.input_formats, len(specs))
        for index, (dtype, _) in enumerate(formats):
            if dtype is not None:
                specs[index] = specs[index]._replace(dtype=numpy_name(dtype))
        return specs

    def _describe(self) -> Build:
        return Build(
            backend="tensorrt-rtx" if self._dialect.rtx else "tensorrt",
            library=self._dialect.library,
            library_version=self._dialect.version_text,
            device=self._device,
            loop=self._dialect.loop(self.task.options, self.task.trtexec_defaults),
        )

    def build(self, samples: list[Tensors]) -> Build:
        task, build = self.task, self._describe()
        build.clocks = clocks(build.loop)
        build.findings += self._option_findings()
        if self._from_onnx:
            start = perf_counter()
            build.findings += EngineBuilder(self._library, task, self._device, self._pins).build(
                self._ranges, samples
            )
            build.build_s, build.tf32 = perf_counter() - start, not task.options.no_tf32
            build.tunes_at_build = self._dialect.times_tactics
        build.engine_bytes = self._engine_path.stat().st_size
        build.engine_sha256 = sha256(self._engine_path)
        if self._device:
            self._inspect(build, samples)
        build.log = [entry for entry in self._library.log if task.verbose or entry[0] in "EW"]
        return build

    def _inspect(self, build: Build, samples: list[Tensors]) -> None:
        """Run each sample once, and add the engine's layers and memory to `build`."""
        engine, context = self._engine, None
        if not self.task.build_only:
            start = perf_counter()
            context = EngineWorkload(engine, samples)
            runner = GpuRunner([context], structs.replace(build.loop, streams=1))
            for sample in reversed(range(len(samples))):
                runner.query(sample)
            if self._dialect.compiles_on_load:
                build.compile_s = perf_counter() - start
            engine.save_kernels()
            if self.task.profiling:
                # `profile` gives each shape its own context, which a graph can capture.
                runner = self.load(samples[:1], build.loop)
            runner.try_capture(build)
        build.layer_info = engine.layer_info(context and context.handle)
        build.memory_bytes = int(getattr(engine.handle, self._dialect.memory_attribute))
        layers = layers_in(build.layer_info).layers
        if context:
            build.region_kernels = region_kernels(self._library.trt, context, layers)
        build.precisions = count_precisions(layers)
        build.findings += precision_findings(self.task.options, build.precisions)
        build.findings += self._layout_findings()

    def _option_findings(self) -> Iterator[Finding]:
        dialect, options = self._dialect, self.task.options
        yield from option_findings(dialect, self.task, _BUILD_OPTIONS)
        if not self._from_onnx:
            return
        yield from without_effect(
            dialect.without_effect(options), f"{dialect} does not time tactics"
        )
        yield from without_effect(self._ignored, "the network is strongly typed")
        if options.no_selector and not (self._pins and dialect.has_selector):
            reason = "only a lock on TensorRT 10.7 or earlier uses a selector"
            yield from without_effect({"no_selector"}, reason)

    def _layout_findings(self) -> Iterator[Finding]:
        """Warn if an input's layout is not linear."""
        if packed := [name for name in self._engine.inputs if not self._engine.is_linear(name)]:
            message = (
                f"The engine takes {', '.join(packed)} in a vectorised layout, and the values "
                "were copied in without being rearranged."
            )
            remedy = "If the model's time depends on its input, build it with linear inputs."
            yield Finding("input-layout", "warning", message, remedy)

    def load(self, samples: list[Tensors], loop: Loop) -> GpuRunner:
        return GpuRunner([EngineWorkload(self._engine, samples) for _ in range(loop.streams)], loop)

    def profile(self, sample: Tensors, config: LoopConfig) -> LayerTimes:
        return profile_layers(self._engine, sample, config)

    def survey(self, sample: Tensors) -> Survey:
        return survey_engine(self._engine)

    def probe(self, expose: list[str] | None = None) -> EngineProbe:
        if expose is None:
            return EngineProbe(self._engine, [])
        model, debug = self.task.model.path, DebugBuild(self._library, self.task, expose)
        if not (path := debug.task.folder / ENGINE_FILE).exists():
            layers = layers_in(self._engine.layer_info(None)).layers
            debug.layers = {layer.name: layer for layer in layers}
            samples = read_samples(self.task)
            EngineBuilder(self._library, debug.task, self._device).build(
                self._ranges, samples, debug
            )
        engine = Engine(self._library, debug.task, path)
        return EngineProbe(engine, expose, None if expose else OnnxGraph(model).flow())

    def info(self) -> BackendInfo:
        refusal = NO_CACHE_TO_LOCK if self.task.options.no_timing_cache else None
        cause = f"{self._dialect} has no algorithm selector, which forces a layer's tactic"
        not_tuned = None if self._dialect.can_tune else cause
        return BackendInfo(self._describe(), {}, {}, refusal, not_tuned)

    def pinned(self) -> Pinned:
        return self._pins.pinned if self._pins else Pinned(Pins(), [])

    def load_for_application(self, samples: list[Tensors]) -> LoadedModel:
        return LoadedModel("engine", self._engine.handle, [])

    def export(self, folder: Path, model_files: list[Path], probe: Tensors) -> Exported:
        shutil.copyfile(self._engine_path, folder / "model.engine")
        if (cache := self.task.folder / TIMING_CACHE_FILE).exists():
            shutil.copyfile(cache, folder / TIMING_CACHE_FILE)
        options, settings = self.task.options, dict[str, Any]()
        if options.version_compatible:
            settings["engine_host_code_allowed"] = True
        if options.dla_core is not None:
            settings["DLA_core"] = options.dla_core
        inputs = {
            name: probe[name].astype(self._engine.dtype(name)) for name in self._engine.inputs
        }
        return Exported(self._library.trt.__name__, settings, inputs)

    def sites(self, build: Build, samples: list[Tensors]) -> list[Site]:
        return list_sites(self.task.pins or Pins(), build.layer_info or "")

    def _trial_engines(self, samples: list[Tensors]) -> TrialEngines:
        return TrialEngines(self._library, self.task, self._device, self._ranges, samples)

    def prepare_trials(self, trials: list[Pins], samples: list[Tensors]) -> list[TrialPlan]:
        plans = self._trial_engines(samples).build_together(trials)
        gc.collect()  # The builders occupy GPU memory.
        return plans

    def build_trial(self, plan: TrialPlan, build: Build, samples: list[Tensors]) -> TrialBuild:
        return self._trial_engines(samples).load(plan, build.loop)
