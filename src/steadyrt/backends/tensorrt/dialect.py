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

OLDEST = (8, 6)
NEWEST_MAJOR = 11
_SINCE = {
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

    @property
    def has_bf16(self) -> bool:
        return self._at_least(*_SINCE["bf16"])

    @property
    def has_distributive_independence(self) -> bool:
        return self._at_least(*_SINCE["distributive_independence"])

    @property
    def has_unfused_debug_tensors(self) -> bool:
        return self._at_least(10, 12)

    @property
    def has_miss_flag(self) -> bool:
        return self._at_least(*_SINCE["error_on_timing_cache_miss"])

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
    def preview_features(self) -> tuple[str, ...]:
        """Before 10, contexts can share an optimisation profile only through a preview feature."""
        return () if self._at_least(10, 0) else ("PROFILE_SHARING_0806",)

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
        tuned = not self.rtx and self._at_least(11, 0)
        usual = Loop("pipelined", cuda_graph=tuned, spin_wait=tuned, transfers=not tuned)
        return fill_loop(options, usual)

    def without_effect(self, options: Options) -> set[str]:
        return set() if self.times_tactics else options.given() & _TACTIC_TIMING

    def check(self, options: Options) -> None:
        """Refuses what this version cannot do."""
        if not self._at_least(*OLDEST):
            raise Unusable(f"{self} is too old: steadyrt drives TensorRT 8.6 and later.")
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
        for name, since in _SINCE.items():
            if name in given and not self._at_least(*since):
                needed = ".".join(map(str, since))
                raise InputError(f"{flags([name])} needs TensorRT {needed}; this is {self}.")
        if options.hardware_compatibility == "sameComputeCapability" and not self._at_least(10, 9):
            raise InputError(f"sameComputeCapability needs TensorRT 10.9; this is {self}.")
        if self.rtx and options.dla_core is not None:
            raise InputError(f"{self} has no DLA support. Drop --dla-core.")
