"""Tensors into a fingerprint, and against one."""

import numpy as np
from msgspec import structs

from steadyrt.formats.fingerprint_file import KEPT_VALUES, holds_numbers, kept_places, kept_values
from steadyrt.records.columns import Tensors
from steadyrt.records.determinism import Difference, Tolerance
from steadyrt.records.saved_fingerprint import TensorPrint
from steadyrt.stats.differences import Array, difference, digest, other_shape, top1

_KEPT_ROWS = 256


def print_input(values: Array, *, with_values: bool) -> TensorPrint:
    kept = values.tobytes() if with_values else None
    return TensorPrint(values.dtype.name, list(values.shape), digest(values), kept)


def print_output(values: Array) -> TensorPrint:
    bare = print_input(values, with_values=False)
    if not holds_numbers(values.dtype):
        return bare
    best = top1(values) if values.size > KEPT_VALUES else None
    return structs.replace(
        bare,
        values=values.reshape(-1)[kept_places(values.size)].tobytes(),
        top1=None if best is None else best[:_KEPT_ROWS].tolist(),
    )


def matches(saved: TensorPrint, values: Array) -> bool:
    ours = values.dtype.name, list(values.shape), digest(values)
    return (saved.dtype, saved.shape, saved.sha256) == ours


def against(
    saved: dict[str, TensorPrint], outputs: Tensors, tolerance: Tolerance | None
) -> list[Difference]:
    names = dict.fromkeys([*saved, *outputs])
    each = (_against(name, saved.get(name), outputs.get(name), tolerance) for name in names)
    return list(filter(None, each))


def _against(
    name: str, saved: TensorPrint | None, values: Array | None, tolerance: Tolerance | None
) -> Difference | None:
    if saved is None or values is None or list(values.shape) != saved.shape:
        shapes = saved.shape if saved else None, None if values is None else values.shape
        dtype = saved.dtype if saved else np.asarray(values).dtype.name
        return other_shape(name, dtype, shapes, tolerance)
    if matches(saved, values):
        return None
    unsized = Difference(
        output=name, dtype=values.dtype.name, beyond_tolerance=1 if tolerance else None
    )
    if (kept := kept_values(saved)) is None:
        return unsized
    if values.size <= KEPT_VALUES:
        return difference(name, kept.reshape(values.shape), values, tolerance)
    # Where the kept values agree and the digest does not, the size is anyone's guess.
    found = difference(name, kept, values.reshape(-1)[kept_places(values.size)], tolerance)
    best, moved = top1(values), None
    if saved.top1 and best is not None and len(best) >= len(saved.top1):
        moved = float(np.mean(best[: len(saved.top1)] != saved.top1))
    return structs.replace(found or unsized, top1_share=moved)
