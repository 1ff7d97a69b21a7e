"""Finding backends, and choosing one for a task."""

from importlib import import_module
from importlib.metadata import entry_points
from typing import NamedTuple, cast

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
_ALIASES = {
    "ort": "onnxruntime",
    "trt": "tensorrt",
    "tensorrt_rtx": "tensorrt-rtx",
    "pytorch": "torch",
}
_BEST_FIRST = ("tensorrt", "onnxruntime", "torch")
_COMMON_OPTIONS = {"backend", "shapes", "seed"}
_KINDS = {
    "onnx": "an onnx file",
    "engine": "an engine file",
    "pt2": "a PyTorch program",
    "factory": "a PyTorch factory",
}


class Choice(NamedTuple):
    name: str
    backend: Backend
    findings: list[Finding]


def canonical_name(name: str) -> str:
    return _ALIASES.get(name, name)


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
    return sorted(entry_points(group=ENTRY_POINT_GROUP).names - {*_BUILT_IN, *_ALIASES, "auto"})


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
    if isinstance(found, type) and issubclass(found, extend.Backend):
        return cast(type[Backend], adapt(name, found))
    # One on the private protocol has a loop of its own, and may break with any release.
    if not hasattr(found, "MODEL_KINDS"):
        raise Unusable(f"The {name} backend, {point.value}, is no steadyrt.extend.Backend.")
    return cast(type[Backend], found)


def choose_backend(task: Task) -> Choice:
    """The backend that was asked for, or else the best one that can do all that was asked."""
    asked = task.options.backend
    if asked and asked != "auto":
        names = [canonical_name(asked)]
    else:
        names = [name for name in _BEST_FIRST if task.model.kind in backend_class(name).MODEL_KINDS]
    misfits = {name: _misfit(name, task) for name in names}
    failures: dict[str, Unusable] = {}
    for name in (name for name in names if not misfits[name]):
        try:
            backend = backend_class(name)(name, task)
        except Unusable as error:
            failures[name] = error
            continue
        broken = {n: e for n, e in failures.items() if not isinstance(e, NotInstalled)}
        return Choice(name, backend, [_passed_over(n, e, name) for n, e in broken.items()])
    missing = failures and all(isinstance(error, NotInstalled) for error in failures.values())
    raise (NotInstalled if missing else Unusable if failures else InputError)(
        " ".join([*filter(None, misfits.values()), *map(str, failures.values())])
    )


def _misfit(name: str, task: Task) -> str | None:
    backend = backend_class(name)
    if task.model.kind not in backend.MODEL_KINDS:
        return f"The {name} backend cannot run {task.model.name}, {_KINDS[task.model.kind]}."
    if foreign := task.options.given() - _COMMON_OPTIONS - backend.OPTIONS:
        return f"The {name} backend does not support {flags(foreign)}."
    return None


def _passed_over(name: str, error: Unusable, used: str) -> Finding:
    return Finding(
        id="backend-unusable",
        severity="warning",
        message=f"{name} is installed but cannot run, so {used} was used. {error}",
        remedy=f"Pass --backend={name} to make this an error, or --backend={used} to accept it.",
    )
