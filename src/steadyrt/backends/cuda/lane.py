"""One execution context with its streams and its pool of events."""

from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any, Protocol

import numpy as np

from steadyrt.backends.cuda import driver
from steadyrt.backends.cuda.buffer import Buffer
from steadyrt.records.build import Loop
from steadyrt.records.columns import Column, Tensors

# A row holds host clock readings in seconds, then event times in milliseconds.
SUBMITTED, ENQUEUE_START, ENQUEUE_END, FINISHED = range(4)
START, COMPUTE, H2D, COMPUTE_OFFSET, D2H_OFFSET, D2H = range(4, 10)
FIELDS = 10
# Two queries in flight, one being read, and the one before it, which starts are counted from.
_SLOTS = 4
_UNREAD = -1.0


class Workload(Protocol):
    """A loaded model with its buffers, which a runtime supplies to the loop.

    If the runtime can use only one stream, the workload has that as an attribute `stream`.
    """

    inputs: list[list[Buffer]]
    """For each sample, what a query copies to the device."""
    outputs: list[list[Buffer]]

    def select(self, sample: int) -> None:
        """Choose the sample for the next `enqueue`."""

    def enqueue(self, stream: int) -> None:
        """Queue one query's kernels."""

    def capture(self, stream: int) -> Callable[[], Any]:
        """Return a function that launches a query as a CUDA graph, or raise `CaptureFailed`."""

    def read_outputs(self, sample: int) -> Tensors:
        """Return the results of that sample's last query."""


class Lane:
    def __init__(self, workload: Workload, loop: Loop) -> None:
        self._cu = cu = driver.api()
        self._workload, self._transfers = workload, bool(loop.transfers)
        self._inputs, self._outputs = workload.inputs, workload.outputs
        self._samples = len(workload.inputs)
        own = getattr(workload, "stream", None)
        self._h2d = driver.create_stream()
        self._compute = driver.create_stream() if own is None else cu.CUstream(own)
        self._d2h = driver.create_stream()
        waiting = 0 if loop.spin_wait else cu.CUevent_flags.CU_EVENT_BLOCKING_SYNC
        self._events = [self._make_events(waiting) for _ in range(_SLOTS)]
        enqueue = partial(workload.enqueue, int(self._compute))
        self._launches: list[Callable[[], Any]] = [enqueue] * self._samples
        self._selects = self._samples > 1
        self._polls = self._transfers and loop.regime == "pipelined"
        self._record, self._wait_event = cu.cuEventRecord, cu.cuStreamWaitEvent
        self._copy_in, self._copy_out = cu.cuMemcpyHtoDAsync, cu.cuMemcpyDtoHAsync
        self._elapsed, self._synchronize = cu.cuEventElapsedTime, cu.cuEventSynchronize

    def _make_events(self, waiting: Any) -> tuple[Any, ...]:
        """Create the start and end events of the copy in, of the compute, and of the copy out."""

        def event(flags: Any = 0) -> Any:
            return driver.check(self._cu.cuEventCreate(flags))

        if self._transfers:
            return event(), event(), event(), event(), event(), event(waiting)
        start, end = event(), event(waiting)
        return start, start, start, end, end, end

    def capture(self) -> None:
        """Replace each sample's enqueue with the launch of a CUDA graph."""
        cu, stream = self._cu, self._compute
        for sample in range(self._samples):
            # A runtime defers set-up to the first enqueue after a change, and that cannot be
            # captured.
            self._workload.select(sample)
            self._workload.enqueue(int(stream))
            driver.check(cu.cuStreamSynchronize(stream))
            self._launches[sample] = self._workload.capture(int(stream))
        driver.check(cu.cuStreamSynchronize(stream))
        self._selects = False

    def reset(self, capacity: int, origin: Any) -> Column:
        """Start a new series, and return the rows that it will fill."""
        rows = np.empty(capacity * FIELDS)
        # Storing through a memoryview takes a fraction of the time of NumPy's indexing.
        self._rows: Any = rows.data
        self._previous_start = origin
        return rows.reshape(capacity, FIELDS)

    def query(self, sample: int) -> None:
        self.reset(sample + 1, None)
        self.submit(sample)
        self.wait(sample)

    def submit(self, number: int) -> None:
        # For a small model, each microsecond here lowers the throughput.
        rows, row, sample = self._rows, number * FIELDS, number % self._samples
        h2d_start, h2d_end, start, end, d2h_start, d2h_end = self._events[number % _SLOTS]
        record, compute, transfers = self._record, self._compute, self._transfers
        if self._selects:
            self._workload.select(sample)
        rows[row + SUBMITTED] = perf_counter()
        if transfers:
            stream = self._h2d
            record(h2d_start, stream)
            for buffer in self._inputs[sample]:
                result = self._copy_in(buffer.device, buffer.host, buffer.used_bytes, stream)
                if result[0]:
                    driver.check(result)
            record(h2d_end, stream)
            self._wait_event(compute, h2d_end, 0)

        launch = self._launches[sample]
        record(start, compute)
        before = perf_counter()
        result = launch()
        after = perf_counter()
        record(end, compute)
        if result and result[0]:
            driver.check(result)

        if transfers:
            stream = self._d2h
            self._wait_event(stream, end, 0)
            record(d2h_start, stream)
            for buffer in self._outputs[sample]:
                result = self._copy_out(buffer.host, buffer.device, buffer.used_bytes, stream)
                if result[0]:
                    driver.check(result)
            record(d2h_end, stream)
        rows[row + ENQUEUE_START] = before
        rows[row + ENQUEUE_END] = after

    def wait(self, number: int) -> None:
        rows, row = self._rows, number * FIELDS
        _, _, _, _, d2h_start, last = self._events[number % _SLOTS]
        if self._polls:
            # Where the host is the limit, the query is over. Then its last duration can be read,
            # which shows that it is, and saves a call.
            unfinished, milliseconds = self._elapsed(d2h_start, last)
            if not unfinished:
                rows[row + FINISHED] = perf_counter()
                rows[row + D2H] = milliseconds
                return
        result = self._synchronize(last)
        rows[row + FINISHED] = perf_counter()
        rows[row + D2H] = _UNREAD
        if result[0]:
            driver.check(result)

    def read(self, number: int) -> None:
        """Store the event times of a query that has finished. Queries are read in order."""
        rows, row, elapsed = self._rows, number * FIELDS, self._elapsed
        first, h2d_end, start, end, d2h_start, d2h_end = self._events[number % _SLOTS]
        # Elapsed times are float32, which a minute from the origin resolves only 4 µs. So each
        # start is counted from the one before, and the sum is taken in float64.
        result = elapsed(self._previous_start, first)
        if result[0]:
            driver.check(result)
        rows[row + START] = result[1]
        self._previous_start = first
        # All of the query's events are done, so the other calls fail only if that one does.
        rows[row + COMPUTE] = elapsed(start, end)[1]
        if self._transfers:
            rows[row + H2D] = elapsed(first, h2d_end)[1]
            rows[row + COMPUTE_OFFSET] = elapsed(first, start)[1]
            rows[row + D2H_OFFSET] = elapsed(first, d2h_start)[1]
            if rows[row + D2H] == _UNREAD:
                rows[row + D2H] = elapsed(d2h_start, d2h_end)[1]
