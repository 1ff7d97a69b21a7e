"""Checking what a caller passed, before any work is done."""

import difflib
import math
import os
import re
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast, get_args

import msgspec
import numpy as np

from steadyrt.errors import InputError
from steadyrt.formats.files import PathLike
from steadyrt.formats.shapes import format_shapes, parse_shapes
from steadyrt.formats.tensor_files import list_tensor_files
from steadyrt.records.build import Loop
from steadyrt.records.determinism import Tolerance
from steadyrt.records.options import CACHE_OPTIONS, Options, flags
from steadyrt.records.sampling import Metric
from steadyrt.runner.given_inputs import Source

if TYPE_CHECKING:
    from steadyrt.runner.built_model import Request

Inputs = PathLike | Mapping[str, Any] | Sequence[PathLike]

_SHAPE_OPTIONS = ("shapes", "min_shapes", "opt_shapes", "max_shapes")
_NUMBER = r"(?:true|false|[-+]?(?:\d{1,18}\.?\d*|\.\d+)(?:e[-+]?\d+)?)"
_LITERAL = re.compile(rf"('[^']*'|[^,]+)[:=]({_NUMBER}(?:\s*[,x]\s*{_NUMBER})*)", re.IGNORECASE)
# A comma before a number goes on with a row of numbers.
_NEXT_SOURCE = re.compile(rf",(?!\s*{_NUMBER}\s*(?:,|$))", re.IGNORECASE)
_MAX_SECONDS = 30 * 24 * 3600
_MAX_COUNT = 100_000
_MIN_RATE, _MAX_RATE = 0.01, 1_000_000


def to_request(
    model: PathLike,
    options: Mapping[str, Any],
    inputs: Inputs | None,
    timeout: float | None,
    telemetry: bool,
) -> "Request":
    """A `lock` among the options brings its own."""
    # The commands that only read files start faster without these.
    from steadyrt.runner.built_model import Request
    from steadyrt.runner.targets import with_lock

    own = {name: value for name, value in options.items() if name != "lock"}
    given = to_options(own), to_sources(inputs), to_seconds("timeout", timeout)
    request, lock = Request(_named(model), *given, telemetry), options.get("lock")
    return request if lock is None else with_lock(request, to_path(lock))


def to_options(values: Mapping[str, Any]) -> Options:
    for name in values.keys() - Options.__struct_fields__:
        close = difflib.get_close_matches(name, Options.__struct_fields__, 1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise InputError(f"There is no option {name!r}.{hint}")
    plain = {name: _plain(name, value) for name, value in values.items() if value is not None}
    try:
        options = msgspec.convert(plain, Options)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$.")
        name = re.split(r"\W", where)[0]
        raise InputError(f"{flags([name])} cannot be {values[name]!r}: {problem}.") from None
    for name in _SHAPE_OPTIONS:
        parse_shapes(getattr(options, name))
    for name in CACHE_OPTIONS:
        if (path := getattr(options, name)) is not None and not to_path(path).is_file():
            raise InputError(f"The {name.replace('_', ' ')} {path} does not exist.")
    return options


def _plain(name: str, value: Any) -> Any:
    if name in _SHAPE_OPTIONS and isinstance(value, Mapping):
        return format_shapes({k: [v] if isinstance(v, Integral) else v for k, v in value.items()})
    if name.endswith("plugins"):
        return [_named(str(v)) for v in (value if isinstance(value, list | tuple) else [value])]
    if name == "provider_options" and isinstance(value, Mapping):
        return {key: str(setting) for key, setting in value.items()}
    if isinstance(value, np.generic):
        return value.item()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def to_precision(value: float | str) -> float:
    """A share from "1%" or 0.01."""
    text = str(value).strip()
    if re.fullmatch(r"(fp|bf|tf|int|float)\d+|half", text.lower()):
        raise InputError(
            "--precision is the width of the interval to reach, such as 1%. For the number "
            "format, see --fp16, --bf16, --int8 and --no-tf32."
        )
    return to_share("precision", value)


def to_share(name: str, value: float | str, *, zero: bool = False) -> float:
    text = str(value).strip()
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = math.nan
    # A bare 0.5 could be 0.5% or 50%, so a bare number has to be too small for a percentage.
    if not (0 < share <= 1 if text.endswith("%") else 0 < share < 0.1) and not (
        zero and share == 0
    ):
        raise InputError(f"{flags([name])} cannot be {value!r}. Write a percentage, such as 0.5%.")
    return share


def to_count(name: str, value: int | None) -> int | None:
    if value is not None and not (isinstance(value, Integral) and 1 <= value <= _MAX_COUNT):
        raise InputError(
            f"{flags([name])} cannot be {value!r}. Give a whole number, from 1 to {_MAX_COUNT:,}."
        )
    return None if value is None else int(value)


def to_list(given: Any) -> list[Any]:
    """From a value, text with commas, or a sequence of either."""
    entries = given if isinstance(given, list | tuple) else [] if given is None else [given]
    split = (re.split(r"\s*,\s*", e.strip()) if isinstance(e, str) else [e] for e in entries)
    return [part for parts in split for part in parts]


def to_tolerance(atol: float | None, rtol: float | None, ulp: int | None) -> Tolerance | None:
    if atol is None and rtol is None and ulp is None:
        return None
    for name, value in (("atol", atol), ("rtol", rtol)):
        if value is not None and not (isinstance(value, Real) and 0 <= value < math.inf):
            raise InputError(f"--{name} cannot be {value!r}. Give a number, such as 1e-5.")
    return Tolerance(float(atol or 0), float(rtol or 0), to_whole("ulp", ulp or 0))


def to_whole(name: str, value: int) -> int:
    if not (isinstance(value, Integral) and 0 <= value < 2**63):
        raise InputError(f"{flags([name])} cannot be {value!r}. Give a whole number, from 0.")
    return int(value)


def to_reference(given: PathLike | bool) -> str | bool:
    return given if isinstance(given, bool) else _named(given)


def to_metric(value: str | None) -> Metric | None:
    if value is not None and value not in get_args(Metric):
        raise InputError(
            f"--metric cannot be {value!r}. Give latency, median, compute or throughput."
        )
    return cast(Metric | None, value)


def to_rate(rate: float | None, arrivals: str | None, options: Options) -> Loop:
    """A loop with only its rate and arrivals set."""
    if rate is None:
        refuse_unused({"arrivals": arrivals}, "no --rate is given")
        return Loop()
    if not isinstance(rate, int | float) or not _MIN_RATE <= rate <= _MAX_RATE:
        raise InputError(
            f"--rate cannot be {rate!r}. Give queries a second, from {_MIN_RATE} to {_MAX_RATE:,}."
        )
    if arrivals not in (None, "fixed", "poisson"):
        raise InputError(f"--arrivals cannot be {arrivals!r}. Give fixed or poisson.")
    refuse_overlap(options, "--rate")
    return Loop(rate_qps=float(rate), arrivals="poisson" if arrivals == "poisson" else "fixed")


def refuse_overlap(options: Options, who: str) -> None:
    if options.pipelined or (options.streams or 1) > 1:
        raise InputError(f"{who} runs one query at a time. Drop --pipelined and --streams.")


def to_path(given: PathLike) -> Path:
    return Path(_named(given))


def to_paths(*paths: PathLike | None) -> list[Path | None]:
    return [None if path is None else to_path(path) for path in paths]


def _named(path: PathLike) -> str:
    """An unset shell variable gives an empty path, which pathlib takes for the current folder."""
    if not (text := os.fspath(path)):
        raise InputError("A path is empty. Name a file or folder.")
    return text


def refuse_unused(keywords: Mapping[str, Any], why: str) -> None:
    if given := [name for name, value in keywords.items() if value is not None]:
        raise InputError(f"{flags(given)} would have no effect: {why}.")


def to_seconds(name: str, value: float | None) -> float | None:
    if value is None:
        return None
    if not isinstance(value, int | float) or not 0 < value <= _MAX_SECONDS:
        raise InputError(
            f"{flags([name])} cannot be {value!r}. Give seconds, above 0 and up to 30 days."
        )
    return float(value)


def to_sources(inputs: Inputs | None) -> list[Source]:
    if inputs is None:
        return []
    if isinstance(inputs, Mapping):
        return [_to_source(name, values) for name, values in inputs.items()]
    if isinstance(inputs, np.ndarray):
        return [Source(None, inputs)]
    entries = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    if not all(isinstance(entry, str | os.PathLike) for entry in entries):
        raise InputError("inputs takes paths, an array, or a dict of arrays or paths by name.")
    return [source for entry in entries for source in _parse_sources(_named(entry))]


def _to_source(name: str, values: Any) -> Source:
    if isinstance(values, str | os.PathLike):
        return Source(name, to_path(values))
    array = np.asarray(values)
    if isinstance(values, int | float | list | tuple) and array.ndim <= 1 and array.size:
        return Source(name, array.reshape(-1), is_literal=True)
    return Source(name, array)


def _parse_number(text: str) -> float:
    if text in ("true", "false"):
        return text == "true"
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def _parse_sources(text: str) -> list[Source]:
    """PATH, NAME:PATH or NAME:NUMBERS, or several with commas. Names and paths may hold colons."""
    if text and os.path.exists(text):  # noqa: PTH110  # Path.exists raises on a long name.
        return [Source(None, Path(text))]
    for separator in re.finditer("[:=]", text):
        path = text[separator.end() :]
        if path and os.path.exists(path):  # noqa: PTH110
            if "," in text[: separator.start()]:
                break
            return [Source(text[: separator.start()].strip("'"), Path(path))]
    if literal := _LITERAL.fullmatch(text):
        numbers = [_parse_number(word.strip()) for word in re.split("[,x]", literal[2].lower())]
        return [Source(literal[1].strip("'"), np.array(numbers), is_literal=True)]
    if len(parts := _NEXT_SOURCE.split(text)) > 1:
        return [source for part in parts for source in _parse_sources(part)]
    raise InputError(f"The input file {re.split('[:=]', text)[-1]!r} does not exist.")


def source_files(sources: list[Source]) -> list[Path]:
    paths = (source.values for source in sources if isinstance(source.values, Path))
    return [file for path in paths for file in list_tensor_files(path)]
