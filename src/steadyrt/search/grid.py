"""The sets of options that a search tries."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import structs

from steadyrt.errors import InputError
from steadyrt.formats.lock_file import OF_THE_MACHINE, check_lockable
from steadyrt.interface.declarations import to_list, to_options
from steadyrt.records.options import Options, flags, spelled

Grid = dict[str, list[Any]]
_MOST_SETS = 64
_FIXED = {"backend", "provider", "shapes", "seed", "provider_options", *OF_THE_MACHINE}
_WORDS = {"on": True, "true": True, "off": False, "false": False, "none": None}
_PROVIDER = "provider_options."


class OptionSet(NamedTuple):
    options: Options
    flags: str
    """Empty for the user's own options."""


def to_grid(given: Mapping[str, Any] | Sequence[str] | None) -> Grid:
    """From lists of values by name, or from texts like `threads=1,2`."""
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        texts = [given] if isinstance(given, str) else given or []
        if odd := [text for text in texts if "=" not in str(text)]:
            raise InputError(f"--grid takes NAME=VALUE,VALUE, such as threads=1,2, not {odd[0]!r}.")
        pairs = [(name, values) for name, _, values in (text.partition("=") for text in texts)]
    grid: Grid = {}
    for spelling, values in pairs:
        name = str(spelling).strip("- ").replace("-", "_")
        if name in _FIXED:
            raise InputError(f"--grid cannot vary {flags([name])}: all candidates share it.")
        if not (found := [v if name.startswith(_PROVIDER) else _value(v) for v in to_list(values)]):
            raise InputError(f"--grid gives no values for {name}.")
        grid.setdefault(name, []).extend(found)
    if (count := math.prod(map(len, grid.values()))) > _MOST_SETS:
        raise InputError(f"--grid makes {count:,} sets of options. Try at most {_MOST_SETS}.")
    return grid


def _value(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    for convert in (_WORDS.__getitem__, int, float):
        try:
            return convert(given.lower())
        except (KeyError, ValueError):
            continue
    return given


def recipes(base: Options, grid: Grid, settled: Mapping[str, Any]) -> list[OptionSet]:
    """The user's own options come first, whatever the grid: they make the typical build."""
    found: dict[str, Options] = {}
    usual = structs.asdict(_options(base, {}, settled))
    for values in ((), *itertools.product(*grid.values())):
        options = _options(base, dict(zip(grid, values, strict=False)), settled)
        changed = {n: value for n, value in structs.asdict(options).items() if value != usual[n]}
        found.setdefault(" ".join(spelled(changed)), options)
    return [OptionSet(options, text) for text, options in found.items()]


def _options(base: Options, changes: Mapping[str, Any], settled: Mapping[str, Any]) -> Options:
    values = base.given_values()
    for name, value in changes.items():
        if name.startswith(_PROVIDER):
            own = {name.removeprefix(_PROVIDER): value}
            values["provider_options"] = values.get("provider_options", {}) | own
        else:
            values[name] = value
    options = to_options({**settled, **{n: v for n, v in values.items() if v is not None}})
    check_lockable(options)
    return options


def grid_flags(grid: Grid) -> list[str]:
    texts = (f"{name}={','.join(map(str, values))}" for name, values in grid.items())
    return [word for text in texts for word in ("--grid", text)]
