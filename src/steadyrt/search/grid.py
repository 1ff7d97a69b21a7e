"""The sets of options that a search tries."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import structs

from steadyrt.errors import InputError
from steadyrt.interface.declarations import to_list, to_options
from steadyrt.records.options import Options, flags, spelled

Grid = dict[str, list[Any]]
_MAX_SETS = 64
_CONSTANTS = {"on": True, "true": True, "off": False, "false": False, "none": None}
_PROVIDER = "provider_options."


class OptionSet(NamedTuple):
    options: Options
    flags: str
    """Empty for the user's own options."""


def to_grid(given: Mapping[str, Any] | Sequence[str] | None, fixed: Collection[str]) -> Grid:
    """Parse lists by name, or texts like `threads=1,2`. Refuse the names in `fixed`."""
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        texts = [given] if isinstance(given, str) else given or []
        if invalid := [text for text in texts if "=" not in str(text)]:
            raise InputError(
                f"--grid takes NAME=VALUE,VALUE, such as threads=1,2, not {invalid[0]!r}."
            )
        pairs = [(name, values) for name, _, values in (text.partition("=") for text in texts)]
    grid: Grid = {}
    for spelling, values in pairs:
        name = str(spelling).strip("- ").replace("-", "_")
        if name in fixed:
            raise InputError(f"--grid cannot vary {flags([name])}: all candidates share it.")
        if not (found := [v if name.startswith(_PROVIDER) else _value(v) for v in to_list(values)]):
            raise InputError(f"--grid gives no values for {name}.")
        grid.setdefault(name, []).extend(found)
    if (count := math.prod(map(len, grid.values()))) > _MAX_SETS:
        raise InputError(f"--grid makes {count:,} sets of options. Try at most {_MAX_SETS}.")
    return grid


def _value(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    for convert in (_CONSTANTS.__getitem__, int, float):
        try:
            return convert(given.lower())
        except (KeyError, ValueError):
            continue
    return given


def expand_grid(base: Options, grid: Grid, defaults: Mapping[str, Any]) -> list[OptionSet]:
    """Return `base`, and then each other combination. `defaults` fills the options not given."""
    found: dict[str, Options] = {}
    usual = structs.asdict(with_changes(base, {}, defaults))
    for values in ((), *itertools.product(*grid.values())):
        options = with_changes(base, dict(zip(grid, values, strict=False)), defaults)
        changed = {n: value for n, value in structs.asdict(options).items() if value != usual[n]}
        found.setdefault(" ".join(spelled(changed)), options)
    return [OptionSet(options, text) for text, options in found.items()]


def with_changes(base: Options, changes: Mapping[str, Any], defaults: Mapping[str, Any]) -> Options:
    """Return the options with these changes. `defaults` fills those that are not given."""
    values = base.given_values()
    for name, value in changes.items():
        if name.startswith(_PROVIDER):
            own = {name.removeprefix(_PROVIDER): value}
            values["provider_options"] = values.get("provider_options", {}) | own
        else:
            values[name] = value
    return to_options({**defaults, **{n: v for n, v in values.items() if v is not None}})
