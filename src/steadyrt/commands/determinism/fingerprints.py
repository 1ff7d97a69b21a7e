"""Tensors into a fingerprint, and against one."""

from collections import Counter
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from msgspec import structs

from steadyrt.formats.fingerprint_file import (
    KEPT_VALUES,
    WHOLE_OUTPUTS_BYTES,
    holds_numbers,
    kept_places,
    kept_values,
)
from steadyrt.records.columns import Tensors
from steadyrt.records.determinism import Difference, Tolerance
from steadyrt.records.saved_fingerprint import SamplePrint, TensorPrint
from steadyrt.stats.differences import Array, difference, digest, other_shape, top1

_KEPT_ROWS = 256


def print_samples(inputs: list[Tensors], outputs: list[Tensors]) -> list[SamplePrint]:
    """Inputs get only a digest. Outputs are whole as far as there is room, the smallest first."""
    sizes = Counter[str]()
    for sample in outputs:
        sizes.update({name: values.nbytes for name, values in sample.items()})
    names = sorted(sizes, key=sizes.__getitem__)
    totals = zip(names, accumulate(sizes[name] for name in names), strict=True)
    whole = {name for name, total in totals if total <= WHOLE_OUTPUTS_BYTES}
    found = []
    for given, made in zip(inputs, outputs, strict=True):
        digests = {name: _digested(values) for name, values in given.items()}
        private = {tensor.sha256 for tensor in digests.values()}
        printed = {name: _print(values, name in whole, private) for name, values in made.items()}
        found.append(SamplePrint(digests, printed))
    return found


def _digested(values: Array) -> TensorPrint:
    return TensorPrint(values.dtype.name, list(values.shape), digest(values))


def _print(values: Array, is_whole: bool, inputs: set[str]) -> TensorPrint:
    """An output that only passes an input on is as private as that."""
    bare = _digested(values)
    if not holds_numbers(values.dtype) or bare.sha256 in inputs:
        return bare
    if is_whole or values.size <= KEPT_VALUES:
        return structs.replace(bare, values=values.tobytes())
    best = top1(values)
    return structs.replace(
        bare,
        values=values.reshape(-1)[kept_places(values.size)].tobytes(),
        top1=None if best is None else best[:_KEPT_ROWS].tolist(),
    )


def matches(saved: TensorPrint, values: Array) -> bool:
    ours = values.dtype.name, list(values.shape), digest(values)
    return (saved.dtype, saved.shape, saved.sha256) == ours


class Held(NamedTuple):
    found: list[Difference]
    partial: list[str]
    """Outputs that differ, and of which the fingerprint lacks values. They may differ by more."""


def against(saved: dict[str, TensorPrint], outputs: Tensors, tolerance: Tolerance | None) -> Held:
    held = Held([], [])
    for name in dict.fromkeys([*saved, *outputs]):
        theirs, ours = saved.get(name), outputs.get(name)
        if theirs is None or ours is None or list(ours.shape) != theirs.shape:
            shapes = theirs.shape if theirs else None, None if ours is None else ours.shape
            dtype = theirs.dtype if theirs else np.asarray(ours).dtype.name
            held.found.append(other_shape(name, dtype, shapes, tolerance))
        elif matches(theirs, ours):
            continue
        elif not holds_numbers(ours.dtype):
            beyond = 1 if tolerance else None
            held.found.append(Difference(output=name, dtype="object", beyond_tolerance=beyond))
        elif (kept := kept_values(theirs)) is not None and kept.size == ours.size:
            if found := difference(name, kept.reshape(ours.shape), ours, tolerance):
                held.found.append(found)
        else:
            held.found.append(_against_part(name, theirs, ours, tolerance))
            held.partial.append(name)
    return held


def _against_part(
    name: str, saved: TensorPrint, values: Array, tolerance: Tolerance | None
) -> Difference:
    found, kept = None, kept_values(saved)
    if kept is not None:
        found = difference(name, kept, values.reshape(-1)[kept_places(values.size)], tolerance)
    beyond = 0 if tolerance else None
    unsized = Difference(output=name, dtype=values.dtype.name, beyond_tolerance=beyond)
    best, moved = top1(values), None
    if saved.top1 and best is not None and len(best) >= len(saved.top1):
        moved = float(np.mean(best[: len(saved.top1)] != saved.top1))
    return structs.replace(found or unsized, top1_share=moved)
