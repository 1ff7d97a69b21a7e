"""Parses trtexec's command line. `--help` imports this module, so it must not import NumPy."""

import difflib
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, get_args

from steadyrt.errors import InputError
from steadyrt.formats.numbers import major_minor

_SIZE = re.compile(r"([0-9]{1,15}(?:\.[0-9]{0,15})?|\.[0-9]{1,15})\s*([KMG]i?B?|B)?", re.IGNORECASE)
_BYTES = {"B": 1, "K": 2**10, "M": 2**20, "G": 2**30}
_MIB = _BYTES["M"]
DEFAULT_WARMUP_MS = 200.0


def _intended_mib(size: str) -> float | None:
    """Return a size of --memPoolSize as a person reads it. A number without a suffix is in MiB."""
    if not (found := _SIZE.fullmatch(size)):
        return None
    return float(found[1]) * _BYTES[(found[2] or "M")[0].upper()] / _MIB


def trtexec_mib(size: str, library: str, version: str) -> float | None:
    """Return the size as this version of trtexec reads it, or None if it is refused or unknown."""
    found, release = _SIZE.fullmatch(size), major_minor(version)
    if not found or library != "TensorRT" or release < (8, 4):
        return None
    number, suffix = float(found[1]), found[2]
    if not suffix or release < (10, 0):
        return number
    # Only the last letter counts, so MiB means bytes.
    if (factor := _BYTES.get(suffix[-1].upper())) is None:
        return None
    # 10.0 multiplies by the unit, and then reads the result as MiB.
    return number * factor if release == (10, 0) else number * factor / _MIB


def misreading(pool: str, size: str, read_mib: float | None) -> tuple[str, str] | None:
    """If trtexec misreads a size, return a description and a remedy."""
    intended = _intended_mib(size)
    # A log gives six digits.
    if intended is None or read_mib is None or math.isclose(intended, read_mib, rel_tol=1e-5):
        return None
    read = f"{read_mib:,.10g} MiB"
    if read_mib < 1:
        count = round(read_mib * _MIB)
        read = "1 byte" if count == 1 else f"{count:,} bytes"
    return (
        f"reads --memPoolSize={pool}:{size} as {read}, and not as {intended:,.10g} MiB",
        f"Write --memPoolSize={pool}:{intended:.10g}. Every version reads a plain number as MiB.",
    )


def _number(kind: Callable[[str], float], low: float, high: float = 1e7) -> Callable[[str], float]:
    def read(text: str) -> float:
        if not low <= (value := kind(text)) <= high:
            raise ValueError(f"it must be between {low:g} and {high:,.0f}")
        return value

    return read


def _int_or_default(text: str) -> int | None:
    return None if int(text) == -1 else int(text)


def _workspace_mib(text: str) -> float:
    pool, _, size = text.partition(":")
    if pool.lower() != "workspace" or (mib := _intended_mib(size)) is None:
        raise ValueError("only workspace:SIZE is supported, with B, K, M or G after the size")
    return mib


def _verbosity(text: str) -> str:
    """Also accept the two names from TensorRT 8.0, as trtexec does."""
    return {"default": "layer_names_only", "verbose": "detailed"}.get(text, text)


def _sparsity(text: str) -> bool:
    if text not in ("enable", "disable"):
        raise ValueError("only enable and disable are supported")
    return text == "enable"


def _percentiles(text: str) -> tuple[float, ...]:
    return tuple(map(_number(float, 0, 100), text.split(",")))


@dataclass
class TrtexecCommand:
    """An annotation gives the function that reads a flag's value, or else the value that the flag
    sets, and then the flag's names. The defaults are trtexec's."""

    options: dict[str, Any] = field(default_factory=dict)
    """Values for `Options`."""
    workspace_size: str | None = None
    """The size in --memPoolSize, as it was written."""
    onnx: Annotated[str | None, str, "onnx"] = None
    load_engine: Annotated[str | None, str, "loadEngine"] = None
    load_inputs: Annotated[str | None, str, "loadInputs"] = None
    save_engine: Annotated[Path | None, Path, "saveEngine"] = None
    timing_cache: Annotated[Path | None, Path, "timingCacheFile"] = None
    export_times: Annotated[Path | None, Path, "exportTimes"] = None
    export_layer_info: Annotated[Path | None, Path, "exportLayerInfo"] = None
    dump_layer_info: Annotated[bool, True, "dumpLayerInfo"] = False
    export_profile: Annotated[Path | None, Path, "exportProfile"] = None
    dump_profile: Annotated[bool, True, "dumpProfile"] = False
    skip_inference: Annotated[bool, True, "skipInference", "buildOnly"] = False
    verbose: Annotated[bool, True, "verbose"] = False
    warmup_ms: Annotated[float, _number(float, 0), "warmUp"] = DEFAULT_WARMUP_MS
    duration_s: Annotated[float, _number(float, 0), "duration"] = 3
    iterations: Annotated[int, _number(int, 0), "iterations"] = 10
    idle_ms: Annotated[float, _number(float, 0), "idleTime"] = 0
    average_over: Annotated[int, _number(int, 1), "avgRuns"] = 10
    percentiles: Annotated[tuple[float, ...], _percentiles, "percentile"] = (90, 95, 99)


# Each flag's field, and either the function that reads its value or the value that it sets.
_COMMAND_FLAGS: dict[str, tuple[str, Any]] = {
    flag: (name, get_args(hint)[1])
    for name, hint in TrtexecCommand.__annotations__.items()
    for flag in get_args(hint)[2:]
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
    "builderOptimizationLevel": ("optimization_level", _int_or_default),
    "avgTiming": ("timing_iterations", int),
    "noBuilderCache": ("no_timing_cache", True),
    "errorOnTimingCacheMiss": ("error_on_timing_cache_miss", True),
    "noCompilationCache": ("no_compilation_cache", True),
    "maxAuxStreams": ("max_aux_streams", _int_or_default),
    "maxTactics": ("max_tactics", _int_or_default),
    "tacticSources": ("tactic_sources", str),
    "versionCompatible": ("version_compatible", True),
    "vc": ("version_compatible", True),
    "hardwareCompatibilityLevel": ("hardware_compatibility", str),
    "profilingVerbosity": ("profiling_verbosity", _verbosity),
    "inputIOFormats": ("input_formats", str),
    "outputIOFormats": ("output_formats", str),
    "useDLACore": ("dla_core", _int_or_default),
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
# These ask for what steadyrt always does.
_IGNORED_FLAGS = ("explicitBatch", "separateProfileRun")
FLAGS = (*_COMMAND_FLAGS, *_OPTION_FLAGS, *_IGNORED_FLAGS)


def parse_trtexec(arguments: Sequence[str]) -> TrtexecCommand:
    arguments = ["--verbose" if argument == "-v" else argument for argument in arguments]
    _refuse_unsupported(arguments)
    fields: dict[str, Any] = {}
    options: dict[str, Any] = {}
    for argument in arguments:
        flag = argument[2:].partition("=")[0]
        if flag in _IGNORED_FLAGS:
            continue
        values = fields if flag in _COMMAND_FLAGS else options
        name, reader = _COMMAND_FLAGS.get(flag) or _OPTION_FLAGS[flag]
        value = _value(argument, reader)
        if isinstance(value, list):
            value = values.get(name, []) + value
        elif values.get(name, value) != value:
            raise InputError(f"{argument} contradicts an earlier flag. Give only one of them.")
        values[name] = value
        if flag == "memPoolSize":
            fields["workspace_size"] = argument.partition(":")[2]

    command = TrtexecCommand(options, **fields)
    if (command.onnx is None) == (command.load_engine is None):
        raise InputError("Name one model, with --onnx=FILE or --loadEngine=FILE.")
    for flag in ("exportTimes", "exportProfile", "dumpProfile"):
        if command.skip_inference and _COMMAND_FLAGS[flag][0] in fields:
            raise InputError(f"--skipInference runs nothing, so --{flag} has nothing to write.")
    return command


def to_trtexec_flags(text: str) -> str:
    """Replace the flags of `steadyrt bench` in a message with trtexec's."""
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
