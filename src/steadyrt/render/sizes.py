"""Formats sizes with only the digits that their sources give."""

from collections.abc import Sequence

from steadyrt.records.size import MIB, Size
from steadyrt.render.numbers import rounded
from steadyrt.render.text import counted


def size_text(size: Size | None) -> str:
    if size is None:
        return ""
    if size.nearest_bytes is None:
        return _whole_mib([size])
    return counted(size.low_bytes, "byte") if size.is_exact else f"{_mib(size, 6)} MiB"


def sizes_text(sizes: Sequence[Size | None]) -> str:
    """Say whether the sizes of several builds are equal, differ, or are too rounded to tell."""
    known = [size for size in sizes if size]
    if not known:
        return ""
    which = "all builds" if len(known) == len(sizes) else f"{len(known)} of {len(sizes)} builds"
    smallest = min(known, key=lambda size: size.high_bytes)
    largest = max(known, key=lambda size: size.low_bytes)
    gap_bytes = largest.low_bytes - smallest.high_bytes
    if any(size.is_whole_mib for size in known):
        if len(known) == 1:
            return _whole_mib(known)
        text = f"{_whole_mib(known)} in {which}. The logs round down to whole MiB"
        if gap_bytes > 0:
            return f"{text}, and even so the sizes differ."
        return f"{text}, so they cannot show whether the sizes are equal."
    exact = all(size.is_exact for size in known)
    if len(known) == 1:
        return f"{_mib(smallest)} MiB" + (f" in {which}" if len(sizes) > 1 else "")
    if gap_bytes <= 0:
        how = "to the byte" if exact else "to the six digits that the logs give"
        return f"{_mib(smallest)} MiB in {which}, {how}"
    digits = next((n for n in (4, 5, 6) if _mib(smallest, n) != _mib(largest, n)), None)
    text = f"about {_mib(smallest)} MiB"
    if digits:
        text = f"{_mib(smallest, digits)} to {_mib(largest, digits)} MiB"
    if len(known) < len(sizes):
        text += f" in {which}"
    if exact:
        return f"{text}, {counted(gap_bytes, 'byte')} apart"
    return f"{text}, {rounded(100 * (_middle(largest) / _middle(smallest) - 1), 2)}% apart"


def _middle(size: Size) -> float:
    return (size.low_bytes + size.high_bytes) / 2


def _mib(size: Size, digits: int = 4) -> str:
    return rounded(_middle(size) / MIB, digits)


def _whole_mib(sizes: Sequence[Size]) -> str:
    low = min(size.low_bytes for size in sizes) // MIB
    high = max(size.high_bytes for size in sizes) // MIB + 1
    return f"between {low:,} and {high:,} MiB"
