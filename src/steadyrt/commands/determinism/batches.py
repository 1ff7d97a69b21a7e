"""Tests whether a request's result depends on its position, its neighbours or the batch size.

A request's result is its row of each output tensor, and its entry of each output list.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from steadyrt.backends.probing import Probe
from steadyrt.commands.determinism.api import DeterminismConfig
from steadyrt.commands.determinism.tally import Query, Tally
from steadyrt.commands.determinism.trials import Caller
from steadyrt.errors import InputError, SteadyrtError
from steadyrt.formats.tensor_spec import TensorSpec, is_floating
from steadyrt.records.columns import Tensors
from steadyrt.records.determinism import ANY_REQUEST, Difference, LevelName, Tolerance
from steadyrt.runner.input_values import shuffled
from steadyrt.runner.worker_context import WorkerContext
from steadyrt.stats.differences import differences, digests, worst
from steadyrt.stats.rows import BatchRows, batch_axes, rows_difference

_BATCH_NAME = re.compile(r".*batch.*|n|b|bs", re.IGNORECASE)
_LIST_INDEX = re.compile(r"\.(\d+)(?=\.|$)")
_DEFAULT_SIZE = 4

_Change = tuple[LevelName, Tensors, BatchRows, BatchRows]
"""A level, a changed batch, some rows of the base batch, and the same rows in the changed one."""


class Batching(NamedTuple):
    axes: dict[str, int]
    min_size: int
    max_size: float
    assumed: bool
    requested_sizes: Sequence[int]

    @property
    def axis(self) -> int:
        return next(iter(self.axes.values()))

    def size(self, sample: Tensors) -> int:
        return int(sample[next(iter(self.axes))].shape[self.axis])

    def base(self, sample: Tensors) -> Tensors:
        """Return the sample, or a batch that contains it if it is a single request."""
        if self.size(sample) > 1:
            return sample
        # If no other axis has the batch's size, none can be mistaken for the batch axis.
        lengths = {length for values in sample.values() for length in values.shape}
        size = next(n for n in range(_DEFAULT_SIZE, 1000) if n not in lengths)
        return self.resized(sample, int(min(size, self.max_size)))

    def resized(self, sample: Tensors, size: int) -> Tensors:
        old_size = self.size(sample)
        repeated = self.take(sample, [row % old_size for row in range(size)])
        return self._change_other_rows(repeated, range(min(old_size, size)), 0)

    def other_sizes(self, size: int) -> list[int]:
        smaller = {max(self.min_size, 1), max(self.min_size, size // 2)} - {size}
        default = smaller or {int(min(self.max_size, 2 * size))}
        return sorted((set(self.requested_sizes) or default) - {size})

    def row_changes(self, base: Tensors, sample_index: int) -> Iterator[_Change]:
        """Yield batches with other neighbours or positions. Each sample follows other rows."""
        size = self.size(base)
        for row in {sample_index % size, (-1 - sample_index) % size}:
            rows = BatchRows([row], size)
            yield "batch_neighbours", self._change_other_rows(base, [row], row), rows, rows
        for shift in {1, size // 2}:
            order = np.roll(range(size), shift).tolist()
            rotated = self.take(base, order)
            yield "batch_position", rotated, BatchRows(order, size), BatchRows(range(size), size)
        # In a server, a request at another position has other neighbours too.
        moved = self._change_other_rows(self.take(base, [0] * size), [size - 1], size)
        yield "batch_position", moved, BatchRows([0], size), BatchRows([size - 1], size)

    def size_changes(self, base: Tensors) -> Iterator[_Change]:
        size = self.size(base)
        for other in self.other_sizes(size):
            shared = range(min(size, other))
            yield (
                "batch_size",
                self.resized(base, other),
                BatchRows(shared, size),
                BatchRows(shared, other),
            )

    def take(self, sample: Tensors, rows: Sequence[int]) -> Tensors:
        return sample | {name: sample[name].take(rows, axis) for name, axis in self.axes.items()}

    def _change_other_rows(self, sample: Tensors, kept: Sequence[int], seed: int) -> Tensors:
        """Give all other rows values of a wider range, which would change a shared scale."""
        changed = {}
        for name, axis in self.axes.items():
            values = shuffled(sample[name], seed)
            if is_floating(values.dtype):
                with np.errstate(over="ignore"):
                    wider = (values * (2.0 if seed % 2 else 1.5)).astype(values.dtype)
                values = np.where(np.isfinite(wider), wider, values)
            np.moveaxis(values, axis, 0)[kept] = np.moveaxis(sample[name], axis, 0)[kept]
            changed[name] = values
        return sample | changed


def find_batching(
    specs: list[TensorSpec], sample: Tensors, axis: int | None, requested_sizes: Sequence[int]
) -> Batching | str:
    """Return the inputs' batch axes and sizes, or the reason why there is no batch."""
    named = {} if axis is not None else _named_axes(specs)
    axes = named or _axes_at(specs, sample, axis or 0)
    if not axes and axis is not None:
        raise InputError(f"No input has an axis {axis} for --batch-axis.")
    sizes = {sample[name].shape[index] for name, index in axes.items()}
    if len(sizes) != 1 or 0 in sizes:
        return "the inputs share no batch axis"
    low, high, (size,) = 1, math.inf, sizes
    for spec in (spec for spec in specs if spec.name in axes):
        index = axes[spec.name]
        if spec.dims is not None and not _is_dynamic(spec, index):
            low = high = size
        elif spec.bounds:
            low, high = max(low, spec.bounds[0][index]), min(high, spec.bounds[1][index])
    if high < 2:
        return "the batch is fixed at 1"
    if invalid := [n for n in requested_sizes if not low <= n <= high]:
        raise InputError(f"--batch-sizes has {invalid[0]}, but the model takes {low} to {high}.")
    return Batching(axes, low, high, not named and axis is None, requested_sizes)


def _axes_at(specs: list[TensorSpec], sample: Tensors, axis: int) -> dict[str, int]:
    """Return this axis of each input. A vector counts if it is dynamic or has the batch's size."""
    axes = {spec.name: axis for spec in specs if sample[spec.name].ndim > max(axis, 1)}
    sizes = {sample[name].shape[axis] for name in axes} - {1}
    vectors = (spec for spec in specs if sample[spec.name].ndim == 1)
    return axes | {
        spec.name: 0
        for spec in vectors
        if len(sample[spec.name]) in sizes or (not axis and _is_dynamic(spec, 0) and not spec.use)
    }


def _named_axes(specs: list[TensorSpec]) -> dict[str, int]:
    axes = {
        spec.name: axis
        for spec in specs
        for axis, dim in reversed(list(enumerate(spec.dims or ())))
        if isinstance(dim, str) and _BATCH_NAME.fullmatch(dim)
    }
    # An input whose dynamic first axis has no name may be part of the batch, or may not.
    unsure = any(spec.name not in axes and spec.dims and spec.dims[0] is None for spec in specs)
    return {} if unsure else axes


def _is_dynamic(spec: TensorSpec, axis: int) -> bool:
    return bool(spec.dims and not isinstance(spec.dims[axis], int))


class BatchTrial(NamedTuple):
    level: LevelName
    found: list[Difference]
    a: Query
    b: Query | None
    changed_outputs: set[str]
    without_rows: set[str]
    """The outputs that have no part for each request."""


def run_batches(
    bases: list[Tensors],
    batching: Batching,
    resize: bool,
    config: DeterminismConfig,
    context: WorkerContext,
) -> tuple[list[BatchTrial], Tally]:
    """Change each batch's rows, or its size. Return those trials, and the repeated calls."""
    caller, tolerance, trials = Caller(context, config), config.accuracy.tolerance, []
    for index, base in enumerate(bases):
        (expected,) = caller.outputs([base])
        before, lists = digests(expected), _request_lists(caller.probe, batching, base, expected)
        changes = batching.size_changes(base) if resize else batching.row_changes(base, index)
        for level, other, rows, other_rows in changes:
            if level == "batch_neighbours" and not differences(base, other, None):
                continue
            (outputs,) = caller.outputs([other])
            compare = partial(_compare_rows, (expected, outputs), lists, batching.axis, tolerance)
            found, without_rows = compare(rows, other_rows)
            i, j = _first_differing(rows, other_rows, compare) if found else (0, 0)
            a, b = Query(base, (i, rows.size)), Query(other, (j, other_rows.size))
            changed = {name for name, _ in before.items() ^ digests(outputs).items()}
            trials.append(BatchTrial(level, found, a, b if found else None, changed, without_rows))
    return trials, caller.calls


def _first_differing(
    a: BatchRows, b: BatchRows, compare: Callable[[BatchRows, BatchRows], Any]
) -> tuple[int, int]:
    pairs = list(zip(a.indices, b.indices, strict=True))
    differing = (
        (i, j) for i, j in pairs if compare(BatchRows([i], a.size), BatchRows([j], b.size))[0]
    )
    return next(differing, pairs[0])


def _compare_rows(
    outputs: tuple[Tensors, Tensors],
    lists: list[str],
    default_axis: int,
    tolerance: Tolerance | None,
    rows_a: BatchRows,
    rows_b: BatchRows,
) -> tuple[list[Difference], set[str]]:
    """Return how these requests' results differ, and the outputs without a part for each."""
    found: list[Difference | None] = []
    for name in lists:
        for i, j in zip(rows_a.indices, rows_b.indices, strict=True):
            a, b = _entry(outputs[0], name, i), _entry(outputs[1], name, j)
            found += differences(a, b, tolerance)
    prefixes = tuple(f"{name}." for name in lists)
    a, b = ({n: v for n, v in side.items() if not n.startswith(prefixes)} for side in outputs)
    without_rows = a.keys() ^ b.keys()
    for name in (name for name in a if name in b):
        if axes := batch_axes(a[name], b[name], (rows_a.size, rows_b.size), default_axis):
            pair = a[name], b[name]
            found.append(rows_difference(name, pair, (rows_a, rows_b), axes, tolerance))
        else:
            without_rows.add(name)
    return worst(filter(None, found)), without_rows


def _request_lists(probe: Probe, batching: Batching, base: Tensors, outputs: Tensors) -> list[str]:
    """Return the names of the output lists that have an entry for each request."""
    size = batching.size(base)
    if not (names := _lists_of_length(outputs, size)):
        return []
    # A tuple of four outputs looks like a list for a batch of four, so another size has to confirm.
    low, high = max(batching.min_size, 1), batching.max_size
    if other := next((n for n in (size - 1, size + 1) if low <= n <= high), None):
        with suppress(SteadyrtError):
            return sorted(names & _lists_of_length(probe.run(batching.resized(base, other)), other))
    # If the batch size is fixed, equal requests have to give equal entries.
    equal = probe.run(batching.take(base, [0] * size))
    entries = {name: [digests(_entry(equal, name, i)) for i in range(size)] for name in names}
    return sorted(name for name, found in entries.items() if found.count(found[0]) == size)


def _lists_of_length(outputs: Tensors, length: int) -> set[str]:
    lengths = defaultdict[str, int](int)
    for name in outputs:
        for index in _LIST_INDEX.finditer(name):
            prefix = name[: index.start()]
            lengths[prefix] = max(lengths[prefix], int(index[1]) + 1)
    return {name for name, found in lengths.items() if found == length}


def _entry(outputs: Tensors, name: str, index: int) -> Tensors:
    """Return one entry of a list, with names such as `output.*.boxes`."""
    prefix = f"{name}.{index}"
    return {
        f"{name}.{ANY_REQUEST}{output.removeprefix(prefix)}": values
        for output, values in outputs.items()
        if output == prefix or output.startswith(f"{prefix}.")
    }
