"""Finds the outputs that cannot be compared, and classifies the size of a difference."""

from collections.abc import Sequence
from typing import get_args

import numpy as np

from steadyrt.formats.tensor_spec import is_floating
from steadyrt.records.columns import Tensors
from steadyrt.records.determinism import Difference, Size

NON_FINITE = "every value is NaN or infinite"
EMPTY = "it is always empty"
UNREAD = "its type or layout cannot be read"
NO_ROWS = "it has no part for each request of a batch"
PARTIAL = "the fingerprint does not contain all of its values"
ABSENT = "a fingerprint of format 1 does not contain it"
ROUNDED = "trtexec before 8.6 gives only six digits, and FP32 has nine"
RAW_BYTES = "bytes8"
"""The type of a program's outputs, whose numbers are not known."""
_SIGNIFICANT_BITS = {"fp64": 53, "fp32": 24, "tf32": 11, "fp16": 11, "bf16": 8}


def without_values(outputs: list[Tensors]) -> dict[str, str]:
    """Return the outputs that have no finite value for any sample, each with the reason.

    They would always compare as equal. An empty output is valid, unless no output has a value.
    """
    filled, finite = set(), set()
    for name, values in (pair for sample in outputs for pair in sample.items()):
        if values.size:
            filled.add(name)
            if not is_floating(values.dtype) or np.isfinite(values).any():
                finite.add(name)
    names = dict.fromkeys(name for sample in outputs for name in sample)
    return {
        name: NON_FINITE if name in filled else EMPTY
        for name in names
        if name not in finite and (name in filled or not finite)
    }


def rounding_limit(precision: str) -> float | None:
    """Return the largest error, over the output's scale, that keeps half the significant bits."""
    bits = _SIGNIFICANT_BITS.get(precision)
    return bits and 2 ** (-bits / 2)


def difference_size(differences: Sequence[Difference], precisions: Sequence[str]) -> Size | None:
    """Return the size of the largest difference, judged by the narrowest of the precisions."""
    limits = list(map(rounding_limit, precisions))

    def size(one: Difference) -> Size:
        if one.shapes or one.non_finite:
            return "large"
        if one.dtype == RAW_BYTES:
            return "unknown"
        if "float" not in one.dtype and "complex" not in one.dtype:
            return "discrete"
        if one.share is None or (one.of_scale and None in limits):
            return "unknown"
        return "rounding" if (one.of_scale or 0) <= max(limit or 0 for limit in limits) else "large"

    return max(map(size, differences), key=get_args(Size).index, default=None)
