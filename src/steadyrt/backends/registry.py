"""Finding backends, and choosing one for a task."""

from importlib import import_module
from importlib.metadata import entry_points
from typing import NamedTuple, cast

from steadyrt.backends.cuda.presence import has_gpu
from steadyrt.backends.protocol import Backend, NotInstalled, Task, Unusable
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
    "onnx": "an onnx file",
    "engine": "an engine file",
    "pt2": "a PyTorch program",
    "factory": "a PyTorch factory",
}


class _Unsupported(InputError):
    """A backend does not have an option."""


class Choice(NamedTuple):
    name: str
    backend: Backend
    findings: list[Finding]


def backend_class(name: str) -> type[Backend]:
    if name in _BUILT_IN:
        module, _, attribute = _BUILT_IN[name].partition(":")
        return cast(type[Backend], getattr(import_module(module), attribute))
    if name not in (added := added_backends()):
        known = ", ".join([*_BUILT_IN, *added])
        raise InputError(f"There is no backend {name!r}. Choose from: {known}.")
    return _added_class(name)


def added_backends() -> list[str]:
    """The names under which other packages offer theirs. None of them is imported."""
    return sorted(entry_points(group=ENTRY_POINT_GROUP).names - {*_BUILT_IN, "auto"})


def _added_class(name: str) -> type[Backend]:
    from steadyrt import extend
    from steadyrt.backends.added.backend import adapt

    point = entry_points(group=ENTRY_POINT_GROUP)[name]
    try:
        found = point.load()
    except Exception as error:  # Another package's import can raise anything.
        raise Unusable(
            f"The {name} backend cannot be imported from {point.value}: "
            f"{type(error).__name__}: {error}"
        ) from error
    if not (isinstance(found, type) and issubclass(found, extend.Backend)):
        raise Unusable(f"The {name} backend, {point.value}, is not a steadyrt.extend.Backend.")
    return cast(type[Backend], adapt(name, found))


def choose_backend(task: Task) -> Choice:
    """The backend that was asked for, or else the one for this model on this machine."""
    name, kind = task.options.backend, task.model.kind
    if name and name != "auto":
        return _open(name, task)
    if kind != "onnx":
        return _open("tensorrt" if kind == "engine" else "torch", task)
    if not (task.trtexec_defaults or has_gpu()):
        try:
            return _open("onnxruntime", task)
        except _Unsupported as error:
            why = "It is the default backend, because this machine has no NVIDIA GPU."
            raise Unusable(f"{error} {why}") from error
    try:
        # Whether it is installed comes first: if not, its options do not matter.
        tensorrt = backend_class("tensorrt")("tensorrt", task)
        _check_fit("tensorrt", task)
    except (Unusable, _Unsupported) as error:
        if isinstance(error, NotInstalled) and not task.trtexec_defaults:
            return _without_tensorrt(task, error)
        flag = "--backend=onnxruntime" if task.trtexec_defaults else "--backend onnxruntime"
        where = "" if task.options.provider not in (None, "cpu") else " on the CPU"
        remedy = f"To run on ONNX Runtime{where} instead of TensorRT, pass {flag}."
        raise type(error)(f"{str(error).rstrip('.')}. {remedy}") from error
    return Choice("tensorrt", tensorrt, [])


def _open(name: str, task: Task) -> Choice:
    _check_fit(name, task)
    return Choice(name, backend_class(name)(name, task), [])


def _check_fit(name: str, task: Task) -> None:
    backend = backend_class(name)
    if task.model.kind not in backend.MODEL_KINDS:
        raise InputError(
            f"The {name} backend cannot run {task.model.name}, {_KINDS[task.model.kind]}."
        )
    if foreign := task.options.given() - _COMMON_OPTIONS - backend.OPTIONS:
        raise _Unsupported(f"The {name} backend does not support {flags(foreign)}.")


def _without_tensorrt(task: Task, missing: NotInstalled) -> Choice:
    try:
        choice = _open("onnxruntime", task)
    except _Unsupported as error:
        raise NotInstalled(f"{error} {missing}") from error
    if task.options.provider:
        return choice
    remedy = f"{missing}. If you mean the CPU, pass --backend onnxruntime."
    return choice._replace(findings=[gpu_not_used(remedy)])


def gpu_not_used(remedy: str) -> Finding:
    message = "This ran on the CPU, though the machine has an NVIDIA GPU."
    return Finding("gpu-not-used", "warning", message, remedy)
