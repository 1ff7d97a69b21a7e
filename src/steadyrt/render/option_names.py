"""Puts the values of options into words, for readers who do not know the flags."""

from collections.abc import Mapping
from typing import Any

from steadyrt.records.options import Options

_PROVIDER_OPTION = "provider_options."
_NOUNS = {
    "optimization_level": "optimisation level",
    "optimization_profile": "optimisation profile",
    "build_cmd": "build command",
    "python": "Python",
    "deterministic": "deterministic algorithms",
    "aot": "AOTInductor",
    "cudnn_benchmark": "cuDNN autotuning",
    "fp16": "FP16",
    "bf16": "BF16",
    "int8": "INT8",
    "tf32": "TF32",
    "strongly_typed": "strong typing",
    "workspace_mib": "workspace",
    "version_compatible": "version compatibility",
    "dla_core": "DLA core",
    "gpu_fallback": "GPU fallback",
    "pipelined": "pipelining",
    "cuda_graph": "CUDA graph",
}
_COUNTED = {"threads": "thread", "streams": "stream", "timing_iterations": "timing iteration"}
_PHRASES: dict[str, dict[Any, str]] = {
    "backend": {
        "onnxruntime": "ONNX Runtime",
        "tensorrt": "TensorRT",
        "tensorrt-rtx": "TensorRT-RTX",
        "torch": "PyTorch",
        "trtexec": "trtexec",
    },
    "provider": {"cpu": "on the CPU", "cuda": "CUDA provider", "tensorrt": "TensorRT provider"},
    "compile": {None: "not compiled", "default": "compiled", "max-autotune": "max-autotune"},
    "best": {True: "any precision", False: "not every precision"},
}


def describe_options(values: Mapping[str, Any]) -> str:
    """Return words such as "batch 8, 2 threads, FP16", in the order given.

    A name that is no option, such as that of a dimension, is kept as it is spelled.
    """
    return ", ".join(_describe(name, value) for name, value in values.items())


def _describe(name: str, value: Any) -> str:
    if isinstance(value, Mapping) and value:
        return ", ".join(f"{key}={part}" for key, part in value.items())
    if name.startswith(_PROVIDER_OPTION):
        key = name.removeprefix(_PROVIDER_OPTION)
        return f"default {key}" if value is None else f"{key}={value}"
    if isinstance(value, list | tuple | Mapping):
        value = " and ".join(map(str, value)) or False
    if phrase := _PHRASES.get(name, {}).get(value):
        return phrase
    noun = name
    if name in Options.__struct_fields__:
        if name.startswith("no_"):
            name, value = name.removeprefix("no_"), not value
        noun = _NOUNS.get(name, name.replace("_", " "))
    if value is None:
        return f"default {noun}"
    if isinstance(value, bool):
        return noun if value else f"no {noun}"
    text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
    if name in _COUNTED:
        return f"1 {_COUNTED[name]}" if text == "1" else f"{text} {noun}"
    return f"{noun} {text} MiB" if name == "workspace_mib" else f"{noun} {text}"
