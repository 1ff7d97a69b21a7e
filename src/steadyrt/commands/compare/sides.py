"""What each side of a comparison is: a model with its options, or something saved."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from steadyrt.commands.compare.api import SIDE_OPTIONS, CompareConfig
from steadyrt.commands.compare.differences import SHAPE_OPTIONS
from steadyrt.demos.catalogue import PREFIX
from steadyrt.errors import InputError
from steadyrt.formats.files import PathLike, clean
from steadyrt.formats.model_file import names_a_model, program_in
from steadyrt.formats.shapes import format_shapes
from steadyrt.interface.config import MODEL_OPTIONS, ModelConfig
from steadyrt.interface.declarations import parse, refuse_unknown
from steadyrt.records.comparison import Side
from steadyrt.records.file_run import Setup
from steadyrt.records.options import flags
from steadyrt.runner.built_model import Request, find_model
from steadyrt.runner.lifecycle import to_request

GivenSide = PathLike | Mapping[str, Any]


class Entry(NamedTuple):
    name: str
    path: Path
    request: Request | None
    """None for what was saved."""
    own_options: Sequence[str] = ()


def to_entry(side: GivenSide, config: CompareConfig) -> Entry:
    own = dict(side) if isinstance(side, Mapping) else {"model": side}
    model, name = own.pop("model", None), own.pop("name", None)
    if not isinstance(model, str | os.PathLike) or not os.fspath(model):
        raise InputError('A side is a path, or a dict such as {"model": path, "threads": 2}.')
    model = os.fspath(model)
    refuse_unknown(own, SIDE_OPTIONS)
    name = clean(str(name or " ".join([model, *map(_as_flag, own.items())])))
    own_names = sorted(key for key, value in own.items() if value is not None)
    if not (model.startswith(PREFIX) or names_a_model(Path(model))):
        _refuse_a_program(model)
        if own_names:
            raise InputError(
                f"{flags(own_names)} would have no effect: {model} is read and not run."
            )
        return Entry(name, Path(model), None)
    find_model(model)
    common = {key: value for key, value in config.given.items() if key in MODEL_OPTIONS}
    request = to_request(model, parse(ModelConfig, common | own), telemetry=config.telemetry)
    return Entry(name, Path(model), request, own_names)


def with_shapes_of(saved: Side, request: Request) -> Request | None:
    """Return the request at a saved side's shapes, or None if it has its own or none are known."""
    if request.locked or request.options.given() & SHAPE_OPTIONS:
        return None
    first = saved.builds[0]
    if first.build:
        inputs = first.build.inputs
        shapes = {one.name: tuple(one.shapes[0]) for one in inputs if len(one.shapes) == 1}
        text = format_shapes(shapes)
    else:
        setup = next((run.read.setup for run in first.runs if run.read), Setup())
        text = ",".join(f"'{name}':{shape}" for name, shape in setup.inputs.items())
    return request._replace(options=structs.replace(request.options, shapes=text)) if text else None


def _refuse_a_program(side: str) -> None:
    if program := program_in(side):
        raise InputError(
            f"{program} is a program, which compare does not run. Have each run of it write its "
            "latencies to a file, and give compare a folder of those files for each side."
        )


def _as_flag(option: tuple[str, Any]) -> str:
    name, value = option[0].replace("_", "-"), option[1]
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no-{name}"
    return f"--{name} {value if isinstance(value, str | int | float | os.PathLike) else '...'}"
