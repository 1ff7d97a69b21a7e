"""Normalises the names of types and tactics, which each format spells differently."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from steadyrt.records.layers import Layer

# Narrowest first. The inspector says either "Half" or "Channel major FP16 format ...".
_PRECISIONS = {
    "fp4": "fp4",
    "int4": "int4",
    "fp8": "fp8",
    "int8": r"\bint8",
    "bf16": "bf16|bfloat",
    "fp16": "fp16|half",
    "fp32": "fp32|float",
}
_OTHER_TYPES = re.compile(r"u?int\d+|bool")
_TACTIC = re.compile(r"0[xX][0-9a-fA-F]{1,16}|-?[0-9]{1,20}")
_COPIES = {"Reformat", "NoOp", "Constant"}


@lru_cache(256)
def dtype_in(words: str) -> str | None:
    words = words.lower()
    named = (name for name, pattern in _PRECISIONS.items() if re.search(pattern, words))
    other = _OTHER_TYPES.search(words)
    return next(named, other[0] if other else None)


def narrowest(dtypes: Iterable[str | None]) -> str | None:
    present = set(dtypes)
    return next((name for name in _PRECISIONS if name in present), None)


def count_precisions(layers: Iterable[Layer]) -> dict[str, int] | None:
    """Count the layers of each precision. Return None if the layers have no types."""
    counts = Counter(layer.precision for layer in layers if layer.type not in _COPIES)
    return {name: count for name, count in counts.most_common() if name} or None


def tactic_id(value: str | int | None) -> str | None:
    """Return a tactic as 0x and 16 digits. Files have it in hex, or in decimal with any sign."""
    text = str(value)
    if not _TACTIC.fullmatch(text):
        return None
    return f"{int(text, 16 if 'x' in text.lower() else 10) % 2**64:#018x}"
