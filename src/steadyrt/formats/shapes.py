"""Shapes in trtexec's syntax: `a:1x3x224x224,'b:0':1x8,c:scalar`, with one `*` in a name."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from steadyrt.errors import InputError

Shape = tuple[int, ...]
T = TypeVar("T")

_ENTRY = re.compile(r"(?:'[^']*'|[^,])+")
_DIMENSIONS = re.compile(r"[0-9]{1,12}(x[0-9]{1,12})*")


def parse_shapes(text: str | None) -> dict[str, Shape]:
    shapes: dict[str, Shape] = {}
    for entry in filter(None, map(str.strip, _ENTRY.findall(text or ""))):
        quoted = re.fullmatch(r"'([^']*)':(.*)", entry)
        name, _, value = entry.rpartition(":")
        name, value = quoted.groups() if quoted else (name.strip(), value)
        size = value.strip().lower().replace("\N{MULTIPLICATION SIGN}", "x")
        if not name or not (size == "scalar" or _DIMENSIONS.fullmatch(size)):
            raise InputError(
                f"Cannot read the shapes {text!r}. Write NAME:DIMS for each input, with sizes "
                "joined by x and inputs by commas, as in images:1x3x224x224,mask:1x8."
            )
        shape = () if size == "scalar" else tuple(map(int, size.split("x")))
        if shapes.setdefault(name, shape) != shape:
            raise InputError(f"The shapes {text!r} name {name!r} twice. Give it one shape.")
    return shapes


def format_shape(shape: Iterable[int | str | None]) -> str:
    sizes = ("?" if s is None else f"<{s}>" if isinstance(s, str) else str(s) for s in shape)
    return "x".join(sizes) or "scalar"


def is_within(shape: Sequence[int], low: Shape, high: Shape) -> bool:
    sizes = zip(low, shape, high, strict=False)
    return len(shape) == len(low) and all(a <= size <= b for a, size, b in sizes)


def complete_range(
    low: dict[str, Shape], best: dict[str, Shape], high: dict[str, Shape]
) -> tuple[dict[str, Shape], dict[str, Shape], dict[str, Shape]]:
    """Fill in the inputs that min, opt or max does not name from the others, as trtexec does."""
    return high | best | low, low | high | best, low | best | high


def match_names(
    given: Mapping[str, T], inputs: Sequence[str], dimensions: Sequence[str] = ()
) -> dict[str, T]:
    """Return the given values by input. An exact name has priority over a wildcard.

    The error for an unknown name also suggests the names in `dimensions`.
    """
    matched: dict[str, T] = {}
    for pattern in sorted(given, key=lambda name: name in inputs):
        expression = ".*".join(map(re.escape, pattern.split("*", 1)))
        hits = [name for name in inputs if re.fullmatch(expression, name)]
        if not hits:
            close = difflib.get_close_matches(pattern, [*inputs, *dimensions], 1)
            hint = f" Its named dimensions are: {', '.join(dimensions)}." if dimensions else ""
            hint += f" Did you mean {close[0]!r}?" if close else ""
            raise InputError(
                f"The model has no input {pattern!r}. "
                f"Its inputs are: {', '.join(inputs) or 'none'}.{hint}"
            )
        matched.update(dict.fromkeys([pattern] if pattern in inputs else hits, given[pattern]))
    return matched


def format_shapes(shapes: Mapping[str, Sequence[int]]) -> str:
    """Format shapes so that `parse_shapes` reads them."""
    return ",".join(f"'{name}':{format_shape(shape)}" for name, shape in shapes.items())
