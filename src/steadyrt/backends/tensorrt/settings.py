"""Options as calls on TensorRT's builder configuration."""

from typing import Any

from steadyrt.backends.tensorrt.library import Library
from steadyrt.errors import InputError
from steadyrt.records.build import Device
from steadyrt.records.options import Options

# The API's own default is 1, which makes builds differ more than trtexec's do.
TRTEXEC_TIMING_ITERATIONS = 8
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
_COMPATIBILITY = {
    "none": "NONE",
    "ampere+": "AMPERE_PLUS",
    "sameComputeCapability": "SAME_COMPUTE_CAPABILITY",
}


def configure(library: Library, config: Any, options: Options, device: Device | None) -> None:
    trt, dialect = library.trt, library.dialect
    given = options.given() - dialect.without_effect(options)
    if options.best:
        ampere = device is not None and float(device.compute_capability or 0) >= 8
        given |= {"fp16", "int8"} | ({"bf16"} if ampere and dialect.has("bf16") else set())

    if dialect.times_tactics:
        config.avg_timing_iterations = TRTEXEC_TIMING_ITERATIONS
    for name in given & _FLAGS.keys():
        config.set_flag(getattr(trt.BuilderFlag, _FLAGS[name]))
    for name in given & _PROPERTIES.keys():
        setattr(config, _PROPERTIES[name], getattr(options, name))

    # Only a detailed engine can say which precisions were built.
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
        _use_dla(library, config, options)
    if options.tactic_sources:
        _set_tactic_sources(library, config, options.tactic_sources)
    if dialect.builds_without_gpu and device:
        # The default targets are the RTX cards, which this GPU may not be one of.
        config.num_compute_capabilities = 1
        config.set_compute_capability(trt.ComputeCapability.CURRENT, 0)


def _use_dla(library: Library, config: Any, options: Options) -> None:
    """Set what trtexec sets. Without these flags, layers fail to build or run on the GPU."""
    trt = library.trt
    config.default_device_type = trt.DeviceType.DLA
    if not options.gpu_fallback:
        # Reformatting inputs and outputs would need the GPU.
        config.set_flag(trt.BuilderFlag.DIRECT_IO)
    if not (library.dialect.always_strongly_typed or options.strongly_typed):
        config.set_flag(trt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS)
        # A DLA has no FP32.
        if not (options.int8 or options.best):
            config.set_flag(trt.BuilderFlag.FP16)


def _set_tactic_sources(library: Library, config: Any, changes: str) -> None:
    known, mask = library.dialect.tactic_sources(), config.get_tactic_sources()
    for change in changes.upper().replace("CUBLASLT", "CUBLAS_LT").split(","):
        if change[:1] not in ("+", "-") or change[1:] not in known:
            raise InputError(
                f"Cannot read the tactic source {change!r}. {library.dialect} takes + or - and "
                f"one of: {', '.join(sorted(known))}."
            )
        bit = 1 << int(getattr(library.trt.TacticSource, change[1:]))
        mask = mask | bit if change[0] == "+" else mask & ~bit
    config.set_tactic_sources(mask)
