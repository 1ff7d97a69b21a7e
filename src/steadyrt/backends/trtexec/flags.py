"""Translates steadyrt's options into the flags of one version of trtexec."""

import math
import re
from collections.abc import Mapping
from pathlib import Path

from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.tensorrt.dialect import Dialect
from steadyrt.errors import InputError
from steadyrt.records.build import Loop
from steadyrt.records.options import RANGE_OPTIONS, Options, flags

_BUILDER = {
    "fp16": "fp16",
    "bf16": "bf16",
    "int8": "int8",
    "best": "best",
    "no_tf32": "noTF32",
    "strongly_typed": "stronglyTyped",
    "sparsity": "sparsity=enable",
    "distributive_independence": "distributiveIndependence",
    "optimization_level": "builderOptimizationLevel",
    "timing_iterations": "avgTiming",
    "no_timing_cache": "noBuilderCache",
    "error_on_timing_cache_miss": "errorOnTimingCacheMiss",
    "no_compilation_cache": "noCompilationCache",
    "max_aux_streams": "maxAuxStreams",
    "max_tactics": "maxTactics",
    "tactic_sources": "tacticSources",
    "version_compatible": "versionCompatible",
    "hardware_compatibility": "hardwareCompatibilityLevel",
    "input_formats": "inputIOFormats",
    "output_formats": "outputIOFormats",
    "gpu_fallback": "allowGPUFallback",
}
BUILD_OPTIONS = {
    *(*_BUILDER, "workspace_mib", "profiling_verbosity", "timing_cache", "calibration_cache"),
    *RANGE_OPTIONS,
}
# Where trtexec got a flag later than the library got the feature.
_SINCE = {"profiling_verbosity": (8, 2), "optimization_profile": (9, 0)}


class Flags:
    def __init__(self, dialect: Dialect, options: Options) -> None:
        self._dialect, self._options, version = dialect, options, dialect.api_version
        self.has_layer_info = version >= (8, 2)
        self.has_raw_outputs = version >= (8, 6)
        self.keeps_int8 = version >= (9, 0)
        self.has_small_workspace = version < (8, 4)
        """Its default is 16 MiB, which excludes many fast tactics."""
        self.skip_inference = "--skipInference" if version >= (8, 6) else "--buildOnly"

    def check(self) -> None:
        """Refuse what this version cannot do."""
        dialect, options = self._dialect, self._options
        dialect.check(options)
        for name, since in _SINCE.items():
            if name in options.given() and dialect.api_version < since:
                needed = ".".join(map(str, since))
                raise InputError(f"{flags([name])} needs trtexec {needed}; this is {dialect}.")
        formats = f"{options.input_formats or ''},{options.output_formats or ''}".lower()
        if not all(re.fullmatch(r"(\w+:)?chw|", entry) for entry in formats.split(",")):
            raise InputError("Through trtexec, inputs and outputs must have the layout chw.")

    def builder(self, workspace_mib: float | None) -> list[str]:
        """Return the flags that decide a build, besides its shapes and files."""
        options, words = self._options, []
        for name, value in options.given_values().items():
            if name == "strongly_typed" and self._dialect.always_strongly_typed:
                continue
            if flag := _BUILDER.get(name):
                words.append(f"--{flag}" if value is True else f"--{flag}={value}")
        if workspace_mib is not None:
            pool = "workspace=" if self.has_small_workspace else "memPoolSize=workspace:"
            # Only a bare number means MiB in every version.
            size = math.ceil(workspace_mib) if self.has_small_workspace else workspace_mib
            words.append(f"--{pool}{size:.10g}")
        if self.has_layer_info:
            words.append(f"--profilingVerbosity={options.profiling_verbosity or 'detailed'}")
        return words

    def runtime(self) -> list[str]:
        """Return the flags that both a build and its runs need."""
        options = self._options
        words = [f"--plugins={_absolute(path)}" for path in options.plugins]
        words += [f"--dynamicPlugins={_absolute(path)}" for path in options.dynamic_plugins]
        numbers = {"useDLACore": options.dla_core, "useProfile": options.optimization_profile}
        return words + [f"--{flag}={n}" for flag, n in numbers.items() if n is not None]

    def loop(self, loop: Loop, config: LoopConfig) -> list[str]:
        """Return the flags of a run. It has no warm-up, so that every query is exported."""
        version = self._dialect.api_version
        if version >= (11, 0):
            switches = {"includeDataTransfers": loop.transfers}
            switches |= {"noCudaGraph": not loop.cuda_graph, "noSpinWait": not loop.spin_wait}
        else:
            switches = {"noDataTransfers": not loop.transfers}
            switches |= {"useCudaGraph": loop.cuda_graph, "useSpinWait": loop.spin_wait}
        switches["exposeDMA"] = loop.regime != "pipelined"
        # Before 8.4, it drops the fraction of a second.
        duration_s = config.duration_s if version >= (8, 4) else math.ceil(config.duration_s)
        return [
            *(f"--{flag}" for flag, is_on in switches.items() if is_on),
            f"--{'infStreams' if version >= (8, 6) else 'streams'}={loop.streams}",
            *("--warmUp=0", f"--duration={duration_s:.4f}".rstrip("0").rstrip(".")),
            f"--iterations={config.min_queries}",
        ]

    def by_name(self, flag: str, values: Mapping[str, str]) -> list[str]:
        """Return a flag with a value for each of some inputs, or no flag if there are none."""
        if unusable := [name for name in values if re.search("[,']", name)]:
            raise InputError(
                f"trtexec cannot be given the input {unusable[0]!r}, whose name has a comma or an "
                "apostrophe. Rename it in the model."
            )
        # Before 8.4 it splits at the last colon, and --loadInputs takes quotes as part of a name.
        quote = "'" if self._dialect.api_version >= (8, 4) else ""
        names = (f"{quote}{name}{quote}" if ":" in name else name for name in values)
        entries = map(":".join, zip(names, values.values(), strict=True))
        return [f"--{flag}={','.join(entries)}"] if values else []


def _absolute(path: str) -> str:
    """Return an existing file's full path, since trtexec runs in another folder."""
    return str(Path(path).absolute()) if Path(path).exists() else path
