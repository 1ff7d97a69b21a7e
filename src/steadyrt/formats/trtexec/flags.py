"""trtexec's command line."""

import difflib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from steadyrt.errors import InputError
from steadyrt.formats.trtexec.memory_pools import meant_mib

DEFAULT_WARMUP_MS = 200.0


@dataclass
class TrtexecCommand:
    """The defaults are trtexec's."""

    options: dict[str, Any] = field(default_factory=dict)
    """Values for `Options`."""
    workspace_size: str | None = None
    """The size in --memPoolSize, as it was written."""
    onnx: str | None = None
    load_engine: str | None = None
    load_inputs: str | None = None
    save_engine: Path | None = None
    timing_cache: Path | None = None
    export_times: Path | None = None
    export_layer_info: Path | None = None
    dump_layer_info: bool = False
    export_profile: Path | None = None
    dump_profile: bool = False
    skip_inference: bool = False
    verbose: bool = False
    warmup_ms: float = DEFAULT_WARMUP_MS
    duration_s: float = 3
    iterations: int = 10
    idle_ms: float = 0
    average_over: int = 10
    percentiles: tuple[float, ...] = (90, 95, 99)


def _number(kind: Callable[[str], float], low: float, high: float = 1e7) -> Callable[[str], float]:
    def read(text: str) -> float:
        if not low <= (value := kind(text)) <= high:
            raise ValueError(f"it must lie between {low:g} and {high:,.0f}")
        return value

    return read


def _unless_default(text: str) -> int | None:
    return None if int(text) == -1 else int(text)


def _workspace_mib(text: str) -> float:
    pool, _, size = text.partition(":")
    if pool.lower() != "workspace" or (mib := meant_mib(size)) is None:
        raise ValueError("only workspace:SIZE is supported, with B, K, M or G after the size")
    return mib


def _verbosity(text: str) -> str:
    """trtexec still takes the two names that TensorRT 8.0 had."""
    return {"default": "layer_names_only", "verbose": "detailed"}.get(text, text)


def _sparsity(text: str) -> bool:
    if text not in ("enable", "disable"):
        raise ValueError("only enable and disable are supported")
    return text == "enable"


def _percentiles(text: str) -> tuple[float, ...]:
    return tuple(map(_number(float, 0, 100), text.split(",")))


# Each flag's field, and either the function that reads its value or the value that it sets.
_COMMAND_FLAGS: dict[str, tuple[str, Any]] = {
    "onnx": ("onnx", str),
    "loadEngine": ("load_engine", str),
    "loadInputs": ("load_inputs", str),
    "saveEngine": ("save_engine", Path),
    "timingCacheFile": ("timing_cache", Path),
    "exportTimes": ("export_times", Path),
    "exportLayerInfo": ("export_layer_info", Path),
    "dumpLayerInfo": ("dump_layer_info", True),
    "exportProfile": ("export_profile", Path),
    "dumpProfile": ("dump_profile", True),
    "skipInference": ("skip_inference", True),
    "buildOnly": ("skip_inference", True),
    "verbose": ("verbose", True),
    "warmUp": ("warmup_ms", _number(float, 0)),
    "duration": ("duration_s", _number(float, 0)),
    "iterations": ("iterations", _number(int, 0)),
    "idleTime": ("idle_ms", _number(float, 0)),
    "avgRuns": ("average_over", _number(int, 1)),
    "percentile": ("percentiles", _percentiles),
}
_OPTION_FLAGS: dict[str, tuple[str, Any]] = {
    "backend": ("backend", str),
    "shapes": ("shapes", str),
    "minShapes": ("min_shapes", str),
    "optShapes": ("opt_shapes", str),
    "maxShapes": ("max_shapes", str),
    "fp16": ("fp16", True),
    "bf16": ("bf16", True),
    "int8": ("int8", True),
    "best": ("best", True),
    "calib": ("calibration_cache", str),
    "noTF32": ("no_tf32", True),
    "stronglyTyped": ("strongly_typed", True),
    "sparsity": ("sparsity", _sparsity),
    "memPoolSize": ("workspace_mib", _workspace_mib),
    "workspace": ("workspace_mib", float),
    "builderOptimizationLevel": ("optimization_level", _unless_default),
    "avgTiming": ("timing_iterations", int),
    "noBuilderCache": ("no_timing_cache", True),
    "errorOnTimingCacheMiss": ("error_on_timing_cache_miss", True),
    "noCompilationCache": ("no_compilation_cache", True),
    "maxAuxStreams": ("max_aux_streams", _unless_default),
    "maxTactics": ("max_tactics", _unless_default),
    "tacticSources": ("tactic_sources", str),
    "versionCompatible": ("version_compatible", True),
    "vc": ("version_compatible", True),
    "hardwareCompatibilityLevel": ("hardware_compatibility", str),
    "profilingVerbosity": ("profiling_verbosity", _verbosity),
    "inputIOFormats": ("input_formats", str),
    "outputIOFormats": ("output_formats", str),
    "useDLACore": ("dla_core", _unless_default),
    "allowGPUFallback": ("gpu_fallback", True),
    "plugins": ("plugins", lambda path: [path]),
    "staticPlugins": ("plugins", lambda path: [path]),
    "dynamicPlugins": ("dynamic_plugins", lambda path: [path]),
    "device": ("device", int),
    "useProfile": ("optimization_profile", int),
    "infStreams": ("streams", int),
    "streams": ("streams", int),
    "exposeDMA": ("pipelined", False),
    "useCudaGraph": ("cuda_graph", True),
    "noCudaGraph": ("cuda_graph", False),
    "useSpinWait": ("spin_wait", True),
    "noSpinWait": ("spin_wait", False),
    "noDataTransfers": ("transfers", False),
    "includeDataTransfers": ("transfers", True),
}
# These ask for what always holds here.
_ALREADY_TRUE = ("explicitBatch", "separateProfileRun")
FLAGS = (*_COMMAND_FLAGS, *_OPTION_FLAGS, *_ALREADY_TRUE)


def parse_trtexec(arguments: Sequence[str]) -> TrtexecCommand:
    arguments = ["--verbose" if argument == "-v" else argument for argument in arguments]
    _refuse_unsupported(arguments)
    own: dict[str, Any] = {}
    options: dict[str, Any] = {}
    for argument in arguments:
        flag = argument[2:].partition("=")[0]
        if flag in _ALREADY_TRUE:
            continue
        values, table = (
            (own, _COMMAND_FLAGS) if flag in _COMMAND_FLAGS else (options, _OPTION_FLAGS)
        )
        name, reader = table[flag]
        value = _value(argument, reader)
        if isinstance(value, list):
            value = values.get(name, []) + value
        elif values.get(name, value) != value:
            raise InputError(f"{argument} contradicts an earlier flag. Give only one of them.")
        values[name] = value
        if flag == "memPoolSize":
            own["workspace_size"] = argument.partition(":")[2]

    command = TrtexecCommand(options, **own)
    if (command.onnx is None) == (command.load_engine is None):
        raise InputError("Name one model, with --onnx=FILE or --loadEngine=FILE.")
    reports = {
        "--exportTimes": command.export_times,
        "--exportProfile": command.export_profile,
        "--dumpProfile": command.dump_profile,
    }
    if command.skip_inference and (asked := next(filter(reports.get, reports), None)):
        raise InputError(f"--skipInference runs nothing, so {asked} has nothing to write.")
    return command


def in_trtexec_words(text: str) -> str:
    """Respells the flags of `steadyrt bench` in a message as trtexec's."""
    spellings = {
        "--inputs": "--loadInputs",
        "--no-transfers": "--noDataTransfers",
        "--run-time": "--duration",
    }
    for flag, (name, _) in reversed(_OPTION_FLAGS.items()):
        spellings["--" + name.replace("_", "-")] = "--" + flag
    return re.sub(r"--[\w-]+", lambda flag: spellings.get(flag[0], flag[0]), text)


def _value(argument: str, reader: Any) -> Any:
    flag, equals, text = argument.partition("=")
    if not callable(reader):
        if equals:
            raise InputError(f"{flag} takes no value.")
        return reader
    if not text:
        raise InputError(f"{flag} needs a value, written {flag}=VALUE as in trtexec.")
    try:
        return reader(text)
    except ValueError as error:
        why = "it must be a number" if re.match("invalid|could not", str(error)) else error
        raise InputError(f"Cannot use {argument}: {why}.") from None


def _refuse_unsupported(arguments: Sequence[str]) -> None:
    names = [argument.partition("=")[0] for argument in arguments]
    known = [f"--{flag}" for flag in FLAGS]
    unsupported = [name for name in names if name not in known]
    if not unsupported:
        return
    hint = "steadyrt trtexec --help lists the flags that it takes."
    if not unsupported[0].startswith("-"):
        hint = "trtexec joins a flag to its value with =, as in --onnx=model.onnx."
    elif close := difflib.get_close_matches(unsupported[0], known, 1, 0.85):
        hint = f"Did you mean {close[0]}?"
    raise InputError(f"steadyrt trtexec does not support {', '.join(unsupported)}. {hint}")
