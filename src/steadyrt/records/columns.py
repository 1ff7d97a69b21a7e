"""Tables of raw samples: NumPy arrays in memory, plain lists in JSON."""

from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Column = NDArray[np.float64]
Mask = NDArray[np.bool_]
Tensors = dict[str, NDArray[Any]]


class Columns(Struct, kw_only=True, omit_defaults=True, eq=False):
    """Columns of one length. A column that was not measured is None."""

    def columns(self) -> dict[str, Column]:
        named = ((name, getattr(self, name)) for name in self.__struct_fields__)
        return {name: column for name, column in named if column is not None}

    def __post_init__(self) -> None:
        if len({len(column) for column in self.columns().values()}) > 1:
            raise ValueError("the columns differ in length")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Columns):
            return NotImplemented
        ours, theirs = self.columns(), other.columns()
        return ours.keys() == theirs.keys() and all(
            np.array_equal(ours[name], theirs[name], equal_nan=True) for name in ours
        )


class Queries(Columns, kw_only=True):
    """One row per query, warm-up included, in order of start. Time 0 is the start of the run."""

    start_ms: Column
    latency_ms: Column
    compute_ms: Column | None = None
    compute_start_ms: Column | None = None
    h2d_ms: Column | None = None
    d2h_ms: Column | None = None
    d2h_start_ms: Column | None = None
    end_to_end_ms: Column | None = None
    enqueue_ms: Column | None = None
    enqueue_start_ms: Column | None = None
    round_trip_ms: Column | None = None
    wait_ms: Column | None = None
    sample: Column | None = None
    """If there are several samples: which one the query used, from 0 in the files' order."""
    shape: Column | None = None
    """If the samples differ in shape: the rank of the query's shapes by size, from 0."""

    @property
    def kernel_start_ms(self) -> Column:
        return self.start_ms if self.compute_start_ms is None else self.compute_start_ms

    @property
    def caller_ms(self) -> Column:
        """From submitting a query to having its result."""
        return self.latency_ms if self.round_trip_ms is None else self.round_trip_ms

    @property
    def end_ms(self) -> Column:
        span = self.latency_ms if self.end_to_end_ms is None else self.end_to_end_ms
        return self.start_ms + span


class Telemetry(Columns, kw_only=True):
    """Readings of the device, on the same time axis as `Queries.start_ms`. NaN is a failed read."""

    time_ms: Column
    gpu_mhz: Column | None = None
    memory_mhz: Column | None = None
    power_w: Column | None = None
    temperature_c: Column | None = None
    throttle_bits: Column | None = None
    busy_percent: Column | None = None
    cpu_mhz: Column | None = None
