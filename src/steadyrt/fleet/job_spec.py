"""What every job of a command gets, and how its paths are translated for another machine."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from msgspec import Struct, structs

from steadyrt.demos.catalogue import PREFIX
from steadyrt.errors import InputError
from steadyrt.fleet.file_bundles import FileBundle, pack
from steadyrt.formats.input_sources import list_tensor_files
from steadyrt.formats.lock_file import MACHINE_OPTIONS, read_lock
from steadyrt.formats.onnx_model import read_onnx
from steadyrt.interface.config import ModelConfig
from steadyrt.interface.option_groups import FLEET_OPTIONS, FleetOptions
from steadyrt.runner import lifecycle
from steadyrt.runner.jobs import Request, find_model
from steadyrt.runner.targets import with_lock

T = TypeVar("T")
C = TypeVar("C", bound=ModelConfig)


class JobSpec(NamedTuple):
    request: Request
    selection: FleetOptions | None
    """Which devices to use. None is the local device."""
    reference: str | bool = False
    lock: Path | None = None
    """A lock in which each device finds its own build."""
    extra: tuple[str, ...] = ()
    """Further models or functions (FILE.py:NAME) that the jobs need."""

    def input_files(self) -> list[Path]:
        files = lifecycle.input_files(self.request)
        if isinstance(self.reference, str):
            files.append(find_model(self.reference).path)
        files += (find_model(name).path for name in self.extra)
        return [*files, self.lock] if self.lock else files

    def bundles(self) -> list[FileBundle]:
        """Return the files that another machine needs."""
        named = (self.lock and str(self.lock), *self.request.options.files())
        inputs = (s.values for s in self.request.sources if isinstance(s.values, Path))
        return [
            *_model_bundles(self.request.model),
            *(_model_bundles(self.reference) if isinstance(self.reference, str) else ()),
            *(bundle for name in self.extra for bundle in _model_bundles(name)),
            # If a plugin is given by name only, each machine's loader searches for it.
            *(pack(name) for name in named if name and Path(name).is_file()),
            *(pack(str(path), list_tensor_files(path), is_kept=False) for path in inputs),
        ]

    def with_paths(self, paths: Mapping[str, str]) -> "JobSpec":
        """Return the same with another machine's paths."""

        def moved(name: Any) -> Any:
            if isinstance(name, Path):
                return Path(moved(str(name)))
            if not isinstance(name, str):
                return tuple(map(moved, name)) if isinstance(name, tuple) else name
            factory = None if name in paths else _split_factory(name)
            return f"{moved(factory[0])}:{factory[1]}" if factory else paths.get(name, name)

        request, options = self.request, self.request.options
        files = {name: moved(getattr(options, name)) for name in MACHINE_OPTIONS}
        options = structs.replace(options, **files)
        sources = [source._replace(values=moved(source.values)) for source in request.sources]
        request = request._replace(model=moved(request.model), options=options, sources=sources)
        return JobSpec(
            request, self.selection, moved(self.reference), moved(self.lock), moved(self.extra)
        )


def to_job_spec(
    request: Request,
    config: ModelConfig,
    fleet: FleetOptions,
    lock: Path | None,
    reference: str | bool = False,
) -> JobSpec:
    """Return the spec. On a fleet, `lock` does not need to have a build for this machine."""
    if not config.given.keys() & FLEET_OPTIONS:
        return JobSpec(with_lock(request, lock) if lock else request, None, reference)
    if request.is_program:
        config.refuse_unused(FLEET_OPTIONS, "a program chooses its own device")
    if config.options.device is not None:
        raise InputError("--device is for one GPU of this machine. List the GPUs with --devices.")
    if lock:
        read_lock(lock)  # A damaged lock is refused once, and not by each device.
    return JobSpec(request, fleet, reference, lock)


def for_jobs(config: C) -> C:
    """Return the config without its inputs, which may be large. A job's request has them."""
    return structs.replace(config, given=dict.fromkeys(config.given), inputs=[])


def _split_factory(name: str) -> tuple[str, str] | None:
    file, _, function = name.rpartition(":")
    return (file, function) if file.endswith(".py") else None


def _model_bundles(name: str) -> Iterator[FileBundle]:
    model = find_model(name)
    if model.factory:
        if factory := _split_factory(name):
            yield pack(factory[0], in_place=True)
    elif not name.startswith(PREFIX):
        yield pack(name, read_onnx(model.path).external_data if model.kind == "onnx" else None)


def restore_paths(value: T, paths: Mapping[str, str]) -> T:
    """Return a result or message with the user's paths in place of another machine's."""

    def walk(part: Any) -> Any:
        if isinstance(part, str):
            for given, remote in sorted(paths.items(), key=lambda pair: -len(pair[1])):
                part = part.replace(remote, given)
            return part
        if isinstance(part, Struct):
            return structs.replace(part, **walk(structs.asdict(part)))
        if isinstance(part, dict):
            return {key: walk(inner) for key, inner in part.items()}
        if isinstance(part, list | tuple):
            return getattr(part, "_make", type(part))(map(walk, part))
        return part

    return cast(T, walk(value)) if paths else value
