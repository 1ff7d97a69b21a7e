"""What this machine would build with, and which of a lock's builds is for it."""

import shlex
from functools import partial
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
from msgspec import structs

from steadyrt.analysis.verification import Locked
from steadyrt.backends.cuda.presence import has_gpu
from steadyrt.backends.pinning import BackendInfo, Pinning
from steadyrt.backends.protocol import Task, Unusable
from steadyrt.backends.registry import choose_backend
from steadyrt.demos.catalogue import PREFIX
from steadyrt.errors import InputError
from steadyrt.formats.files import path_text, sha256
from steadyrt.formats.input_sources import Source
from steadyrt.formats.lock_file import OF_THE_MACHINE, locked_options, read_lock
from steadyrt.formats.onnx_model import read_onnx
from steadyrt.records.build import Model
from steadyrt.records.lock import SELECTOR, Entry, Lock, Target
from steadyrt.records.options import CACHE_OPTIONS, LOOP_OPTIONS, Options, flags, spelled
from steadyrt.runner.built_model import Request, find_model
from steadyrt.runner.given_inputs import format_literal
from steadyrt.runner.jobs import describe_model, with_demo
from steadyrt.runner.process import FIRST_LOAD_LIMIT_S
from steadyrt.runner.supervisor import Watch, run_job
from steadyrt.runner.work_folder import work_folder
from steadyrt.runner.worker import Link
from steadyrt.telemetry.environment import describe_environment

_STILL_THE_USERS = OF_THE_MACHINE.difference(CACHE_OPTIONS)
_YOUR_INPUTS = "YOUR_INPUT_FILES"


class NotLockable(InputError):
    """The model or its backend has no build to lock."""


class TargetInfo(NamedTuple):
    model: Model
    files: list[Path]
    target: Target
    outlook: BackendInfo


def _detect_target(task: Task, demo: str | None, _: Link) -> TargetInfo:
    task = with_demo(task, demo)
    external = read_onnx(task.model.path).external_data if task.model.kind == "onnx" else []
    name, backend, findings = choose_backend(task)
    if not hasattr(backend, "outlook"):
        raise NotLockable(f"The {name} backend cannot be locked.")
    outlook = cast(Pinning, backend).outlook()
    build = outlook.build
    build.findings += findings
    target = Target(
        device=build.device.name if build.device else describe_environment().cpu or "a CPU",
        compute_capability=build.device.compute_capability if build.device else None,
        backend=build.backend,
        provider=outlook.settled.get("provider"),
        library=build.library,
        library_version=build.library_version,
    )
    return TargetInfo(
        describe_model(task, demo, external), [task.model.path, *external], target, outlook
    )


def detect_target(request: Request) -> TargetInfo:
    """In a worker, and without building."""
    model = find_model(request.model)
    if model.kind == "engine":
        raise NotLockable(f"{request.model} is built already. A lock goes with its ONNX model.")
    demo = request.model if request.model.startswith(PREFIX) else None
    with work_folder() as folder:
        job = partial(_detect_target, Task(model, request.options, folder), demo)
        return run_job(job, "Reading the model", Watch(request.timeout_s or FIRST_LOAD_LIMIT_S))


def is_for(lock: Lock, here: TargetInfo) -> bool:
    ours, theirs = (
        (model.kind, model.sha256, model.external_data_sha256) for model in (here.model, lock.model)
    )
    return ours == theirs and here.outlook.build.weights_sha256 == lock.weights_sha256


def plugin_digests(options: Options) -> list[str]:
    """One that the loader has to search for goes by its name."""
    paths = map(Path, (*options.plugins, *options.dynamic_plugins))
    return sorted(sha256(path) if path.is_file() else path.name for path in paths)


def with_lock(request: Request, path: Path, *, same_inputs: bool = False) -> Request:
    """The request for this machine's build in the lock, or the reason why there is none."""
    lock, source = read_lock(path), path_text(path)
    entry = _entry(lock, source, request)
    locked, given = locked_options(entry, source), request.options
    fixed = given.given() - LOOP_OPTIONS - _STILL_THE_USERS - {"backend"}
    if clash := [name for name in fixed if getattr(given, name) != getattr(locked, name)]:
        raise InputError(f"{source} decides {flags(clash)}. Drop that, or make another lock.")
    if plugin_digests(given) != entry.plugins_sha256:
        raise InputError(
            f"The build in {source} had other plugins: {len(entry.plugins_sha256)}. A lock loads "
            "no code, so pass the same files with --plugins."
        )
    if entry.own_inputs and not request.sources:
        raise InputError(f"{source} was made with --inputs, and holds no values. Pass them again.")
    options = structs.replace(locked, **given.given_values(but={"backend"}))
    return request._replace(options=options, locked=Locked(entry, source, same_inputs))


def check_cache_export(request: Request) -> None:
    """Refuse to save a lock's timing cache that would not give the locked tactics."""
    if request.locked and request.locked.entry.pins.means == SELECTOR:
        command = _command(request, request.locked.source, request.locked.entry)
        raise InputError(
            f"The timing cache in {request.locked.source} would not give the locked build: an "
            "algorithm selector holds the layers' tactics, and TensorRT then leaves them out of "
            f"the cache. Save the engine instead, or lock by the cache alone: {command} "
            "--no-selector --replace"
        )


def _entry(lock: Lock, source: str, request: Request) -> Entry:
    seen: dict[str, TargetInfo | Unusable] = {}
    for entry in sorted(lock.entries, key=lambda entry: not entry.target.is_gpu):
        target = entry.target
        # A GPU that the lock does not know is no reason to fall back to the CPU.
        if not target.is_gpu and any(found.is_gpu for found in _targets(seen)):
            break
        if not _fits_flags(target, request.options):
            continue
        if not target.is_gpu:
            _refuse_cpu_for_gpu(source, target, seen)
        options = Options(
            backend=target.backend,
            provider=target.provider,
            seed=locked_options(entry, source).seed,
            device=request.options.device if target.is_gpu else None,
        )
        if (key := repr(options)) not in seen:
            try:
                seen[key] = detect_target(request._replace(options=options))
            except Unusable as error:
                seen[key] = error
        if not isinstance(here := seen[key], TargetInfo):
            continue
        if not is_for(lock, here):
            what = "has other weights" if lock.model.kind == "factory" else "has other contents"
            raise InputError(
                f"{source} is for another model: {request.model} {what} than {lock.model.name} "
                f"had. To lock this one: {_command(request, source, entry)} --replace"
            )
        if here.target == target:
            return entry
    raise _no_entry(lock, source, request, seen)


def _refuse_cpu_for_gpu(source: str, cpu: Target, seen: dict[str, TargetInfo | Unusable]) -> None:
    """Refuse the CPU's build if the GPU's could not be tried on a machine that has a GPU."""
    errors = [found for found in seen.values() if isinstance(found, Unusable)]
    if errors and has_gpu():
        chosen = spelled({"backend": cpu.backend, "provider": cpu.provider or "cpu"})
        raise InputError(
            f"This machine has a GPU, but the GPU's build in {source} cannot be made: "
            f"{str(errors[0]).rstrip('.')}. For the CPU's build, pass {' '.join(chosen)}."
        )


def _fits_flags(target: Target, given: Options) -> bool:
    backend = given.backend or "auto"
    named = backend == "auto" or target.backend.startswith(backend)
    return named and given.provider in (None, target.provider)


def _targets(seen: dict[str, TargetInfo | Unusable]) -> list[Target]:
    return [here.target for here in seen.values() if isinstance(here, TargetInfo)]


def _no_entry(
    lock: Lock, source: str, request: Request, seen: dict[str, TargetInfo | Unusable]
) -> InputError:
    found = _targets(seen)
    why = (
        f"This is {found[0]}." if found else str(next(iter(seen.values()), "None fits the flags."))
    )
    held = "; ".join(str(entry.target) for entry in lock.entries) or "nothing"
    backends = {target.backend for target in found}
    like = next((entry for entry in lock.entries if entry.target.backend in backends), None)
    return InputError(
        f"{source} has no build for this machine. It holds: {held}. {why.rstrip('.')}. "
        f"To add this device: {_command(request, source, like)}"
    )


def _command(request: Request, source: str, like: Entry | None) -> str:
    """With the flags of an earlier search, where those suit this machine, and the user's files."""
    words = ["steadyrt", "lock", request.model, "--lock", source, *(like.searched if like else [])]
    own = request.options.given_values().items()
    words += spelled({name: value for name, value in own if name in _STILL_THE_USERS})
    inputs = [_spelled_source(one) for one in request.sources]
    if like and like.own_inputs and not inputs:
        inputs = [_YOUR_INPUTS]
    return shlex.join([*words, *(word for text in inputs for word in ("--inputs", text))])


def _spelled_source(source: Source) -> str:
    values = path_text(source.values) if isinstance(source.values, Path) else _YOUR_INPUTS
    if source.is_literal:
        values = format_literal(np.asarray(source.values))
    return f"{source.name}:{values}" if source.name else values
