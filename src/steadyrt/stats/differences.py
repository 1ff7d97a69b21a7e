"""Compares tensors: whether their bits differ, and by how much."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from steadyrt.records.columns import Tensors
from steadyrt.records.determinism import Difference, Tolerance

Array = NDArray[Any]
# Beyond a batch of sequences of scores, the last axis is unlikely to contain classes.
_MAX_SCORE_AXES = 3
_DIGITS = 16


def bits(values: Array) -> Array:
    """Return a flat array that compares by bits: NaN equals itself, and -0 is not 0."""
    flat = _real(values).reshape(-1)
    return flat if flat.dtype.kind in "OUS" else flat.view(f"u{flat.dtype.itemsize}")


def _real(values: Array) -> Array:
    dense = np.ascontiguousarray(values)
    return dense.view(dense.real.dtype) if dense.dtype.kind == "c" else dense


def digest(values: Array, *, any_order: bool = False) -> str:
    flat = np.sort(bits(values)) if any_order else bits(values)
    data = repr(flat.tolist()).encode() if flat.dtype == object else flat.tobytes()
    return hashlib.sha256(data).hexdigest()


def whole_digest(values: Array, *, any_order: bool = False) -> str:
    """Return type, shape and digest. `any_order` ignores the layout, which builds may change."""
    shape = [values.size] if any_order else values.shape
    return described_digest(values.dtype.name, shape, digest(values, any_order=any_order))


def described_digest(dtype: str, shape: Sequence[int], sha256: str) -> str:
    return f"{dtype} {'x'.join(map(str, shape))} {sha256[:_DIGITS]}"


def digests(tensors: Tensors) -> dict[str, str]:
    return {name: whole_digest(values) for name, values in tensors.items()}


def top1(values: Array) -> Array | None:
    """Return the index of each row's largest element, if the output may contain scores."""
    if "float" not in values.dtype.name or not 0 < values.ndim <= _MAX_SCORE_AXES:
        return None
    if values.shape[-1] < 2:
        return None
    indices: Array = values.astype(np.promote_types(values.dtype, "f4")).argmax(-1).reshape(-1)
    return indices


def top_k_agreement(expected: Array, found: Array, k: int) -> tuple[float, int] | None:
    """Return the mean share of each row's k largest elements that both have, and the rows' count.

    None if the output cannot contain scores, or if its rows have no more than k elements.
    """
    if expected.shape != found.shape or not found.size or top1(found) is None:
        return None
    if (width := found.shape[-1]) <= k:
        return None
    rows = [values.astype(np.float64).reshape(-1, width) for values in (expected, found)]
    # A stable sort breaks ties alike in both.
    best = np.hstack([np.argsort(-values, axis=1, kind="stable")[:, :k] for values in rows])
    shared = np.diff(np.sort(best), axis=1) == 0
    return float(shared.sum() / (k * len(best))), len(best)


def differences(expected: Tensors, found: Tensors, tolerance: Tolerance | None) -> list[Difference]:
    names = dict.fromkeys([*expected, *found])
    each = (difference(name, expected.get(name), found.get(name), tolerance) for name in names)
    return list(filter(None, each))


def difference(
    name: str, expected: Array | None, found: Array | None, tolerance: Tolerance | None
) -> Difference | None:
    """Return None if the bits are equal, after rounding `expected` to the type of `found`."""
    if expected is None or found is None or expected.shape != found.shape:
        dtype = next(side.dtype.name for side in (found, expected) if side is not None)
        shapes = [None if side is None else side.shape for side in (expected, found)]
        return other_shape(name, dtype, shapes, tolerance)
    with np.errstate(all="ignore"):
        expected = expected.astype(found.dtype, copy=False)
        unequal = bits(expected) != bits(found)
        if not (count := int(unequal.sum())):
            return None
        base = Difference(
            output=name,
            dtype=found.dtype.name,
            share=count / unequal.size,
            beyond_tolerance=count if tolerance else None,
        )
        if found.dtype.kind in "OUSb":
            return base
        sized = _with_errors(base, _real(expected).reshape(-1), _real(found).reshape(-1), tolerance)
    before, after = top1(expected), top1(found)
    moved = None if before is None else float(np.mean(before != after))
    return structs.replace(sized, top1_share=moved)


def other_shape(
    name: str, dtype: str, shapes: Sequence[Sequence[int] | None], tolerance: Tolerance | None
) -> Difference:
    return Difference(
        output=name,
        dtype=dtype,
        share=1.0,
        shapes=["absent" if shape is None else "x".join(map(str, shape)) for shape in shapes],
        beyond_tolerance=1 if tolerance else None,
    )


def _with_errors(base: Difference, a: Array, b: Array, tolerance: Tolerance | None) -> Difference:
    scale = max(_largest(a), _largest(b))
    unequal = bits(a) != bits(b)
    a, b = a[unequal], b[unequal]
    both_nan = np.isnan(a) & np.isnan(b)
    finite = np.isfinite(a) & np.isfinite(b)
    non_finite = int((~finite & ~both_nan).sum())
    a, b = a[finite], b[finite]
    size, floating = np.abs(a.astype(np.float64)), "float" in a.dtype.name
    if floating:
        gap = np.abs(a.astype(np.float64) - b.astype(np.float64))
    else:  # Two neighbouring 64-bit integers can round to the same float.
        gap = (np.maximum(a, b) - np.minimum(a, b)).view(f"u{a.itemsize}").astype(np.float64)
    ulp = _ulp(a, b) if floating else None
    beyond = None
    if tolerance:
        passes = gap <= tolerance.atol + tolerance.rtol * size
        if ulp is not None:
            passes |= ulp <= tolerance.ulp
        beyond = non_finite + int((~passes).sum())
    most = _largest(gap) if gap.size else None
    return structs.replace(
        base,
        max_ulp=int(ulp.max()) if ulp is not None and ulp.size else None,
        max_abs=most,
        max_rel=_largest(gap[size > 0] / size[size > 0]) if size.any() else None,
        of_scale=most and most / scale,
        non_finite=non_finite,
        same_value=int(both_nan.sum() + (gap == 0).sum()),
        beyond_tolerance=beyond,
    )


def _largest(values: Array) -> float:
    finite = values[np.isfinite(values)]
    return max(abs(float(finite.min())), abs(float(finite.max()))) if finite.size else 0.0


def _ulp(a: Array, b: Array) -> Array:
    """Return the distances in ULP: the steps of their number format from `a` to `b`."""
    sign = np.uint64(1 << (8 * a.itemsize - 1))
    x, y = bits(a).astype(np.uint64), bits(b).astype(np.uint64)
    same_sign = (x & sign) == (y & sign)
    x, y = x & ~sign, y & ~sign
    return np.where(same_sign, np.maximum(x, y) - np.minimum(x, y), x + y)


def worst(found: Iterable[Difference]) -> list[Difference]:
    """Merge the differences of each output, and keep the largest of each figure."""
    merged: dict[str, Difference] = {}
    for one in found:
        both = structs.astuple(merged.get(one.output, one)), structs.astuple(one)
        largest: Any = (
            max((value for value in pair if value is not None), default=None)
            for pair in zip(*both, strict=True)
        )
        merged[one.output] = Difference(**dict(zip(one.__struct_fields__, largest, strict=True)))
    return list(merged.values())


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
