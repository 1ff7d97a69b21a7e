"""`steadyrt bench`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import steadyrt
from steadyrt.cli.shared import Debug, Json, Output, Timeout, exit_codes, show
from steadyrt.errors import InputError, Interrupted, RunError

Text = str | None
Number = float | None
Count = int | None
Switch = bool | None

stop = partial(Option, rich_help_panel="When to stop")
data = partial(Option, rich_help_panel="Inputs")
ort = partial(Option, rich_help_panel="ONNX Runtime")
trt = partial(Option, rich_help_panel="TensorRT build")
loop = partial(Option, rich_help_panel="TensorRT run")


def bench(
    model: Annotated[
        str, Argument(help="An .onnx or .engine file, or demo:tiny, cnn, resnet50 or encoder.")
    ],
    backend: Annotated[
        Text,
        Option(
            metavar="NAME",
            help="tensorrt, tensorrt-rtx or onnxruntime. Default: the best that works.",
        ),
    ] = None,
    device: Annotated[Count, Option(metavar="N", help="Which GPU, as CUDA numbers them.")] = None,
    optimization_level: Annotated[
        Count, Option(metavar="N", help="0 to 5 for TensorRT, 0 to 3 for ONNX Runtime.")
    ] = None,
    telemetry: Annotated[bool, Option(help="Sample the GPU's clocks.")] = True,
    as_json: Json = False,
    output: Output = None,
    timeout: Timeout = None,
    debug: Debug = False,
    precision: Annotated[
        Text, stop(metavar="PERCENT", help="The interval to reach. Default: 1%.")
    ] = None,
    max_time: Annotated[
        Number, stop(metavar="SECONDS", help="The time for all runs, after the build. Default: 30.")
    ] = None,
    runs: Annotated[Count, stop(metavar="N", help="Make exactly this many runs instead.")] = None,
    run_time: Annotated[Number, stop(metavar="SECONDS", help="Fix each run's length.")] = None,
    shapes: Annotated[
        Text, data(metavar="SPEC", help="As in trtexec: a:1x3x224x224,b:1x8.")
    ] = None,
    inputs: Annotated[
        list[str] | None,
        data(
            metavar="PATH", help="An .npy, .npz or raw file, or a folder; or NAME:PATH. Repeatable."
        ),
    ] = None,
    seed: Annotated[Count, data(metavar="N", help="For random inputs. Default: 0.")] = None,
    threads: Annotated[Count, ort(metavar="N", help="Threads within an operator.")] = None,
    provider: Annotated[Text, ort(metavar="NAME", help="cpu (default), cuda or tensorrt.")] = None,
    provider_options: Annotated[
        list[str] | None, ort(metavar="KEY=VALUE", help="A GPU provider's own option. Repeatable.")
    ] = None,
    min_shapes: Annotated[Text, trt(metavar="SPEC", help="The profile's smallest.")] = None,
    opt_shapes: Annotated[Text, trt(metavar="SPEC", help="The shapes to tune for.")] = None,
    max_shapes: Annotated[Text, trt(metavar="SPEC", help="The profile's largest.")] = None,
    fp16: Annotated[bool, trt("--fp16", help="Allow FP16 (before TensorRT 11).")] = False,
    bf16: Annotated[bool, trt("--bf16", help="Allow BF16 (TensorRT 10).")] = False,
    int8: Annotated[bool, trt("--int8", help="Allow INT8 (before TensorRT 11).")] = False,
    no_tf32: Annotated[bool, trt("--no-tf32", help="Forbid TF32.")] = False,
    strongly_typed: Annotated[
        bool, trt("--strongly-typed", help="Keep the model's types.")
    ] = False,
    workspace_mib: Annotated[Number, trt(metavar="MIB", help="The workspace limit.")] = None,
    timing_iterations: Annotated[
        Count, trt(metavar="N", help="Timings a tactic. Default: 8.")
    ] = None,
    timing_cache: Annotated[Path | None, trt(metavar="FILE", help="Read this cache.")] = None,
    save_timing_cache: Annotated[Path | None, trt(metavar="FILE", help="Write the cache.")] = None,
    save_engine: Annotated[Path | None, trt(metavar="FILE", help="Write the engine.")] = None,
    plugins: Annotated[
        list[str] | None, trt(metavar="FILE", help="A plugin library. Repeatable.")
    ] = None,
    version_compatible: Annotated[
        bool, trt("--version-compatible", help="Build or load an engine that carries its runtime.")
    ] = False,
    pipelined: Annotated[
        bool, loop("--pipelined", help="Two queries in flight, as in trtexec. Default: one.")
    ] = False,
    cuda_graph: Annotated[bool, loop("--cuda-graph", help="Launch a captured graph.")] = False,
    transfers: Annotated[Switch, loop(help="Copy inputs and outputs. Default: on.")] = None,
    spin_wait: Annotated[Switch, loop(help="Busy-wait for the GPU. Default: on.")] = None,
    streams: Annotated[Count, loop(metavar="N", help="Contexts that run at once.")] = None,
    optimization_profile: Annotated[Count, loop(metavar="N", help="Which profile to run.")] = None,
) -> None:
    """Measure latency and throughput, with intervals, over several fresh processes."""
    keywords: dict[str, Any] = {
        name: value for name, value in locals().items() if value is not False
    }
    keywords |= {"telemetry": telemetry, "transfers": transfers, "spin_wait": spin_wait}
    for name in ("as_json", "debug"):
        keywords.pop(name, None)
    with exit_codes(debug, as_json):
        keywords["provider_options"] = _pairs(provider_options or [])
        try:
            record = steadyrt.bench(progress=True, **keywords)
        except (Interrupted, RunError) as error:
            if error.record:
                show(error.record, as_json)
            raise
        show(record, as_json)


def _pairs(entries: list[str]) -> dict[str, str]:
    if odd := [entry for entry in entries if "=" not in entry]:
        raise InputError(f"--provider-options takes KEY=VALUE, not {odd[0]!r}.")
    return dict(entry.split("=", 1) for entry in entries)
