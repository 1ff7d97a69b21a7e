"""Opening and running an ONNX Runtime session on the requested provider, and on no other."""

import ctypes
import hashlib
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from functools import partial
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrt.backends.host_loop import HostRunner
from steadyrt.backends.probing import Probe
from steadyrt.backends.protocol import BackendUnavailable, BuildTask, NotInstalled
from steadyrt.backends.shape_ranges import ShapeRange, given_ranges
from steadyrt.errors import InputError, RunError
from steadyrt.formats.onnx_graph import with_outputs
from steadyrt.formats.onnx_model import read_onnx
from steadyrt.formats.shapes import format_shape
from steadyrt.records.columns import Tensors
from steadyrt.records.options import RANGE_OPTIONS, Options

PROVIDERS = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "tensorrt": "TensorrtExecutionProvider",
}
_LEVELS = ("ORT_DISABLE_ALL", "ORT_ENABLE_BASIC", "ORT_ENABLE_EXTENDED", "ORT_ENABLE_ALL")
_GRAPH_OPTION = {"cuda": "enable_cuda_graph", "tensorrt": "trt_cuda_graph_enable"}
_ERRORS_ONLY = 3
_NOT_IN_NUMPY = ("bfloat16", "float8")


def import_ort(provider: str) -> Any:
    """Import ONNX Runtime, and check that it has this provider."""
    try:
        import onnxruntime
    except ImportError as error:
        raise NotInstalled(
            f"ONNX Runtime cannot be imported ({error}). Run pip install onnxruntime, or on a "
            "Jetson install the onnxruntime-gpu wheel for your JetPack."
        ) from error
    if PROVIDERS[provider] in onnxruntime.get_available_providers():
        if provider != "cpu":
            _preload_libraries(onnxruntime)
        return onnxruntime
    remedy = "Uninstall onnxruntime and install onnxruntime-gpu."
    if {"onnxruntime", "onnxruntime-gpu"} <= {package.name for package in distributions()}:
        remedy = (
            "onnxruntime and onnxruntime-gpu are both installed, and overwrite each other. "
            "Uninstall both, then install onnxruntime-gpu."
        )
    raise NotInstalled(f"This ONNX Runtime has no {PROVIDERS[provider]}. {remedy}")


def _preload_libraries(ort: Any) -> str:
    """Load the CUDA libraries that pip installed. Return what it says of those that it cannot."""
    with redirect_stdout(io.StringIO()) as said:
        getattr(ort, "preload_dlls", int)()  # From 1.21.
    return " ".join(line for line in said.getvalue().splitlines() if "Failed to load" in line)


def asks_for_graph(options: Options) -> bool:
    """Return whether a provider option asks for a CUDA graph, which then means --cuda-graph."""
    return any(is_true(options.provider_options.get(name, "")) for name in _GRAPH_OPTION.values())


def is_true(value: str) -> bool:
    return value.lower() in ("1", "true")


class OrtSession(Probe):
    """An `InferenceSession`. All lanes share it, as a server's threads do."""

    def __init__(
        self,
        ort: Any,
        task: BuildTask,
        profile_to: Path | None = None,
        save_to: Path | None = None,
        expose: list[str] | None = None,
        stream: int | None = None,
        cuda_graph: bool = False,
    ) -> None:
        self._ort, self.exposed = ort, expose or []
        self.provider = provider = task.options.provider or "cpu"
        path, settings = task.model.path, _settings(ort, task, profile_to, save_to)
        model = with_outputs(path, expose) if expose else str(path)
        if expose:
            folder = "session.model_external_initializers_file_folder_path"
            settings.add_session_config_entry(folder, str(path.absolute().parent))
        try:
            providers = _providers(ort, task, self.exposed, stream, cuda_graph)
            self.handle = ort.InferenceSession(model, settings, providers, enable_fallback=0)
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise RunError(
                f"ONNX Runtime cannot load {path.name} on its {provider} provider: {error}"
            ) from error
        if PROVIDERS[provider] not in self.handle.get_providers():
            raise BackendUnavailable(
                f"ONNX Runtime could not start its {PROVIDERS[provider]} and would have fallen "
                "back to the CPU. Check the NVIDIA driver, and that the CUDA, cuDNN and TensorRT "
                "versions are those that this onnxruntime-gpu was built for. "
                f"{_preload_libraries(ort)}".strip()
            )
        self.handle.disable_fallback()

    def bind(self, sample: Tensors) -> Callable[[], list[Any]]:
        """Return a function that runs one query on this sample."""
        types = (value.type for value in (*self.handle.get_inputs(), *self.handle.get_outputs()))
        if not any(name in kind for kind in types for name in _NOT_IN_NUMPY):
            return partial(self.handle.run, None, sample)
        values = {name: self._to_value(array) for name, array in sample.items()}
        return partial(self.handle.run_with_ort_values, None, values)

    def name_outputs(self, results: list[Any]) -> Tensors:
        """Return the results by name. A sequence gives `boxes.0` and so on; maps give one table."""
        found = {}
        for output, value in zip(self.handle.get_outputs(), results, strict=True):
            if isinstance(value, np.ndarray):
                found[output.name] = value
            elif isinstance(value, dict):
                found[output.name] = np.array(list(value.values()))
            elif isinstance(value, list) and value and isinstance(value[0], dict):
                found[output.name] = np.array([list(row.values()) for row in value])
            elif isinstance(value, list):
                found |= {f"{output.name}.{index}": part for index, part in enumerate(value)}
            elif value is not None and value.is_tensor():
                found[output.name] = _to_array(value)
        return found

    def run(self, sample: Tensors, lane: int = 0, poison: int | None = None) -> Tensors:
        query = self.bind(sample)
        with query_errors():
            results = query()
        outputs = self.name_outputs(results)
        if poison is not None:
            # Binding fails unless every output is a tensor of numbers with a repeatable shape.
            with suppress(Exception):
                return self._run_poisoned(sample, outputs, poison)
        return outputs

    def _run_poisoned(self, sample: Tensors, like: Tensors, poison: int) -> Tensors:
        binding = self.handle.io_binding()
        outputs = {
            name: np.full(like[name].nbytes, poison, np.uint8)
            .view(like[name].dtype)
            .reshape(like[name].shape)
            for name in (output.name for output in self.handle.get_outputs())
        }
        kept_alive = []
        for bind, arrays in (
            (binding.bind_ortvalue_input, sample),
            (binding.bind_ortvalue_output, outputs),
        ):
            for name, array in arrays.items():
                kept_alive.append(self._to_value(array))
                bind(name, kept_alive[-1])
        self.handle.run_with_iobinding(binding)
        return outputs

    def _to_value(self, array: NDArray[Any]) -> Any:
        """Return an `OrtValue` that shares the array's memory."""
        from onnx.helper import np_dtype_to_tensor_dtype

        if not array.dtype.name.startswith(_NOT_IN_NUMPY):
            return self._ort.OrtValue.ortvalue_from_numpy(array)
        raw, kind = array.view(f"u{array.itemsize}"), np_dtype_to_tensor_dtype(array.dtype)
        return self._ort.OrtValue.ortvalue_from_numpy_with_onnx_type(raw, kind)


class SessionRunner(HostRunner):
    def __init__(self, session: OrtSession, samples: list[Tensors]) -> None:
        self.session = session.handle
        calls = [session.bind(sample) for sample in samples]
        super().__init__(calls, session.name_outputs, on_cpu=session.provider == "cpu")

    def query(self, sample: int = 0) -> None:
        with query_errors():
            super().query(sample)


def describe_session(ort: Any, task: BuildTask) -> dict[str, Any]:
    """Return the session's settings for another machine: without a device or a folder of ours."""
    settings, providers = _settings(ort, task, None, None), _providers(ort, task, [], None, False)
    for _, own in providers:
        for name in ("device_id", "trt_engine_cache_enable", "trt_engine_cache_path"):
            own.pop(name, None)
        if "trt_timing_cache_path" in own:
            own["trt_timing_cache_path"] = "."
    options = {
        "intra_op_num_threads": settings.intra_op_num_threads,
        "graph_optimization_level": settings.graph_optimization_level.name,
        "use_deterministic_compute": settings.use_deterministic_compute,
    }
    return {"session_options": options, "providers": providers}


def _settings(ort: Any, task: BuildTask, profile_to: Path | None, save_to: Path | None) -> Any:
    options, settings = task.options, ort.SessionOptions()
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
        # Weights of over 2 GiB can be saved only in a separate file.
        weights = "session.optimized_model_external_initializers_file_name"
        settings.add_session_config_entry(weights, f"{save_to.name}.weights")
    return settings


def _providers(
    ort: Any, task: BuildTask, exposed: list[str], stream: int | None, cuda_graph: bool
) -> list[tuple[str, dict[str, str]]]:
    provider, cuda = task.options.provider or "cpu", PROVIDERS["cuda"]
    if provider == "cpu":
        return [(PROVIDERS["cpu"], {})]
    # Without bound buffers, a graph would keep returning the outputs for the first input.
    given = {
        k: v for k, v in task.options.provider_options.items() if k not in _GRAPH_OPTION.values()
    }
    if cuda_graph:
        given[_GRAPH_OPTION[provider]] = "1" if provider == "cuda" else "True"
    device = {"device_id": str(task.options.device or 0)}
    if stream is not None:
        device["user_compute_stream"] = str(stream)
    if provider == "cuda":
        return [(cuda, device | given)]
    # Without the engine cache, every run would make its own build. Its key ignores which tensors
    # are outputs, so each set of them has its own folder.
    engines = task.folder / hashlib.sha256(repr(exposed).encode()).hexdigest()[:12]
    caches = {"trt_engine_cache_enable": "True"}
    caches["trt_engine_cache_path"] = str(engines if exposed else task.folder)
    if task.pinning:
        caches |= {"trt_timing_cache_enable": "True", "trt_timing_cache_path": str(task.folder)}
    fallback = [(cuda, device)] if cuda in ort.get_available_providers() else []
    return [(PROVIDERS["tensorrt"], device | caches | _profile(task) | given), *fallback]


def _profile(task: BuildTask) -> dict[str, str]:
    """Return the range of shapes as options of the TensorRT provider, which then builds once."""
    if not task.options.given() & RANGE_OPTIONS:
        return {}
    ranges = given_ranges(task.options, read_onnx(task.model.path).inputs)
    return {
        f"trt_profile_{end}_shapes": ",".join(
            f"{name}:{format_shape(getattr(one, end))}" for name, one in ranges.items()
        )
        for end in ShapeRange._fields
    }


@contextmanager
def query_errors() -> Iterator[None]:
    """Raise ONNX Runtime's errors as steadyrt's."""
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no base class.
        kind = InputError if "INVALID_ARGUMENT" in str(error) else RunError
        raise kind(f"ONNX Runtime cannot run the model on these inputs: {error}") from error


def _to_array(value: Any) -> NDArray[Any]:
    from onnx.helper import tensor_dtype_to_np_dtype

    array = np.empty(value.shape(), tensor_dtype_to_np_dtype(value.element_type()))
    if not array.dtype.name.startswith(_NOT_IN_NUMPY):
        return np.array(value.numpy())
    ctypes.memmove(array.ctypes.data, value.data_ptr(), array.nbytes)
    return array
