"""How a model is built and run."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, structs

from steadyrt.records.flag import REPEATABLE, Flag

# Runtimes take these as C ints.
Count = Annotated[int, Meta(ge=1, le=2**31 - 1)]
Index = Annotated[int, Meta(ge=0, le=2**31 - 1)]
# Each is a thread or an execution context, which is allocated at once.
Workers = Annotated[int, Meta(ge=1, le=4096)]
Level = Annotated[int, Meta(ge=0, le=5)]
Mebibytes = Annotated[float, Meta(ge=0, le=2**30)]
Provider = Literal["cpu", "cuda", "tensorrt"]
CompileMode = Literal["default", "max-autotune"]
Hardware = Literal["none", "ampere+", "sameComputeCapability"]
Verbosity = Literal["layer_names_only", "detailed", "none"]
DEFAULT_MAX_MIB = 512.0
"""The most text to read from one of the user's files."""
CACHE_OPTIONS = ("timing_cache", "calibration_cache")
"""They name a file that the builder reads. A lock contains the contents instead."""
PROGRAM_OPTIONS = ("python", "trtexec", "build_cmd")
"""They name a program to run, so they are never taken from a saved file."""
RANGE_OPTIONS = {"min_shapes", "opt_shapes", "max_shapes"}
LOOP_OPTIONS = {"pipelined", "cuda_graph", "spin_wait", "transfers", "streams"}

INPUTS, TENSORRT = "Inputs", "TensorRT build"
_shapes = partial(Flag, panel=INPUTS, metavar="SPEC", cli_type=REPEATABLE)
_host = partial(Flag, panel="ONNX Runtime and PyTorch")
_other = partial(Flag, panel="Other programs")
_trt = partial(Flag, panel=TENSORRT)
_file = partial(_trt, metavar="FILE")
_loop = partial(Flag, panel="GPU loop")


class Options(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """None and False leave a choice to the backend. A backend refuses what it cannot honour."""

    backend: Annotated[
        str | None,
        Flag("tensorrt, tensorrt-rtx, trtexec, onnxruntime or torch. Default on a GPU: tensorrt."),
    ] = None
    shapes: Annotated[
        str | None, _shapes("As in trtexec: a:1x3x224x224,b:1x8. Or a dimension: length:128.")
    ] = None
    batch: Annotated[Count | None, Flag("The batch size. --inputs are cut to it.", INPUTS)] = None
    seed: Annotated[int, Meta(ge=0), Flag("The seed of random inputs.", INPUTS)] = 0
    device: Annotated[Index | None, Flag("Which GPU to use, as CUDA numbers them.")] = None
    optimization_level: Annotated[Level | None, Flag("0 to 5; for ONNX Runtime 0 to 3.")] = None

    python: Annotated[str | None, _other("Use the runtime of this Python.", metavar="PATH")] = None
    trtexec: Annotated[str | None, _other("Build and run with it.", metavar="PATH")] = None
    build_cmd: Annotated[
        str | None, _other("For cmd: a command that builds before the runs.", metavar="COMMAND")
    ] = None

    threads: Annotated[Workers | None, _host("Threads within an operator.")] = None
    deterministic: Annotated[bool, _host("Use the runtime's deterministic algorithms.")] = False
    provider: Annotated[Provider | None, _host("Default: cpu; for PyTorch, cuda if it can.")] = None
    provider_options: Annotated[
        dict[str, str],
        _host("An option of ONNX Runtime's provider.", metavar="KEY=VALUE", cli_type=REPEATABLE),
    ] = {}
    compile: Annotated[CompileMode | None, _host("Compile with Inductor.")] = None
    aot: Annotated[bool, _host("With --compile: build an AOTInductor package.")] = False
    cudnn_benchmark: Annotated[bool, _host("Let cuDNN time its convolutions in PyTorch.")] = False

    min_shapes: Annotated[str | None, _shapes("The smallest shapes of a range.")] = None
    opt_shapes: Annotated[str | None, _shapes("The shapes that a range is tuned for.")] = None
    max_shapes: Annotated[str | None, _shapes("The largest shapes of a range.")] = None
    fp16: Annotated[bool, _trt("Allow FP16 (before TensorRT 11).")] = False
    bf16: Annotated[bool, _trt("Allow BF16 (TensorRT 10).")] = False
    int8: Annotated[bool, _trt("Allow INT8 (before TensorRT 11).")] = False
    best: Annotated[bool, _trt("Allow every precision.")] = False
    calibration_cache: Annotated[str | None, _file("The scales for --int8, as in --calib.")] = None
    no_tf32: Annotated[bool, _trt("Do not use TF32, also in PyTorch.")] = False
    strongly_typed: Annotated[bool, _trt("Keep the model's types.")] = False
    sparsity: Annotated[bool, _trt("Allow sparse kernels.")] = False
    distributive_independence: Annotated[bool, _trt("Compute all rows alike (10.12).")] = False
    workspace_mib: Annotated[Mebibytes | None, _trt("The workspace limit.", metavar="MIB")] = None
    timing_iterations: Annotated[Count | None, _trt("Timings of each tactic. Default: 8.")] = None
    timing_cache: Annotated[str | None, _file("Read this timing cache.")] = None
    no_timing_cache: Annotated[bool, _trt("Time equal layers again.")] = False
    error_on_timing_cache_miss: Annotated[bool, _trt("Fail if the cache lacks a layer.")] = False
    no_compilation_cache: Annotated[bool, _trt("Keep compiled code out of the cache.")] = False
    no_selector: Annotated[bool, _trt("Lock by the timing cache alone, for trtexec.")] = False
    max_aux_streams: Annotated[Index | None, _trt("Additional streams within a query.")] = None
    max_tactics: Annotated[Count | None, _trt("The most tactics to time for a layer.")] = None
    tactic_sources: Annotated[str | None, _trt("As in +CUBLAS,-CUDNN.", metavar="LIST")] = None
    version_compatible: Annotated[bool, _trt("Use an engine that carries its runtime.")] = False
    hardware_compatibility: Annotated[Hardware | None, _trt("The GPUs to build for.")] = None
    profiling_verbosity: Annotated[Verbosity | None, _trt("Default: detailed.")] = None
    input_formats: Annotated[str | None, _trt("As in fp16:chw.", metavar="SPEC")] = None
    output_formats: Annotated[str | None, _trt("As in fp16:chw.", metavar="SPEC")] = None
    dla_core: Annotated[Index | None, _trt("Build for this DLA core.")] = None
    gpu_fallback: Annotated[bool, _trt("Run on the GPU what the DLA cannot run.")] = False
    plugins: Annotated[tuple[str, ...], _file("A plugin library.", cli_type=REPEATABLE)] = ()
    dynamic_plugins: Annotated[
        tuple[str, ...], _file("A library for the plugin registry.", cli_type=REPEATABLE)
    ] = ()

    optimization_profile: Annotated[Index | None, _loop("Which profile to run.")] = None
    pipelined: Annotated[bool | None, _loop("Keep two queries in flight, as trtexec does.")] = None
    cuda_graph: Annotated[bool | None, _loop("Launch each query as a CUDA graph.")] = None
    spin_wait: Annotated[bool | None, _loop("Busy-wait. Default: on.", negatable=True)] = None
    transfers: Annotated[
        bool | None, _loop("Copy inputs and outputs in each query. Default: on.", negatable=True)
    ] = None
    streams: Annotated[Workers | None, _loop("How many queries run at the same time.")] = None

    def given(self) -> set[str]:
        """Return the names of the options that differ from their defaults."""
        defaults = structs.asdict(Options())
        return {name for name, value in structs.asdict(self).items() if value != defaults[name]}

    def files(self) -> list[str]:
        """Return the caches and plugins that these options name."""
        caches = filter(None, (getattr(self, name) for name in CACHE_OPTIONS))
        return [*caches, *self.plugins, *self.dynamic_plugins]

    def given_values(self, but: Iterable[str] = ()) -> dict[str, Any]:
        """Return the options that differ from their defaults, sorted by name."""
        return {name: getattr(self, name) for name in sorted(self.given().difference(but))}


def flags(names: Iterable[str]) -> str:
    """Return option names as the command line spells them."""
    return ", ".join(sorted("--" + name.rstrip("_").replace("_", "-") for name in names))


def spelled(values: Mapping[str, Any]) -> list[str]:
    """Return options with their values, as words of the command line."""
    words = []
    for name, value in values.items():
        flag = flags([name])
        if isinstance(value, dict):
            words += [word for key, part in value.items() for word in (flag, f"{key}={part}")]
        elif isinstance(value, tuple):
            words += [word for part in value for word in (flag, part)]
        elif value is None or value is False:
            words.append(f"--no-{flag[2:]}")
        else:
            words += [flag] if value is True else [flag, str(value)]
    return words


Metric = Literal["latency", "median", "compute", "throughput", "p99"]
"""Which time stands for a run: its mean, median or p99 latency, its mean compute time, or the
inverse of its throughput."""
CentralMetric = Literal["latency", "median", "compute", "throughput"]
"""The metrics that a run of any length has."""
