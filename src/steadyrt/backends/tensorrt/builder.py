"""Building a serialised engine from an ONNX file."""

import re
from pathlib import Path
from typing import Any

from steadyrt.backends.protocol import ENGINE_FILE, TIMING_CACHE_FILE, BuildTask
from steadyrt.backends.shape_ranges import ShapeRange, range_of
from steadyrt.backends.tensorrt import int8
from steadyrt.backends.tensorrt.findings import fp16_not_allowed
from steadyrt.backends.tensorrt.library import Library, inputs_of, outputs_of, results_of
from steadyrt.backends.tensorrt.tactics import DebugBuild, TacticPins
from steadyrt.errors import InputError, RunError
from steadyrt.formats.builds.cache_messages import cache_rejections
from steadyrt.formats.files import read_bytes
from steadyrt.records.build import Device
from steadyrt.records.columns import Tensors
from steadyrt.records.finding import Finding
from steadyrt.records.options import RANGE_OPTIONS

# The API's own default is 1, which makes builds differ more than trtexec's do.
_TRTEXEC_TIMING_ITERATIONS = 8
_FLAGS = {
    "fp16": "FP16",
    "bf16": "BF16",
    "int8": "INT8",
    "sparsity": "SPARSE_WEIGHTS",
    "distributive_independence": "DISTRIBUTIVE_INDEPENDENCE",
    "no_timing_cache": "DISABLE_TIMING_CACHE",
    "error_on_timing_cache_miss": "ERROR_ON_TIMING_CACHE_MISS",
    "no_compilation_cache": "DISABLE_COMPILATION_CACHE",
    "version_compatible": "VERSION_COMPATIBLE",
    "gpu_fallback": "GPU_FALLBACK",
}
_PROPERTIES = {
    "optimization_level": "builder_optimization_level",
    "timing_iterations": "avg_timing_iterations",
    "max_aux_streams": "max_aux_streams",
    "max_tactics": "max_num_tactics",
    "dla_core": "DLA_core",
}
BUILDER_OPTIONS = {
    *(*_FLAGS, *_PROPERTIES, *RANGE_OPTIONS, "best", "no_tf32"),
    *("strongly_typed", "workspace_mib", "timing_cache", "calibration_cache", "no_selector"),
    *("tactic_sources", "hardware_compatibility", "profiling_verbosity"),
    *("input_formats", "output_formats"),
}
_COMPATIBILITY = {
    "none": "NONE",
    "ampere+": "AMPERE_PLUS",
    "sameComputeCapability": "SAME_COMPUTE_CAPABILITY",
}
_NO_IMPORTER = re.compile(r"No importer registered for op: (\w+)")


class EngineBuilder:
    def __init__(
        self,
        library: Library,
        task: BuildTask,
        device: Device | None,
        pins: TacticPins | None = None,
    ) -> None:
        self._library, self._trt, self._dialect = library, library.trt, library.dialect
        self._task, self._options, self._device = task, task.options, device
        self._is_typed = library.dialect.is_strongly_typed(task.options)
        self._pins, self._findings = pins, list[Finding]()

    def build(
        self, ranges: dict[str, ShapeRange], samples: list[Tensors], debug: DebugBuild | None = None
    ) -> list[Finding]:
        """Write the engine, and the timing cache if there is one, to the task's folder."""
        self.prepare(ranges, samples, debug)
        engine = self.run()
        if engine is None and self._pins and self._pins.allow_misses(self._config):
            engine = self.run()
        if engine is None:
            name = self._task.model.path.name
            raise RunError(f"{self._dialect} cannot build {name}. {self._library.errors()}")
        self.save(engine)
        return self._findings

    def prepare(
        self, ranges: dict[str, ShapeRange], samples: list[Tensors], debug: DebugBuild | None = None
    ) -> None:
        library, task, options, pins = self._library, self._task, self._options, self._pins
        builder = self._trt.Builder(library.logger)
        if options.dla_core is not None and options.dla_core >= builder.num_DLA_cores:
            raise InputError(f"This device has {builder.num_DLA_cores} DLA cores, numbered from 0.")
        names, flags = self._dialect.network_flags(options), self._trt.NetworkDefinitionCreationFlag
        network = builder.create_network(sum(1 << int(getattr(flags, name)) for name in names))
        parser = self._parse(network)

        config = builder.create_builder_config()
        self._configure(config)
        if options.version_compatible and (plugins := parser.get_used_vc_plugin_libraries()):
            config.plugins_to_serialize = plugins
        self._set_formats(inputs_of(network), options.input_formats)
        self._set_formats(outputs_of(network), options.output_formats)
        if debug:
            debug.configure(network, config)
        _add_profile(builder, config, network, ranges, samples)
        self._findings += int8.set_scales(library, network, config, task)
        self._check_fp16_model(network)
        if pins:
            pins.prepare(network, config)
        cache = self._attach_cache(config)
        if pins and cache is not None:
            pins.force_entries(cache)
        # The parser owns the weights, so it has to outlive the build.
        self._parser, self._cache = parser, cache
        self._config, self._network, self._builder = config, network, builder

    def run(self) -> Any:
        """Return the serialised engine, or None. Other threads can run meanwhile."""
        return self._builder.build_serialized_network(self._network, self._config)

    def save(self, engine: Any) -> None:
        (self._task.folder / ENGINE_FILE).write_bytes(engine)
        if self._cache is not None:
            (self._task.folder / TIMING_CACHE_FILE).write_bytes(self._cache.serialize())
        if self._pins:
            self._pins.collect(self._cache)

    def _parse(self, network: Any) -> Any:
        library, options, path = self._library, self._options, self._task.model.path
        parser = self._trt.OnnxParser(network, library.logger)
        # The plugin that 8.6 uses otherwise is compatible with no other version or GPU.
        if options.version_compatible or options.hardware_compatibility not in (None, "none"):
            parser.set_flag(self._trt.OnnxParserFlag.NATIVE_INSTANCENORM)
        if parser.parse_from_file(str(path)):
            return parser
        cause = str(parser.get_error(0)) if parser.num_errors else library.errors()
        # The parser tries an unknown operator as a plugin, and its error mentions only plugins.
        unknown = [found[1] for _, text in library.log if (found := _NO_IMPORTER.search(text))]
        if unknown and "Plugin not found" in cause:
            cause = (
                "it has no LayerNormalization before 8.6. Export the model at opset 16 or lower."
                if unknown[-1] == "LayerNormalization"
                else f"it does not know the operator {unknown[-1]}. Export the model without it, "
                "or pass a library that implements it with --plugins."
            )
        raise RunError(f"{self._dialect} cannot import {path.name}: {cause}")

    def _configure(self, config: Any) -> None:
        trt, dialect, options, device = self._trt, self._dialect, self._options, self._device
        given = options.given() - dialect.without_effect(options)
        if options.best:
            ampere = device is not None and float(device.compute_capability or 0) >= 8
            given |= {"fp16", "int8"} | ({"bf16"} if ampere and dialect.has("bf16") else set())

        if dialect.times_tactics:
            config.avg_timing_iterations = _TRTEXEC_TIMING_ITERATIONS
        for name in given & _FLAGS.keys():
            config.set_flag(getattr(trt.BuilderFlag, _FLAGS[name]))
        for name in given & _PROPERTIES.keys():
            setattr(config, _PROPERTIES[name], getattr(options, name))

        # Only a detailed engine reports which precisions were built.
        verbosity = (options.profiling_verbosity or "detailed").upper()
        config.profiling_verbosity = getattr(trt.ProfilingVerbosity, verbosity)
        if options.no_tf32:
            config.clear_flag(trt.BuilderFlag.TF32)
        if options.workspace_mib is not None:
            size = int(options.workspace_mib * 2**20)
            config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, size)
        if options.hardware_compatibility:
            level = _COMPATIBILITY[options.hardware_compatibility]
            config.hardware_compatibility_level = getattr(trt.HardwareCompatibilityLevel, level)
        if options.dla_core is not None:
            self._use_dla(config)
        if options.tactic_sources:
            self._set_tactic_sources(config, options.tactic_sources)
        if dialect.builds_without_gpu and device:
            # The default targets are the RTX cards, and this GPU may be another.
            config.num_compute_capabilities = 1
            config.set_compute_capability(trt.ComputeCapability.CURRENT, 0)

    def _use_dla(self, config: Any) -> None:
        """Set what trtexec sets. Without these flags, layers fail to build or run on the GPU."""
        config.default_device_type = self._trt.DeviceType.DLA
        if not self._options.gpu_fallback:
            # Reformatting inputs and outputs would need the GPU.
            config.set_flag(self._trt.BuilderFlag.DIRECT_IO)
        if not self._is_typed:
            config.set_flag(self._trt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS)
            # A DLA has no FP32.
            if not (self._options.int8 or self._options.best):
                config.set_flag(self._trt.BuilderFlag.FP16)

    def _set_tactic_sources(self, config: Any, changes: str) -> None:
        known, mask = self._dialect.tactic_sources(), config.get_tactic_sources()
        for change in changes.upper().replace("CUBLASLT", "CUBLAS_LT").split(","):
            if change[:1] not in ("+", "-") or change[1:] not in known:
                raise InputError(
                    f"Cannot read the tactic source {change!r}. {self._dialect} takes + or - and "
                    f"one of: {', '.join(sorted(known))}."
                )
            bit = 1 << int(getattr(self._trt.TacticSource, change[1:]))
            mask = mask | bit if change[0] == "+" else mask & ~bit
        config.set_tactic_sources(mask)

    def _set_formats(self, tensors: list[Any], text: str | None) -> None:
        formats = self._library.parse_formats(text, len(tensors))
        for tensor, (dtype, layouts) in zip(tensors, formats, strict=False):
            if dtype is not None and dtype != tensor.dtype:
                if self._is_typed:
                    raise InputError(
                        f"A strongly typed network cannot change the type of {tensor.name!r} to "
                        f"{dtype.name}. Change it in the model."
                    )
                tensor.dtype = dtype
            tensor.allowed_formats = layouts

    def _check_fp16_model(self, network: Any) -> None:
        """Warn if an FP16 model would be computed in FP32."""
        if self._is_typed:
            return
        tensors = (*inputs_of(network), *results_of(network))
        allows_fp16 = self._options.fp16 or self._options.best
        if not allows_fp16 and any(t.dtype == self._trt.DataType.HALF for t in tensors):
            self._findings.append(fp16_not_allowed(self._dialect))

    def _attach_cache(self, config: Any) -> Any:
        """Attach the timing cache and return it, or return None if the build has none.

        A rejected cache is an error if the user named it. As in trtexec, `steadyrt trtexec`
        continues without it. So does the rebuild of a lock, which is verified in any case.
        """
        library, task = self._library, self._task
        if not self._dialect.times_tactics or task.options.no_timing_cache:
            return None
        path, locked = task.options.timing_cache, task.pins and task.pins.timing_cache
        earlier = len(library.log)
        cache = config.create_timing_cache(locked or (read_bytes(Path(path)) if path else b""))
        attached = cache is not None and config.set_timing_cache(cache, False)
        if attached and not cache_rejections([message for _, message in library.log[earlier:]]):
            return cache

        remedy = "Lock this device again." if locked else "Move it away to start a new one."
        message = (
            f"{self._dialect} rejected the timing cache {'in the lock' if locked else path}: it is "
            f"damaged, or from another version or GPU. {library.errors()}"
        )
        if not (locked or task.trtexec_defaults):
            raise InputError(f"{message} {remedy}")
        self._findings.append(Finding("timing-cache-rejected", "warning", message, remedy))
        return None


def _add_profile(
    builder: Any, config: Any, network: Any, ranges: dict[str, ShapeRange], samples: list[Tensors]
) -> None:
    """Add the profile. An input without a given range gets the range of its samples."""
    profile = builder.create_optimization_profile()
    # An output whose shape depends on the data needs a profile too, even an empty one.
    needed = any(_is_dynamic(tensor) for tensor in results_of(network))
    for tensor in inputs_of(network):
        values = [sample[tensor.name] for sample in samples]
        if tensor.is_shape_tensor:
            span = range_of([tuple(value.reshape(-1).tolist()) for value in values])
            profile.set_shape_input(tensor.name, *ranges.get(tensor.name, span))
        elif -1 in tuple(tensor.shape):
            span = ranges.get(tensor.name) or range_of([value.shape for value in values])
            profile.set_shape(tensor.name, *span)
        else:
            continue
        needed = True
    if needed and config.add_optimization_profile(profile) < 0:
        raise InputError("TensorRT rejected the shapes. Check them against the model's inputs.")


def _is_dynamic(tensor: Any) -> bool:
    # The bindings cannot iterate over a shape of unknown rank, whose length is -1.
    return tensor.shape.__len__() < 0 or -1 in tuple(tensor.shape)
