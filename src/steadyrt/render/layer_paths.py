"""Long names of layers, shortened so that they still tell the layers apart."""

import re
from collections import Counter
from collections.abc import Sequence

_GAP = "..."
# An index stays with its module, as in `layers.3`.
_PART = re.compile(r"[/.]?[^/.]+(?:\.\d+(?=[/.]|$))*|[/.]")


def distinct_names(names: Sequence[str], width: int, others: Sequence[str] = ()) -> list[str]:
    """Leaves out parts of each path, first those without an index and those that most names share.

    The last part stays, and so does any without which a name could be another one, or one of
    `others`.
    """
    paths = [_PART.findall(name) for name in names]
    counts = Counter(part for parts in paths for part in set(parts))

    def shorten(name: str, parts: list[str]) -> str:
        def importance(at: int) -> tuple[bool, bool, int]:
            is_shared = counts[parts[at]] == len(names)
            return not is_shared, any(map(str.isdigit, parts[at])), -counts[parts[at]]

        kept: list[str | None] = list(parts)
        for at in sorted(range(len(parts) - 1), key=importance):
            if len(_joined(kept)) <= width:
                break
            fewer = [*kept[:at], None, *kept[at + 1 :]]
            if not any(_fits(other, fewer) for other in (*names, *others) if other != name):
                kept = fewer
        return _joined(kept)

    return list(map(shorten, names, paths))


def _pieces(parts: list[str | None]) -> list[str]:
    """The text between the gaps."""
    pieces = [""]
    for at, part in enumerate(parts):
        if part is not None:
            pieces[-1] += part
        elif not at or parts[at - 1] is not None:
            pieces.append("")
    return pieces


def _joined(parts: list[str | None]) -> str:
    first, *rest = _pieces(parts)
    return _GAP.join([first, *(piece.removeprefix(".") for piece in rest)])


def _fits(name: str, parts: list[str | None]) -> bool:
    first, *middle, last = _pieces(parts)
    place = len(first)
    for piece in middle:
        if (place := name.find(piece, place)) < 0:
            return False
        place += len(piece)
    return name.startswith(first) and name[place:].endswith(last)
