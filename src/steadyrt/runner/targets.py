"""Finds the device and library that this machine builds with, and the lock's entry for them."""

import shlex
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec import structs

from steadyrt.analysis.verification import LockedEntry
from steadyrt.backends.cuda.driver import has_gpu
from steadyrt.backends.pinning import BackendInfo, Pinning
from steadyrt.backends.program.gpus import list_gpus
from steadyrt.backends.protocol import BackendUnavailable
from steadyrt.backends.registry import choose_backend
from steadyrt.errors import InputError
from steadyrt.formats.files import path_text, sha256
from steadyrt.formats.lock_file import MACHINE_OPTIONS, locked_options, read_lock
from steadyrt.records.build import Model
from steadyrt.records.lock import SELECTOR, Entry, Lock, Target
from steadyrt.records.options import CACHE_OPTIONS, LOOP_OPTIONS, Options, flags, spelled
from steadyrt.runner.built_model import FIRST_LOAD_LIMIT_S
from steadyrt.runner.input_values import format_literal
from steadyrt.runner.jobs import Request, find_model, read_model
from steadyrt.runner.supervisor import Watch, run_job, work_folder
from steadyrt.runner.worker import Link
from steadyrt.telemetry.environment import describe_environment

# A lock does not set these.
_USER_OPTIONS = MACHINE_OPTIONS.difference(CACHE_OPTIONS)
_SIZES = {"shapes", "batch"}
_YOUR_INPUTS = "YOUR_INPUT_FILES"


class NotLockable(InputError):
    """The model or its backend has no build to lock."""


class TargetInfo(NamedTuple):
    model: Model
    files: list[Path]
    target: Target
    backend_info: BackendInfo


def _detect_job(request: Request, folder: Path, _: Link) -> TargetInfo:
    task, model, files, _inputs = read_model(request, folder)
    _name, backend, findings = choose_backend(task)
    info = Pinning.require(backend, NotLockable).info()
    build = info.build
    build.findings += findings
    # Which device a program uses is not known before it starts.
    devices = [gpu.device for gpu in list_gpus()] if request.is_program else [build.device]
    names = " or ".join(sorted({device.name for device in devices if device}))
    target = Target(
        device=names or describe_environment().cpu or "a CPU",
        compute_capability=build.device.compute_capability if build.device else None,
        backend=build.backend,
        provider=info.defaults.get("provider"),
        library=build.library,
        library_version=build.library_version,
    )
    return TargetInfo(model, files, target, info)


def detect_target(request: Request) -> TargetInfo:
    """Return what this machine would build with. A worker finds it out without building."""
    if find_model(request.model).kind == "engine":
        raise NotLockable(f"{request.model} is built already. Give the ONNX model instead.")
    with work_folder() as folder:
        job = partial(_detect_job, Request(request.model, request.options, []), folder)
        watch = Watch(request.timeout_s or FIRST_LOAD_LIMIT_S)
        return run_job(job, "Reading the model", watch, python=request.options.python)


def is_for_model(lock: Lock, info: TargetInfo) -> bool:
    """Return whether the lock was made for this model, with these weights."""
    identity = attrgetter("kind", "sha256", "external_data_sha256")
    same_weights = info.backend_info.build.weights_sha256 == lock.weights_sha256
    return same_weights and identity(info.model) == identity(lock.model)


def plugin_digests(options: Options) -> list[str]:
    """Return each plugin's digest, or its name if the loader has to search for the file."""
    paths = map(Path, (*options.plugins, *options.dynamic_plugins))
    return sorted(sha256(path) if path.is_file() else path.name for path in paths)


def with_lock(request: Request, path: Path, *, same_inputs: bool = False) -> Request:
    """Return the request for this machine's build in the lock, or raise if there is none."""
    lock, source = read_lock(path), path_text(path)
    entry = _find_entry(lock, source, request)
    locked, given = locked_options(entry, source), request.options
    fixed = given.given() - LOOP_OPTIONS - _USER_OPTIONS - {"backend"}
    if entry.in_range and fixed & _SIZES:
        fixed, locked = fixed - _SIZES, structs.replace(locked, **dict.fromkeys(_SIZES))
    if clash := [name for name in fixed if getattr(given, name) != getattr(locked, name)]:
        raise InputError(f"{source} sets {flags(clash)}. Drop that, or make another lock.")
    if plugin_digests(given) != entry.plugins_sha256:
        raise InputError(
            f"The build in {source} had other plugins ({len(entry.plugins_sha256)} in all). A lock "
            "loads no code, so pass the same files with --plugins."
        )
    found = LockedEntry(entry, source, same_inputs)
    if entry.own_inputs and not (request.sources or found.needs_no_inputs):
        raise InputError(f"{source} was made with --inputs but stores no values. Pass them again.")
    options = structs.replace(locked, **given.given_values(but={"backend"}))
    return request._replace(options=options, locked=found)


def check_cache_export(request: Request) -> None:
    """Refuse to save a lock's timing cache that would not give the locked tactics."""
    if request.locked and request.locked.entry.pins.means == SELECTOR:
        command = _command(request, request.locked.source, request.locked.entry)
        raise InputError(
            f"The timing cache in {request.locked.source} would not give the locked build: an "
            "algorithm selector sets the layers' tactics, and TensorRT then leaves them out of "
            f"the cache. Save the engine instead, or lock by the cache alone: {command} "
            "--no-selector --replace"
        )


def _find_entry(lock: Lock, source: str, request: Request) -> Entry:
    detected: dict[str, TargetInfo] = {}
    errors: dict[str, str] = {}
    backend = request.options.backend or ("trtexec" if request.options.trtexec else "auto")
    programs = {name: getattr(request.options, name) for name in ("python", "trtexec")}
    for entry in sorted(lock.entries, key=lambda entry: not entry.target.is_gpu):
        target = entry.target
        # A GPU that the lock does not know is no reason to fall back to the CPU.
        if not target.is_gpu and any(info.target.is_gpu for info in detected.values()):
            break
        has_backend = backend == "auto" or target.backend.startswith(backend)
        if not has_backend or request.options.provider not in (None, target.provider):
            continue
        if not target.is_gpu and errors and has_gpu():
            for_cpu = spelled({"backend": target.backend, "provider": target.provider or "cpu"})
            raise InputError(
                f"This machine has a GPU, but the GPU's build in {source} cannot be made: "
                f"{next(iter(errors.values()))}. For the CPU's build, pass {' '.join(for_cpu)}."
            )
        options = Options(
            backend=target.backend,
            provider=target.provider,
            seed=locked_options(entry, source).seed,
            device=request.options.device if target.is_gpu else None,
            **programs,
        )
        if (key := repr(options)) not in detected and key not in errors:
            try:
                detected[key] = detect_target(request._replace(options=options))
            except BackendUnavailable as error:
                errors[key] = str(error).rstrip(".")
        if key in detected and not is_for_model(lock, detected[key]):
            what = "weights" if lock.model.kind == "factory" else "contents"
            locked = "it" if lock.model.name == Path(request.model).name else lock.model.name
            raise InputError(
                f"{source} is for another model: {request.model} has other {what} than "
                f"{locked} had when it was locked. To lock this one: "
                f"{_update_command(request, source, entry)}"
            )
        if key in detected and detected[key].target == target:
            if entry.outdated:
                raise InputError(
                    f"{source} was updated for this model, but not yet for "
                    f"{target}. Run: {_update_command(request, source, entry)}"
                )
            return entry

    found = [info.target for info in detected.values()]
    why = f"This is {found[0]}" if found else next(iter(errors.values()), "None fits the flags")
    listed = "; ".join(str(entry.target) for entry in lock.entries) or "nothing"
    backends = {target.backend for target in found}
    similar = next((entry for entry in lock.entries if entry.target.backend in backends), None)
    remedy = f"To add this device: {_command(request, source, similar)}"
    if older := [e for e in lock.entries if any(map(e.target.is_like, found))]:
        remedy = f"To add this version: {_update_command(request, source, older[0])}"
    raise InputError(
        f"{source} has no build for this machine. It contains: {listed}. {why}. {remedy}"
    )


def _update_command(request: Request, source: str, entry: Entry) -> str:
    """Return the command that keeps the entry's choices. A program's cache cannot be kept."""
    if request.is_program:
        return f"{_command(request, source, entry)} --replace"
    return _command(request, source, structs.replace(entry, searched=["--update"]))


def _command(request: Request, source: str, similar: Entry | None) -> str:
    """Return a lock command with the flags of a similar entry's search, and the user's files."""
    given = request.options.given_values().items()
    words = [*(similar.searched if similar else [])]
    words += spelled({name: value for name, value in given if name in _USER_OPTIONS})
    if similar and similar.own_inputs and not request.sources:
        words += ["--inputs", _YOUR_INPUTS]
    return shlex.join(lock_command(request, source, words))


def lock_command(request: Request, lock: str, words: list[str]) -> list[str]:
    """Return the `steadyrt lock` command with these flags, for the request's model and inputs."""
    command = ["steadyrt", "lock", request.model, "--lock", lock, *words]
    for source in request.sources:
        values = path_text(source.values) if isinstance(source.values, Path) else _YOUR_INPUTS
        if source.is_literal:
            values = format_literal(np.asarray(source.values))
        command += ["--inputs", f"{source.name}:{values}" if source.name else values]
    return command
