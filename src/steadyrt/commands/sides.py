"""What each side of a comparison is: a model with its options, or something saved."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from steadyrt.commands.arguments import refuse_unused, to_request
from steadyrt.demos.catalogue import PREFIX
from steadyrt.errors import InputError
from steadyrt.experiments.trial import Request, find_model
from steadyrt.formats.files import PathLike, clean
from steadyrt.formats.model_file import names_a_model

GivenSide = PathLike | Mapping[str, Any]


class Entry(NamedTuple):
    name: str
    path: Path
    request: Request | None
    """None for what was saved."""


def to_entry(
    side: GivenSide, common: Mapping[str, Any], timeout_s: float | None, telemetry: bool
) -> Entry:
    own = dict(side) if isinstance(side, Mapping) else {"model": side}
    model, name = own.pop("model", None), own.pop("name", None)
    if not isinstance(model, str | os.PathLike) or not os.fspath(model):
        raise InputError('A side is a path, or a dict such as {"model": path, "threads": 2}.')
    model = os.fspath(model)
    name = clean(str(name or " ".join([model, *map(_as_flag, own.items())])))
    if not (model.startswith(PREFIX) or names_a_model(Path(model))):
        refuse_unused(own, f"{model} is read and not run")
        return Entry(name, Path(model), None)
    find_model(model)
    options = {**common, **own}
    inputs = options.pop("inputs", None)
    return Entry(name, Path(model), to_request(model, options, inputs, timeout_s, telemetry))


def _as_flag(option: tuple[str, Any]) -> str:
    name, value = option[0].replace("_", "-"), option[1]
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no-{name}"
    return f"--{name} {value if isinstance(value, str | int | float | os.PathLike) else '...'}"
