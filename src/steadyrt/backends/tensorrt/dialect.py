"""Everything that differs between TensorRT versions.

The version decides, never `hasattr`: TensorRT-RTX has calls that exist and do nothing.
"""

from steadyrt.backends.cuda.loop import fill_loop
from steadyrt.errors import InputError
from steadyrt.formats.numbers import major_minor
from steadyrt.records.build import Loop
from steadyrt.records.options import Options, flags

NEWEST_MAJOR = 11
NO_CACHE_TO_LOCK = "A lock needs the timing cache, so --no-timing-cache cannot be locked."
_SINCE = {
    "optimization_level": (8, 6),
    "max_aux_streams": (8, 6),
    "version_compatible": (8, 6),
    "hardware_compatibility": (8, 6),
    "dynamic_plugins": (8, 6),
    "bf16": (9, 0),
    "strongly_typed": (9, 0),
    "error_on_timing_cache_miss": (9, 0),
    "no_compilation_cache": (9, 0),
    "max_tactics": (10, 4),
    "distributive_independence": (10, 12),
}
_PRECISION_FLAGS = {"fp16", "bf16", "int8", "best"}
_TIMING = {"timing_iterations", "timing_cache", "no_timing_cache", "error_on_timing_cache_miss"}


class Dialect:
    def __init__(self, rtx: bool, version_text: str) -> None:
        self.rtx, self.version_text = rtx, version_text
        self.library = "TensorRT-RTX" if rtx else "TensorRT"
        # TensorRT-RTX numbers its own releases, and began as TensorRT 10.12.
        self.api_version = version = (10, 12) if rtx else major_minor(version_text)
        self.times_tactics = not rtx
        self.compiles_on_load = self.builds_without_gpu = rtx
        self.always_strongly_typed = rtx or version >= (11, 0)
        self.has_formats_by_profile = version >= (8, 6)
        # Before this, an algorithm describes a layout by a name, and not by its vectorised axis.
        self.has_vector_fields = version >= (8, 6)
        self.has_profile_values = version >= (10, 0)
        # Several contexts of one engine can use the same optimisation profile.
        self.shares_profiles = version >= (10, 0)
        self.has_editable_cache = version >= (10, 8)
        # The editable cache deprecated the algorithm selector.
        self.has_selector = not self.has_editable_cache
        self.can_tune = not rtx and version < (11, 0)
        self.has_unfused_debug_tensors = version >= (10, 12)
        has_v2 = version >= (10, 1)
        self.memory_attribute = "device_memory_size_v2" if has_v2 else "device_memory_size"

    def __str__(self) -> str:
        return f"{self.library} {self.version_text}"

    def has(self, option: str) -> bool:
        return self.api_version >= _SINCE[option]

    def is_strongly_typed(self, options: Options) -> bool:
        return self.always_strongly_typed or options.strongly_typed

    def network_flags(self, options: Options) -> tuple[str, ...]:
        explicit_batch = () if self.api_version >= (10, 0) else ("EXPLICIT_BATCH",)
        by_request = options.strongly_typed and not self.always_strongly_typed
        return explicit_batch + (("STRONGLY_TYPED",) if by_request else ())

    def tactic_sources(self) -> set[str]:
        libraries = set() if self.always_strongly_typed else {"CUBLAS", "CUBLAS_LT", "CUDNN"}
        return libraries | {"EDGE_MASK_CONVOLUTIONS", "JIT_CONVOLUTIONS"}

    def loop(self, options: Options, trtexec_defaults: bool) -> Loop:
        """Return the loop settings, with the defaults of an application or of this trtexec."""
        if not trtexec_defaults:
            return fill_loop(options)
        tuned = self.rtx or self.api_version >= (11, 0)
        usual = Loop("pipelined", cuda_graph=tuned, spin_wait=tuned, transfers=not tuned)
        return fill_loop(options, usual)

    def without_effect(self, options: Options) -> set[str]:
        return set() if self.times_tactics else options.given() & _TIMING

    def ignored_by_trtexec(self, options: Options) -> set[str]:
        """Return the precision flags that trtexec drops from a strongly typed build."""
        drops = options.strongly_typed and not self.always_strongly_typed
        return options.given() & _PRECISION_FLAGS if drops else set()

    def check(self, options: Options) -> None:
        """Refuse what this version cannot do."""
        given = options.given()
        if precisions := given & _PRECISION_FLAGS:
            if self.always_strongly_typed:
                raise InputError(
                    f"{self} takes its precision from the model, so {flags(precisions)} would "
                    "change nothing. Convert the model instead (ModelOpt's AutoCast gives FP16 "
                    "or BF16, Q/DQ nodes give INT8), and drop the flag."
                )
            if options.strongly_typed:
                raise InputError(
                    f"A strongly typed network takes its precision from the model. "
                    f"Drop {flags(precisions)} or --strongly-typed."
                )
        if options.calibration_cache and self.is_strongly_typed(options):
            raise InputError(
                f"A strongly typed network in {self} takes its INT8 scales from Q/DQ nodes. "
                "Quantise the model, and drop --calibration-cache."
            )
        if options.calibration_cache and not (options.int8 or options.best):
            raise InputError("--calibration-cache has no effect without --int8. Add that flag.")
        for name, since in _SINCE.items():
            if name in given and not self.has(name):
                needed = ".".join(map(str, since))
                raise InputError(f"{flags([name])} needs TensorRT {needed}; this is {self}.")
        if options.hardware_compatibility == "sameComputeCapability" and self.api_version < (10, 9):
            raise InputError(f"sameComputeCapability needs TensorRT 10.9; this is {self}.")
        if self.rtx and options.dla_core is not None:
            raise InputError(f"{self} has no DLA support. Drop --dla-core.")
