"""The outputs of which a comparison of bits says nothing, or too little."""

import numpy as np

from steadyrt.formats.tensor_spec import is_floating
from steadyrt.records.columns import Tensors

NON_FINITE = "every value is NaN or infinite"
EMPTY = "it is always empty"
UNREAD = "its type or layout cannot be read"
NO_ROWS = "it has no part for each request of a batch"
PARTIAL = "the fingerprint does not hold all of its values"
ABSENT = "a fingerprint of format 1 does not hold it"


def without_values(outputs: list[Tensors]) -> dict[str, str]:
    """Those that hold no number for any sample, each with the reason. NaN equals itself.

    An empty output is a result like any other, unless no output has a value.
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
