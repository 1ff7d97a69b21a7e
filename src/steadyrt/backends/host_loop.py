"""Timing calls that block until their work is done."""

from collections.abc import Callable, Sequence
from itertools import cycle, islice
from time import perf_counter
from typing import Any

import numpy as np
from msgspec import structs

from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.protocol import Runner, TimedQueries
from steadyrt.records.build import Clock
from steadyrt.records.columns import Queries, Tensors


def time_calls(
    calls: Sequence[Callable[[], object]],
    config: LoopConfig,
    *,
    is_compute: bool,
    renew: Callable[[Any], None] | None = None,
) -> TimedQueries:
    """Time the calls in a cycle. With `is_compute`, all of a call's time is compute time.

    `renew` receives each call after it ran. Its time counts neither as latency nor for throughput.
    """
    starts, ends = np.empty(config.max_queries), np.empty(config.max_queries)
    # Storing through a memoryview takes a fraction of the time of NumPy's indexing.
    start_at: Any = starts.data
    end_at: Any = ends.data
    clock, number, renewing_s = perf_counter, -1, 0.0
    ordered = islice(cycle(calls), config.first_sample, None)
    origin = clock()
    for number, call in zip(config.query_numbers(origin), ordered, strict=False):
        start = clock()
        call()
        end = clock()
        start_at[number], end_at[number] = start - renewing_s, end - renewing_s
        if renew:
            renew(call)
            # At a fixed rate, the schedule decides when the next call starts.
            renewing_s += 0.0 if config.rate_qps else clock() - end

    used = slice(number + 1)
    latency_ms = ((ends[used] - starts[used]) * 1e3).round(6)
    queries = Queries(
        start_ms=((starts[used] - origin) * 1e3).round(6),
        latency_ms=latency_ms,
        compute_ms=latency_ms if is_compute else None,
    )
    if rate_columns := config.rate_columns(queries.start_ms, latency_ms):
        queries = structs.replace(queries, end_to_end_ms=latency_ms, **rate_columns)
    return TimedQueries(queries, origin)


def host_clocks(*, on_cpu: bool) -> dict[str, Clock]:
    """Return the clock of each metric that a `HostRunner` measures."""
    compute = ["compute_ms"] if on_cpu else []
    return dict.fromkeys(["latency_ms", "throughput_qps", *compute], "host")


class HostRunner(Runner):
    """Runs one blocking call for each sample. `read` turns a call's result into outputs."""

    def __init__(
        self,
        calls: Sequence[Callable[[], object]],
        read: Callable[[Any], Tensors],
        *,
        on_cpu: bool,
        renew: Callable[[Any], None] | None = None,
    ) -> None:
        self._calls, self._read, self._on_cpu, self._renew = calls, read, on_cpu, renew
        self._result: Any = None

    def query(self, sample: int = 0) -> None:
        self._result = self._calls[sample]()
        if self._renew:
            self._renew(self._calls[sample])

    def measure(self, config: LoopConfig) -> TimedQueries:
        return time_calls(self._calls, config, is_compute=self._on_cpu, renew=self._renew)

    def outputs(self) -> Tensors:
        return self._read(self._result)
