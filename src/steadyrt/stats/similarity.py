"""Measures how similar two outputs are as a whole, even if single elements are far apart."""

import numpy as np

from steadyrt.stats.differences import Array


def lowest_cosine(expected: Array, found: Array) -> float | None:
    """Return the lowest cosine similarity over the items of the first axis.

    Where an item is one number, the whole tensor is one item. None where the cosine says nothing:
    for integers, and for a single number. Elements that are not finite are left out.
    """
    if "float" not in found.dtype.name or expected.shape != found.shape or found.size < 2:
        return None
    items = len(found) if found.size > len(found) else 1
    a, b = (values.astype(np.float64).reshape(items, -1) for values in (expected, found))
    finite = np.isfinite(a) & np.isfinite(b)
    a, b = np.where(finite, a, 0), np.where(finite, b, 0)
    lengths = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    # An item of zeros has no direction: it is like another such item, and unlike all others.
    cosines = (a == b).all(axis=1).astype(np.float64)
    np.divide((a * b).sum(axis=1), lengths, out=cosines, where=(lengths > 0) & (cosines == 0))
    return float(np.clip(cosines.min(), -1, 1))
