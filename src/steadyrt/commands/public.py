"""What every public function does with its arguments: note its outputs, and how it was called."""

import os
from collections.abc import Callable, Mapping
from functools import wraps
from numbers import Number
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from steadyrt.errors import InputError, Interrupted, SteadyrtError
from steadyrt.formats import output_kinds as kinds
from steadyrt.formats.files import clean
from steadyrt.formats.model_file import ENGINE_SUFFIXES
from steadyrt.records.invocation import command_line, output_kinds, python_call, setting
from steadyrt.records.record import Record

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_KINDS = {
    "html": kinds.PAGE,
    "markdown": kinds.MARKDOWN,
    "csv": kinds.CSV,
    "export_trace": kinds.TRACE,
    "export_times": kinds.TIMES,
    "export_profile": kinds.PROFILE,
    "export_layer_info": kinds.LAYERS,
    "save_fingerprint": kinds.FINGERPRINT,
    "save_engine": kinds.ENGINE_OR_CACHE,
    "save_timing_cache": kinds.ENGINE_OR_CACHE,
}


def public(command: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Have `check_destinations` know the kind of each output, and the record hold the call."""

    @wraps(command)
    def called(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        call = None if command_line.get() else _spelled(command.__name__, arguments, keywords)
        outputs = kinds_by_path(command.__name__, keywords)
        with setting(python_call, call), setting(output_kinds, outputs):
            try:
                result = command(*arguments, **keywords)
            except (SteadyrtError, Interrupted) as error:
                if error.record:
                    error.record.call = call
                raise
        if isinstance(result, Record):
            result.call = call
        return result

    return called


def kinds_by_path(command: str, keywords: Mapping[str, Any]) -> dict[Path, str]:
    """Return the kind of file that the command writes to each path among its keywords."""
    written = _KINDS | {"output": kinds.record_of("bench" if command == "trtexec" else command)}
    paths = {
        name: Path(value)
        for name, value in keywords.items()
        if name in written and isinstance(value, str | os.PathLike)
    }
    _refuse_swapped(paths.get("save_engine"), paths.get("save_timing_cache"))
    return {path: written[name] for name, path in paths.items()}


def _refuse_swapped(engine: Path | None, cache: Path | None) -> None:
    """Only their names tell an engine from a timing cache."""
    if engine and engine.suffix.lower() == ".cache" and os.path.lexists(engine):
        raise InputError(f"{engine} is a timing cache, and would be overwritten. Use another name.")
    if cache and cache.suffix.lower() in ENGINE_SUFFIXES and os.path.lexists(cache):
        raise InputError(f"{cache} is an engine, and would be overwritten. Use another name.")


def _spelled(name: str, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> str:
    named = (f"{k}={_literal(v, k == 'inputs')}" for k, v in keywords.items() if v is not None)
    return clean(f"steadyrt.{name}({', '.join([*map(_literal, arguments), *named])})")


def _literal(value: Any, is_input: bool = False) -> str:
    """An input's values, a function or a record is not written out, and becomes `...`."""
    if isinstance(value, str | os.PathLike):
        return repr(str(os.fspath(value)))
    if isinstance(value, Mapping):
        pairs = (f"{k!r}: {_literal(v, is_input or k == 'inputs')}" for k, v in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple) and (
        not is_input or all(isinstance(part, str | os.PathLike) for part in value)
    ):
        return f"[{', '.join(map(_literal, value))}]"
    return str(value) if value is None or isinstance(value, Number) else "..."
