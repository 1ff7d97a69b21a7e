"""Opening an ONNX Runtime session on the provider that was asked for, and on no other."""

from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from steadyrt.backends.protocol import NotInstalled, Task, Unusable
from steadyrt.errors import InputError, RunError
from steadyrt.formats.numbers import major_minor
from steadyrt.formats.onnx_graph import with_outputs
from steadyrt.records.build import Build

PROVIDERS = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "tensorrt": "TensorrtExecutionProvider",
}
CUDNN_SEARCH = "cudnn_conv_algo_search"
_LEVELS = ("ORT_DISABLE_ALL", "ORT_ENABLE_BASIC", "ORT_ENABLE_EXTENDED", "ORT_ENABLE_ALL")
_ERRORS_ONLY = 3


def import_onnxruntime() -> Any:
    try:
        import onnxruntime
    except ImportError as error:
        raise NotInstalled(
            f"ONNX Runtime cannot be imported ({error}). Run pip install onnxruntime, or on a "
            "Jetson install the onnxruntime-gpu wheel for your JetPack."
        ) from error
    return onnxruntime


def times_convolutions(build: Build) -> bool:
    """Whether cuDNN's EXHAUSTIVE search times anything. From 1.20 on it is a second heuristic."""
    return major_minor(build.library_version) < (1, 20)


def check_installed(ort: Any, provider: str) -> None:
    if PROVIDERS[provider] in ort.get_available_providers():
        return
    packages = {package.name for package in distributions()}
    if {"onnxruntime", "onnxruntime-gpu"} <= packages:
        remedy = (
            "onnxruntime and onnxruntime-gpu are both installed, and overwrite each other. "
            "Uninstall both, then install onnxruntime-gpu."
        )
    else:
        remedy = "Uninstall onnxruntime and install onnxruntime-gpu."
    raise NotInstalled(f"This ONNX Runtime has no {PROVIDERS[provider]}. {remedy}")


def open_session(
    ort: Any,
    task: Task,
    provider: str,
    profile_to: Path | None = None,
    save_to: Path | None = None,
    expose: list[str] | None = None,
) -> Any:
    """`expose` names tensors that become further outputs."""
    options, path = task.options, task.model.path
    settings = ort.SessionOptions()
    settings.log_severity_level = _ERRORS_ONLY
    settings.intra_op_num_threads = options.threads or 0
    settings.use_deterministic_compute = options.deterministic
    if options.optimization_level is not None:
        if options.optimization_level >= len(_LEVELS):
            raise InputError("ONNX Runtime's --optimization-level runs from 0 (none) to 3 (all).")
        level = _LEVELS[options.optimization_level]
        settings.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    if profile_to:
        settings.enable_profiling, settings.profile_file_prefix = True, str(profile_to)
    if save_to:
        settings.optimized_model_filepath = str(save_to)
        # Without a file of their own, weights of over 2 GiB cannot be saved.
        weights = "session.optimized_model_external_initializers_file_name"
        settings.add_session_config_entry(weights, f"{save_to.name}.weights")
    model = with_outputs(path, expose) if expose else str(path)
    if expose:
        folder = "session.model_external_initializers_file_folder_path"
        settings.add_session_config_entry(folder, str(path.absolute().parent))

    try:
        providers = _providers(ort, task, provider)
        session = ort.InferenceSession(model, settings, providers, enable_fallback=0)
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise RunError(
            f"ONNX Runtime cannot load {task.model.path.name} on its {provider} provider: {error}"
        ) from error
    if PROVIDERS[provider] not in session.get_providers():
        raise Unusable(
            f"ONNX Runtime could not start its {PROVIDERS[provider]} and would have fallen back "
            "to the CPU. Check the NVIDIA driver, and that the CUDA, cuDNN and TensorRT versions "
            "are those that this onnxruntime-gpu was built for."
        )
    session.disable_fallback()
    return session


def _providers(ort: Any, task: Task, provider: str) -> list[tuple[str, dict[str, str]]]:
    own = task.options.provider_options
    if provider == "cpu":
        return [(PROVIDERS["cpu"], {})]
    device = {"device_id": str(task.options.device or 0)}
    if provider == "cuda":
        return [(PROVIDERS["cuda"], device | own)]
    # Without the engine cache, every run would make a build of its own.
    one_build = {"trt_engine_cache_enable": "True", "trt_engine_cache_path": str(task.folder)}
    if task.pinning:
        one_build |= {"trt_timing_cache_enable": "True", "trt_timing_cache_path": str(task.folder)}
    rest = [(PROVIDERS["cuda"], device)] * (PROVIDERS["cuda"] in ort.get_available_providers())
    return [(PROVIDERS["tensorrt"], device | one_build | own), *rest]
