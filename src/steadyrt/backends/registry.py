"""Finding backends, and choosing one for a task."""

from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import NamedTuple, cast

from steadyrt.backends.cuda.driver import has_gpu
from steadyrt.backends.protocol import (
    BackendUnavailable,
    BaseBackend,
    BuildTask,
    NotInstalled,
    Unsupported,
)
from steadyrt.errors import InputError
from steadyrt.records.finding import Finding
from steadyrt.records.options import flags

ENTRY_POINT_GROUP = "steadyrt.backends"
_TENSORRT = "steadyrt.backends.tensorrt.backend:TensorRt"
_BUILT_IN = {
    "tensorrt": _TENSORRT,
    "tensorrt-rtx": _TENSORRT,
    "onnxruntime": "steadyrt.backends.onnxruntime.backend:OnnxRuntime",
    "torch": "steadyrt.backends.torch.backend:Torch",
}
_COMMON_OPTIONS = {"backend", "shapes", "seed"}
_KINDS = {
    "onnx": "an ONNX file",
    "engine": "an engine file",
    "pt2": "a PyTorch program",
    "factory": "a PyTorch factory",
}


class ChosenBackend(NamedTuple):
    name: str
    backend: BaseBackend
    findings: list[Finding]


def backend_class(name: str) -> type[BaseBackend]:
    if name in _BUILT_IN:
        return cast(type[BaseBackend], resolve_name(_BUILT_IN[name]))
    if name not in (added := added_backends()):
        known = ", ".join([*_BUILT_IN, *added])
        raise InputError(f"There is no backend {name!r}. Choose from: {known}.")
    from steadyrt.backends.added import adapter_class

    return adapter_class(entry_points(group=ENTRY_POINT_GROUP)[name])


def added_backends() -> list[str]:
    """Return the names of the backends that other packages add, without importing them."""
    return sorted(entry_points(group=ENTRY_POINT_GROUP).names - {*_BUILT_IN, "auto"})


def choose_backend(task: BuildTask) -> ChosenBackend:
    """Open the requested backend, or else the default for this model on this machine."""
    name, kind = task.options.backend, task.model.kind
    if name and name != "auto":
        return _open(name, task)
    if kind != "onnx":
        return _open("tensorrt" if kind == "engine" else "torch", task)
    if not (task.trtexec_defaults or has_gpu()):
        try:
            return _open("onnxruntime", task)
        except Unsupported as error:
            why = "It is the default backend, because this machine has no NVIDIA GPU."
            raise BackendUnavailable(f"{error} {why}") from error
    try:
        # Open it first: if it is not installed, its options do not matter.
        tensorrt = backend_class("tensorrt")("tensorrt", task)
        _check_supported("tensorrt", task)
    except (BackendUnavailable, Unsupported) as error:
        if isinstance(error, NotInstalled) and not task.trtexec_defaults:
            return _without_tensorrt(task, error)
        flag = "--backend=onnxruntime" if task.trtexec_defaults else "--backend onnxruntime"
        where = "" if task.options.provider not in (None, "cpu") else " on the CPU"
        remedy = f"To run on ONNX Runtime{where} instead of TensorRT, pass {flag}."
        raise type(error)(f"{str(error).rstrip('.')}. {remedy}") from error
    return ChosenBackend("tensorrt", tensorrt, [])


def _open(name: str, task: BuildTask) -> ChosenBackend:
    _check_supported(name, task)
    return ChosenBackend(name, backend_class(name)(name, task), [])


def _check_supported(name: str, task: BuildTask) -> None:
    backend = backend_class(name)
    if task.model.kind not in backend.MODEL_KINDS:
        raise InputError(
            f"The {name} backend cannot run {task.model.name}, {_KINDS[task.model.kind]}."
        )
    if unsupported := task.options.given() - _COMMON_OPTIONS - backend.OPTIONS:
        raise Unsupported(f"The {name} backend does not support {flags(unsupported)}.")


def _without_tensorrt(task: BuildTask, missing: NotInstalled) -> ChosenBackend:
    try:
        choice = _open("onnxruntime", task)
    except Unsupported as error:
        raise NotInstalled(f"{error} {missing}") from error
    if task.options.provider:
        return choice
    remedy = f"{missing}. If you mean the CPU, pass --backend onnxruntime."
    return choice._replace(findings=[gpu_not_used(remedy)])


def gpu_not_used(remedy: str) -> Finding:
    message = "This ran on the CPU, although the machine has an NVIDIA GPU."
    return Finding("gpu-not-used", "warning", message, remedy)
