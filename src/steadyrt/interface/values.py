"""The types of value that options take. Each says how it is written, and what is accepted."""

import os
import re
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from steadyrt.errors import InputError
from steadyrt.formats.files import path_name
from steadyrt.records.flag import Value

MAX_SECONDS, MAX_COUNT = 30 * 24 * 3600, 100_000
_PERCENTAGE = "a percentage, such as 0.5%"


def to_share(given: Any, *, zero: bool = False) -> float:
    """Return 0.01 for "1%" or 0.01."""
    text = str(given).strip()
    is_percentage = text.endswith("%")
    share = float(text.removesuffix("%")) / (100 if is_percentage else 1)
    # A bare 0.5 could be 0.5% or 50%, so a bare number has to be too small for a percentage.
    if (0 < share <= 1 if is_percentage else 0 < share < 0.1) or (zero and share == 0):
        return share
    raise ValueError


def _to_precision(given: Any) -> float:
    if re.fullmatch(r"(fp|bf|tf|int|float)\d+|half", str(given).strip().lower()):
        raise InputError(
            "--precision is the width of the interval to reach, such as 1%. For the number "
            "format, see --fp16, --bf16, --int8 and --no-tf32."
        )
    return to_share(given)


def to_path(given: Any) -> Path:
    return Path(path_name(given))


def to_paths(given: Any) -> list[Path]:
    return list(map(to_path, [given] if isinstance(given, str | os.PathLike) else given))


def to_engine_path(given: Any) -> Path:
    """Return where to save an engine. Only its name tells an engine from a timing cache."""
    if (path := to_path(given)).suffix.lower() == ".cache" and os.path.lexists(path):
        raise InputError(f"{path} is a timing cache, and would be overwritten. Use another name.")
    return path


def _to_cache_path(given: Any) -> Path:
    from steadyrt.formats.model_file import ENGINE_SUFFIXES

    if (path := to_path(given)).suffix.lower() in ENGINE_SUFFIXES and os.path.lexists(path):
        raise InputError(f"{path} is an engine, and would be overwritten. Use another name.")
    return path


Text = Annotated[str, Meta(pattern=r"\S"), Value("TEXT", "some words")]
Count = Annotated[int, Meta(ge=1, le=MAX_COUNT)]
Whole = Annotated[int, Meta(ge=0, le=2**63 - 1), Value("N", "a whole number, from 0")]
Seconds = Annotated[
    float, Meta(gt=0, le=MAX_SECONDS), Value("SECONDS", "seconds, above 0 and up to 30 days")
]
Rate = Annotated[
    float, Meta(ge=0.01, le=1e6), Value("QPS", "queries per second, from 0.01 to 1,000,000")
]
Error = Annotated[float, Meta(ge=0, le=sys.float_info.max), Value("X", "a number, such as 1e-5")]
Percent = Annotated[float, Value("PERCENT", _PERCENTAGE, to_share)]
PercentOrZero = Annotated[float, Value("PERCENT", _PERCENTAGE, partial(to_share, zero=True))]
Precision = Annotated[float, Value("PERCENT", _PERCENTAGE, _to_precision)]
File = Annotated[Path, Value("FILE", "a path", to_path)]
Files = Annotated[list[Path], Value("PATH", "a path, or a list of paths", to_paths)]
EngineFile = Annotated[Path, Value("FILE", "a path", to_engine_path)]
CacheFile = Annotated[Path, Value("FILE", "a path", _to_cache_path)]
ModelName = Annotated[
    str, Value("MODEL", "the path of a model. To time a callable, use measure", path_name)
]
