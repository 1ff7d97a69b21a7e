"""Finds a model's batch, and cuts its samples into batches of another size."""

import math
from statistics import fmean

import numpy as np

from steadyrt.analysis.grouping import group_by
from steadyrt.errors import InputError
from steadyrt.formats.tensor_spec import TensorSpec, batch_axis
from steadyrt.records.columns import Tensors
from steadyrt.runner.input_shapes import check_shape
from steadyrt.runner.input_values import check_size
from steadyrt.stats.differences import whole_digest

_SAME_MIX = 0.01


def batch_axes(specs: list[TensorSpec], sample: Tensors) -> dict[str, int]:
    """Return the dynamic batch axis of each input that has one."""
    axes = {spec.name: axis for spec in specs if (axis := batch_axis(spec, specs)) is not None}
    # A PyTorch module declares no shapes. Its batch is the first axis of its first tensor.
    shapes = {s.name: sample[s.name].shape for s in specs if s.dims is None and sample[s.name].ndim}
    first = next(iter(shapes.values()), ())[:1]
    return axes or {name: 0 for name, shape in shapes.items() if shape[:1] == first}


def batch_size(specs: list[TensorSpec], samples: list[Tensors]) -> float | None:
    """Return the mean number of items in a query, or None if the inputs show no batch."""
    if axes := batch_axes(specs, samples[0]):
        name, axis = next(iter(axes.items()))
        return fmean(sample[name].shape[axis] for sample in samples)
    # A fixed batch is the first axis of all inputs that have several axes.
    firsts = {(spec.dims or ())[0] for spec in specs if len(spec.dims or ()) > 1}
    return size if len(firsts) == 1 and isinstance(size := firsts.pop(), int) else None


def rebatched(specs: list[TensorSpec], samples: list[Tensors], size: int) -> list[Tensors]:
    """Return all items in batches of this size. The last batch is filled up from the start."""
    if not (axes := batch_axes(specs, samples[0])):
        if (fixed := batch_size(specs, samples)) == size:
            return samples
        cause = f"its batch size is fixed at {fixed:g}" if fixed else "no input has a batch axis"
        raise InputError(f"The model cannot run at --batch {size}: {cause}.")

    def rest(sample: Tensors) -> tuple[object, ...]:
        """Items can share a batch only if they agree in everything else."""
        return tuple(
            tuple(np.delete(values.shape, axes[name])) if name in axes else whole_digest(values)
            for name, values in sample.items()
        )

    groups = []
    for group in group_by(samples, rest).values():
        items = {n: np.concatenate([one[n] for one in group], axis) for n, axis in axes.items()}
        counts = {items[name].shape[axis] for name, axis in axes.items()}
        if len(counts) > 1 or 0 in counts:
            raise InputError("--batch needs the same number of items in every input, and not 0.")
        for spec in (spec for spec in specs if spec.name in axes):
            shape = list(items[spec.name].shape)
            shape[axes[spec.name]] = size
            check_shape(spec, tuple(shape), "--batch")
            check_size(spec, tuple(shape))
        groups.append((group[0] | items, counts.pop()))

    item_sizes = [sum(items[name].size for name in axes) / count for items, count in groups]
    repeats, batches = _repeats([count for _, count in groups], item_sizes, size), []
    for items, count in groups:
        for start in range(0, repeats * count, size):
            rows = range(start, start + size)
            taken = {n: items[n].take(rows, axis, mode="wrap") for n, axis in axes.items()}
            batches.append(items | taken)
    return batches


def _repeats(counts: list[int], item_sizes: list[float], size: int) -> int:
    """Return how often to take all items, so that filling up does not change their mean size."""
    mean = np.average(item_sizes, weights=counts)
    for repeats in range(1, size):
        batches = [math.ceil(repeats * count / size) for count in counts]
        if math.isclose(np.average(item_sizes, weights=batches), mean, rel_tol=_SAME_MIX):
            return repeats
    return size
