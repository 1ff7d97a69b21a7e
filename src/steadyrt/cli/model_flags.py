"""The flags that say how a model is built and run, for every command that runs one."""

import inspect
import shlex
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Annotated, Any

from typer import Option, Typer
from typer.main import get_command

from steadyrt.cli.shared import Count, Number, Text
from steadyrt.errors import InputError

MODEL_HELP = (
    "An .onnx, .engine or .pt2 file, a PyTorch MODULE:FACTORY, or demo:tiny, cnn, resnet50 or "
    "encoder."
)
Switch = bool | None
Texts = list[str] | None

data = partial(Option, rich_help_panel="Inputs")
host = partial(Option, rich_help_panel="ONNX Runtime and PyTorch")
trt = partial(Option, rich_help_panel="TensorRT build")
rare = partial(Option, rich_help_panel="TensorRT build, as the like flags of trtexec")
loop = partial(Option, rich_help_panel="The GPU loop")
_fleet = partial(Option, rich_help_panel="Many GPUs and machines")
Devices = Annotated[
    Text, _fleet(metavar="N,...", help="Spread the work over these GPUs of each machine, or all.")
]
Scheduler = Annotated[
    Text, _fleet(metavar="ADDRESS", help="Spread it over this Dask cluster, which you trust.")
]


def declare(
    backend: Annotated[
        Text,
        Option(
            metavar="NAME",
            help="tensorrt, tensorrt-rtx, onnxruntime or torch. Default for ONNX: tensorrt with "
            "a GPU, onnxruntime without.",
        ),
    ] = None,
    device: Annotated[Count, Option(metavar="N", help="Which GPU, as CUDA numbers them.")] = None,
    lock: Annotated[Text, Option(metavar="FILE", help="Use the build that it holds.")] = None,
    optimization_level: Annotated[
        Count, Option(metavar="N", help="0 to 5 for TensorRT, 0 to 3 for ONNX Runtime.")
    ] = None,
    shapes: Annotated[
        Texts,
        data(
            metavar="SPEC",
            help="As in trtexec: a:1x3x224x224,b:1x8; or a dimension: length:128. Repeatable.",
        ),
    ] = None,
    inputs: Annotated[
        list[str] | None,
        data(
            metavar="PATH",
            help="An .npy, .npz or raw file, or a folder; NAME:PATH; or NAME:NUMBERS. Repeatable.",
        ),
    ] = None,
    seed: Annotated[Count, data(metavar="N", help="For random inputs. Default: 0.")] = None,
    threads: Annotated[Count, host(metavar="N", help="Threads within an operator.")] = None,
    deterministic: Annotated[
        bool, host("--deterministic", help="Ask for the runtime's deterministic algorithms.")
    ] = False,
    provider: Annotated[
        Text,
        host(
            metavar="NAME",
            help="cpu, cuda or tensorrt. Default: cpu, but cuda where PyTorch has it.",
        ),
    ] = None,
    provider_options: Annotated[
        list[str] | None,
        host(metavar="KEY=VALUE", help="An ONNX Runtime GPU provider's own option. Repeatable."),
    ] = None,
    compile: Annotated[
        Text, host(metavar="MODE", help="Compile with Inductor: default or max-autotune.")
    ] = None,
    cudnn_benchmark: Annotated[
        bool, host("--cudnn-benchmark", help="Have cuDNN time its convolutions in PyTorch.")
    ] = False,
    min_shapes: Annotated[Texts, trt(metavar="SPEC", help="The profile's smallest.")] = None,
    opt_shapes: Annotated[Texts, trt(metavar="SPEC", help="The shapes to tune for.")] = None,
    max_shapes: Annotated[Texts, trt(metavar="SPEC", help="The profile's largest.")] = None,
    fp16: Annotated[bool, trt("--fp16", help="Allow FP16 (before TensorRT 11).")] = False,
    bf16: Annotated[bool, trt("--bf16", help="Allow BF16 (TensorRT 10).")] = False,
    int8: Annotated[bool, trt("--int8", help="Allow INT8 (before TensorRT 11).")] = False,
    calibration_cache: Annotated[
        Text, trt(metavar="FILE", help="The scales for --int8, as trtexec's --calib.")
    ] = None,
    no_tf32: Annotated[bool, trt("--no-tf32", help="Forbid TF32, in PyTorch too.")] = False,
    strongly_typed: Annotated[
        bool, trt("--strongly-typed", help="Keep the model's types.")
    ] = False,
    distributive_independence: Annotated[
        bool, trt("--distributive-independence", help="Treat all rows alike (TensorRT 10.12).")
    ] = False,
    max_aux_streams: Annotated[
        Count, trt(metavar="N", help="Further streams within a query.")
    ] = None,
    workspace_mib: Annotated[Number, trt(metavar="MIB", help="The workspace limit.")] = None,
    timing_iterations: Annotated[
        Count, trt(metavar="N", help="Timings a tactic. Default: 8.")
    ] = None,
    timing_cache: Annotated[str | None, trt(metavar="FILE", help="Read this cache.")] = None,
    plugins: Annotated[
        list[str] | None, trt(metavar="FILE", help="A plugin library. Repeatable.")
    ] = None,
    version_compatible: Annotated[
        bool, trt("--version-compatible", help="Build or load an engine that carries its runtime.")
    ] = False,
    best: Annotated[bool, rare("--best", help="Allow every precision.")] = False,
    sparsity: Annotated[bool, rare("--sparsity", help="Allow sparse kernels.")] = False,
    dla_core: Annotated[Count, rare(metavar="N", help="Build for this DLA.")] = None,
    gpu_fallback: Annotated[bool, rare("--gpu-fallback", help="For what it cannot run.")] = False,
    max_tactics: Annotated[Count, rare(metavar="N", help="To time for a layer.")] = None,
    tactic_sources: Annotated[Text, rare(metavar="LIST", help="As in +CUBLAS,-CUDNN.")] = None,
    hardware_compatibility: Annotated[
        Text, rare(metavar="LEVEL", help="none, ampere+ or sameComputeCapability.")
    ] = None,
    profiling_verbosity: Annotated[
        Text, rare(metavar="LEVEL", help="detailed (default), layer_names_only or none.")
    ] = None,
    input_formats: Annotated[Text, rare(metavar="SPEC", help="As in fp16:chw.")] = None,
    output_formats: Annotated[Text, rare(metavar="SPEC", help="The same for outputs.")] = None,
    no_timing_cache: Annotated[
        bool, rare("--no-timing-cache", help="Time equal layers again.")
    ] = False,
    error_on_timing_cache_miss: Annotated[
        bool, rare("--error-on-timing-cache-miss", help="Time nothing new.")
    ] = False,
    no_compilation_cache: Annotated[
        bool, rare("--no-compilation-cache", help="Keep compiled code out of the cache.")
    ] = False,
    no_selector: Annotated[
        bool, rare("--no-selector", help="For lock: pin by the timing cache alone, for trtexec.")
    ] = False,
    dynamic_plugins: Annotated[
        list[str] | None, rare(metavar="FILE", help="A library for the registry. Repeatable.")
    ] = None,
    pipelined: Annotated[
        bool, loop("--pipelined", help="Two queries in flight, as in trtexec. Default: one.")
    ] = False,
    cuda_graph: Annotated[bool, loop("--cuda-graph", help="Launch a captured graph.")] = False,
    transfers: Annotated[Switch, loop(help="Copy inputs and outputs. Default: on.")] = None,
    spin_wait: Annotated[Switch, loop(help="Busy-wait for the GPU. Default: on.")] = None,
    streams: Annotated[Count, loop(metavar="N", help="Contexts that run at once.")] = None,
    optimization_profile: Annotated[Count, loop(metavar="N", help="Which profile to run.")] = None,
) -> None:
    """Only its signature is used."""


_FLAGS = inspect.signature(declare).parameters


def with_some_model_flags(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return partial(with_model_flags, names=names)


def with_model_flags(
    command: Callable[..., None], names: Collection[str] = _FLAGS.keys()
) -> Callable[..., None]:
    """Shows Typer the flags in place of the command's `**flags`."""
    signature = inspect.signature(command)
    own = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
    parameters = [*own, *(_FLAGS[name] for name in names if name not in signature.parameters)]
    command.__dict__["__signature__"] = signature.replace(parameters=parameters)
    command.__annotations__ = {p.name: p.annotation for p in parameters}
    return command


def parse_flags(text: str) -> dict[str, Any]:
    """The flags within one argument, as keywords of the Python API."""
    app = Typer(add_completion=False)
    app.command(add_help_option=False)(declare)
    try:
        context = get_command(app).make_context("", shlex.split(text))
    except Exception as error:  # Typer's own errors move between its releases.
        cause = getattr(error, "format_message", error.__str__)()
        raise InputError(f"Cannot read the flags {text!r}: {cause}") from error
    return given(context.params)


def given(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that were passed, as keywords of the Python API."""
    keywords = {
        name: value
        for name, value in flags.items()
        if value is not _FLAGS[name].default and value not in ([], ())
    }
    for name in (name for name in keywords if name.endswith("shapes")):
        keywords[name] = ",".join(keywords[name])
    if entries := keywords.get("provider_options"):
        if odd := [entry for entry in entries if "=" not in entry]:
            raise InputError(f"--provider-options takes KEY=VALUE, not {odd[0]!r}.")
        keywords["provider_options"] = dict(entry.split("=", 1) for entry in entries)
    return keywords
