"""Everything that differs between TensorRT versions.

Decisions go by version, never by `hasattr`: TensorRT-RTX has calls that exist and do nothing.
"""

from typing import NamedTuple

from steadyrt.backends.cuda.loop import fill_loop
from steadyrt.backends.protocol import Unusable
from steadyrt.errors import InputError
from steadyrt.formats.numbers import major_minor
from steadyrt.records.build import Loop
from steadyrt.records.options import Options, flags

OLDEST = (8, 5)
NEWEST_MAJOR = 11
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
_TACTIC_TIMING = {
    *("timing_iterations", "timing_cache", "no_timing_cache", "error_on_timing_cache_miss"),
}


class Dialect(NamedTuple):
    rtx: bool
    version_text: str

    @property
    def version(self) -> tuple[int, ...]:
        return major_minor(self.version_text)

    @property
    def library(self) -> str:
        return "TensorRT-RTX" if self.rtx else "TensorRT"

    def __str__(self) -> str:
        return f"{self.library} {self.version_text}"

    def _at_least(self, *version: int) -> bool:
        """TensorRT-RTX numbers its own releases, and began as TensorRT 10.12."""
        return ((10, 12) if self.rtx else self.version) >= version

    @property
    def always_strongly_typed(self) -> bool:
        return self.rtx or self._at_least(11, 0)

    @property
    def times_tactics(self) -> bool:
        return not self.rtx

    @property
    def compiles_on_load(self) -> bool:
        return self.rtx

    @property
    def builds_without_gpu(self) -> bool:
        return self.rtx

    def has(self, option: str) -> bool:
        return self._at_least(*_SINCE[option])

    @property
    def has_formats_by_profile(self) -> bool:
        return self._at_least(8, 6)

    @property
    def has_vector_fields(self) -> bool:
        """An algorithm describes a layout by its vectorised axis, and before that by a name."""
        return self._at_least(8, 6)

    @property
    def has_unfused_debug_tensors(self) -> bool:
        return self._at_least(10, 12)

    @property
    def has_selector(self) -> bool:
        """The algorithm selector is there and not deprecated."""
        return not self.has_editable_cache

    @property
    def has_editable_cache(self) -> bool:
        return self._at_least(10, 8)

    @property
    def has_profile_values(self) -> bool:
        return self._at_least(10, 0)

    @property
    def memory_attribute(self) -> str:
        return "device_memory_size_v2" if self._at_least(10, 1) else "device_memory_size"

    @property
    def shares_profiles(self) -> bool:
        """Several contexts of one engine can use the same optimisation profile."""
        return self._at_least(10, 0)

    def network_flags(self, options: Options) -> tuple[str, ...]:
        explicit_batch = () if self._at_least(10, 0) else ("EXPLICIT_BATCH",)
        by_request = options.strongly_typed and not self.always_strongly_typed
        return explicit_batch + (("STRONGLY_TYPED",) if by_request else ())

    def tactic_sources(self) -> set[str]:
        libraries = set() if self.always_strongly_typed else {"CUBLAS", "CUBLAS_LT", "CUDNN"}
        return libraries | {"EDGE_MASK_CONVOLUTIONS", "JIT_CONVOLUTIONS"}

    def loop(self, options: Options, trtexec_defaults: bool) -> Loop:
        """Fills in what the options leave open, as an application or as this version's trtexec."""
        if not trtexec_defaults:
            return fill_loop(options)
        tuned = self.rtx or self._at_least(11, 0)
        usual = Loop("pipelined", cuda_graph=tuned, spin_wait=tuned, transfers=not tuned)
        return fill_loop(options, usual)

    def without_effect(self, options: Options) -> set[str]:
        return set() if self.times_tactics else options.given() & _TACTIC_TIMING

    def ignored_by_trtexec(self, options: Options) -> set[str]:
        """The precision flags that trtexec drops, with a warning, from a strongly typed build."""
        drops = options.strongly_typed and not self.always_strongly_typed
        return options.given() & _PRECISION_FLAGS if drops else set()

    def check(self, options: Options) -> None:
        """Refuses what this version cannot do."""
        if not self._at_least(*OLDEST):
            raise Unusable(f"{self} is too old: steadyrt drives TensorRT 8.5 and later.")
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
        if options.calibration_cache and (self.always_strongly_typed or options.strongly_typed):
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
        if options.hardware_compatibility == "sameComputeCapability" and not self._at_least(10, 9):
            raise InputError(f"sameComputeCapability needs TensorRT 10.9; this is {self}.")
        if self.rtx and options.dla_core is not None:
            raise InputError(f"{self} has no DLA support. Drop --dla-core.")
