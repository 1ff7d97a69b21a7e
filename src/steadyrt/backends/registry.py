"""Finding backends, and choosing one for a task."""

from contextlib import suppress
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
    "trtexec": "steadyrt.backends.trtexec.backend:Trtexec",
    "onnxruntime": "steadyrt.backends.onnxruntime.backend:OnnxRuntime",
    "torch": "steadyrt.backends.torch.backend:Torch",
    "cmd": "steadyrt.backends.program.command:Command",
}
_COMMON_OPTIONS = {"python", "shapes", "batch", "seed"}
_KINDS = {
    "onnx": "an ONNX file",
    "engine": "an engine file",
    "pt2": "a PyTorch program",
    "factory": "a PyTorch factory",
    "program": "a program",
}


class ChosenBackend(NamedTuple):
    name: str
    backend: BaseBackend
    findings: list[Finding]


def backend_class(name: str) -> type[BaseBackend]:
    if name in _BUILT_IN:
        return cast(type[BaseBackend], resolve_name(_BUILT_IN[name]))
    if name not in (added := added_backends()):
        known = ", ".join(one for one in (*_BUILT_IN, *added) if one != "cmd")
        raise InputError(f"There is no backend {name!r}. Choose from: {known}.")
    from steadyrt.backends.added import adapter_class

    return adapter_class(entry_points(group=ENTRY_POINT_GROUP)[name])


def added_backends() -> list[str]:
    """Return the names of the backends that other packages add, without importing them."""
    return sorted(entry_points(group=ENTRY_POINT_GROUP).names - {*_BUILT_IN, "auto"})


def choose_backend(task: BuildTask) -> ChosenBackend:
    """Open the requested backend, or else the default for this model on this machine."""
    try:
        return _choose(task)
    except BackendUnavailable as error:
        if python := task.options.python:
            raise type(error)(f"In the environment of --python {python}: {error}") from error
        raise


def _choose(task: BuildTask) -> ChosenBackend:
    name, kind = task.options.backend, task.model.kind
    if name and name != "auto":
        return _open(name, task)
    if task.options.trtexec or kind == "program":
        return _open("cmd" if kind == "program" else "trtexec", task)
    if kind == "engine":
        try:
            return _open("tensorrt", task)
        except BackendUnavailable as error:
            if choice := _trtexec_instead(task, error):
                return choice
            raise
    if kind != "onnx":
        return _open("torch", task)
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
        if isinstance(error, BackendUnavailable) and (choice := _trtexec_instead(task, error)):
            return choice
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
    given = task.options.given() - {"backend"} - backend.OPTIONS
    if task.model.kind == "program" and given:
        raise Unsupported(
            f"{flags(given)} would have no effect on a program. Give it its own flags."
        )
    if unsupported := given - _COMMON_OPTIONS:
        raise Unsupported(f"The {name} backend does not support {flags(unsupported)}.")


def _trtexec_instead(task: BuildTask, cause: BackendUnavailable) -> ChosenBackend | None:
    """Open trtexec, if there is one that supports the task. The bindings cannot be used."""
    if task.trtexec_defaults or task.options.python or task.model.rtx_version:
        return None
    with suppress(NotInstalled, Unsupported):
        choice = _open("trtexec", task)
        message = "This ran through trtexec, since TensorRT's Python bindings are not installed."
        if not isinstance(cause, NotInstalled):
            message = f"This ran through trtexec, since TensorRT's Python bindings failed: {cause}"
        remedy = "--trtexec PATH names another one."
        return choice._replace(findings=[Finding("trtexec-used", "info", message, remedy)])
    return None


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
