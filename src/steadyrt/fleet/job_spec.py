"""What every job of an experiment is told, and how its paths read on another machine."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from msgspec import Struct, structs

from steadyrt.demos.catalogue import PREFIX
from steadyrt.fleet.file_bundles import FileBundle, pack
from steadyrt.formats.onnx_model import read_onnx
from steadyrt.formats.tensor_files import list_tensor_files
from steadyrt.runner.built_model import Request, find_model

T = TypeVar("T")


class JobSpec(NamedTuple):
    request: Request
    lock: str | None = None
    """Each device finds its own build in it."""
    reference: str | bool = False

    def parcels(self) -> list[FileBundle]:
        named = (self.lock, *self.request.options.files())
        inputs = (s.values for s in self.request.sources if isinstance(s.values, Path))
        return [
            *_model_parcels(self.request.model),
            *(_model_parcels(self.reference) if isinstance(self.reference, str) else ()),
            # A plugin's bare name is for each machine's loader to look up.
            *(pack(name) for name in named if name and Path(name).is_file()),
            *(pack(str(path), list_tensor_files(path), is_kept=False) for path in inputs),
        ]

    def moved(self, paths: Mapping[str, str]) -> "JobSpec":
        def there(name: T) -> T:
            return cast(T, paths.get(name, name)) if isinstance(name, str) else name

        def model(name: str) -> str:
            found = find_factory(name)
            return f"{there(found[0])}:{found[1]}" if found and name not in paths else there(name)

        request, options = self.request, self.request.options
        options = structs.replace(
            options,
            timing_cache=there(options.timing_cache),
            calibration_cache=there(options.calibration_cache),
            plugins=tuple(map(there, options.plugins)),
            dynamic_plugins=tuple(map(there, options.dynamic_plugins)),
        )
        sources = [
            s._replace(values=Path(there(str(s.values)))) if isinstance(s.values, Path) else s
            for s in request.sources
        ]
        return JobSpec(
            request._replace(model=model(request.model), options=options, sources=sources),
            there(self.lock),
            model(self.reference) if isinstance(self.reference, str) else self.reference,
        )


def find_factory(name: str) -> tuple[str, str] | None:
    file, _, function = name.rpartition(":")
    return (file, function) if file.endswith(".py") else None


def _model_parcels(name: str) -> Iterator[FileBundle]:
    model = find_model(name)
    if model.factory:
        if found := find_factory(name):
            yield pack(found[0], in_place=True)
    elif not name.startswith(PREFIX):
        yield pack(name, read_onnx(model.path).external_data if model.kind == "onnx" else None)


def as_given(value: T, paths: Mapping[str, str]) -> T:
    """A result or a message, with the user's own paths in place of another machine's."""

    def walk(part: Any) -> Any:
        if isinstance(part, str):
            for given, there in sorted(paths.items(), key=lambda pair: -len(pair[1])):
                part = part.replace(there, given)
            return part
        if isinstance(part, Struct):
            return structs.replace(part, **walk(structs.asdict(part)))
        if isinstance(part, dict):
            return {key: walk(inner) for key, inner in part.items()}
        if isinstance(part, list | tuple):
            return getattr(part, "_make", type(part))(map(walk, part))
        return part

    return cast(T, walk(value)) if paths else value
