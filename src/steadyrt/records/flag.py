"""The annotations that declare an option: for Python, the command line, validation and help."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Flag(NamedTuple):
    """Marks a field as an option, which is a keyword in Python and a flag of the same name."""

    help: str
    """Empty for a keyword that has no flag."""
    panel: str | None = None
    """The heading under which `--help-all` lists it."""
    metavar: str | None = None
    """What the help shows for its value, in place of what its `Value` has."""
    writes: str | None = None
    """The kind of file that the command writes to this path."""
    cli_type: Any = None
    """What the command line takes, if not one value: `bool` or `REPEATABLE`."""
    negatable: bool = False
    """The switch also has a `--no-` form. A switch that is on by default always has."""


class Argument(Flag):
    """Marks a field as a positional argument."""


class Arguments(Argument):
    """Marks a field as any number of positional arguments."""


class Value(NamedTuple):
    """Says how the values of a type are written and read.

    Without `parse`, msgspec checks a value against the type and its `Meta` limits.
    """

    metavar: str
    expected: str = ""
    """What to give. It ends the error message for a bad value."""
    parse: Callable[[Any], Any] | None = None
    """Converts what the user gave, or raises `ValueError`, `TypeError` or `InputError`."""


REPEATABLE = list[str]
