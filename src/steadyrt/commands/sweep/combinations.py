"""Lists the combinations of models and grid values that a sweep tries."""

import difflib
import itertools
import math
from collections import Counter
from typing import Any, NamedTuple

from steadyrt.commands.sweep.api import SweepConfig
from steadyrt.errors import InputError
from steadyrt.formats.files import valid_unicode
from steadyrt.formats.shapes import format_shape, parse_shapes
from steadyrt.records.options import Options, flags
from steadyrt.records.sweep import Configuration
from steadyrt.render.conditions import short_name
from steadyrt.render.option_names import describe_options
from steadyrt.render.text import joined
from steadyrt.search.grid import with_changes

_MAX_COMBINATIONS = 256


class Combination(NamedTuple):
    model: str
    options: Options
    values: dict[str, Any]
    """Its values from the grid."""
    name: str

    def row(self) -> Configuration:
        options = self.options.given_values() | self.values
        return Configuration(name=self.name, model=valid_unicode(self.model), options=options)


def combinations(config: SweepConfig) -> list[Combination]:
    grid = {name: list(dict.fromkeys(values)) for name, values in config.grid.items()}
    dimensions = _dimensions(config)
    _check_names(config, dimensions)
    sets = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    if (count := len(sets) * len(config.models)) > _MAX_COMBINATIONS:
        raise InputError(f"These are {count:,} configurations. Try at most {_MAX_COMBINATIONS}.")

    found, uses = [], Counter(map(short_name, config.models))
    for model, values in itertools.product(config.models, sets):
        changes = {name: value for name, value in values.items() if name not in dimensions}
        if dimensions:
            sizes = (f"{name}:{values[name]}" for name in dimensions)
            changes["shapes"] = ",".join(filter(None, (config.options.shapes, *sizes)))
        label = short_name(model) if uses[short_name(model)] == 1 else model
        name = valid_unicode(joined(label, describe_options(values)))
        found.append(Combination(model, with_changes(config.options, changes, {}), values, name))
    return found


def _dimensions(config: SweepConfig) -> list[str]:
    return [name for name in config.grid if name.partition(".")[0] not in Options.__struct_fields__]


def why_items_are_unknown(
    config: SweepConfig, new: Configuration, rows: list[Configuration]
) -> str | None:
    """Return a message if a ranking by items per second would rest on a guess for this row."""
    if config.metric != "throughput" or config.batch_dimension or not new.build:
        return None
    if new.build.batch is None and (names := _dimensions(config)):
        return (
            f"No input has a batch axis, so the items in a query are unknown. If {names[0]} counts "
            f"them, pass --batch-dimension {names[0]}. Otherwise pass --metric latency."
        )
    for other in (one for one in rows if one.build and one.items != new.items):
        ours, theirs = _first_shape(new), _first_shape(other)
        if len(ours) != len(theirs) and math.prod(ours) == math.prod(theirs):
            return (
                f"{other.name} takes {format_shape(theirs)} and {new.name} takes "
                f"{format_shape(ours)}, so their first axes cannot both count items. Pass --metric "
                "latency."
            )
    return None


def _first_shape(one: Configuration) -> list[int]:
    return one.build.inputs[0].shapes[0] if one.build and one.build.inputs else []


def _check_names(config: SweepConfig, dimensions: list[str]) -> None:
    if both := [name for name in config.grid if name in config.given]:
        raise InputError(f"{flags(both)} is given both as a flag and in --grid. Drop one of them.")
    if config.batch_dimension and config.batch_dimension not in dimensions:
        raise InputError(f"--batch-dimension {config.batch_dimension} is no dimension in --grid.")
    for name in dimensions:
        close = difflib.get_close_matches(name, Options.__struct_fields__, 1, 0.85)
        if close or not all(type(size) is int and size >= 0 for size in config.grid[name]):
            hint = f"Did you mean {close[0]!r}?" if close else "A dimension takes whole numbers."
            raise InputError(f"--grid names {name!r}, which is not an option of a model. {hint}")
        if name in parse_shapes(config.options.shapes):
            raise InputError(f"{name} is given both in --shapes and in --grid. Drop one of them.")
