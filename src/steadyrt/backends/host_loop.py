"""Timing calls that block until their work is done."""

from collections.abc import Callable, Sequence
from itertools import cycle, islice
from time import perf_counter
from typing import Any

import numpy as np
from msgspec import structs

from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.protocol import Timed
from steadyrt.records.columns import Queries


def time_calls(
    calls: Sequence[Callable[[], object]],
    pace: LoopConfig,
    *,
    is_compute: bool,
    renew: Callable[[Any], None] | None = None,
) -> Timed:
    """`is_compute` says that a call copies nothing to a device, so all of it is compute time.

    `renew` gets each call after it was made. Its time counts neither as latency nor for throughput.
    """
    starts, ends = np.empty(pace.max_queries), np.empty(pace.max_queries)
    # Storing through a memoryview takes a fraction of the time of NumPy's indexing.
    start_at: Any = starts.data
    end_at: Any = ends.data
    clock, number, renewing_s = perf_counter, -1, 0.0
    in_turn = islice(cycle(calls), pace.first_sample, None)
    origin = clock()
    for number, call in zip(pace.ticks(origin), in_turn, strict=False):
        start = clock()
        call()
        end = clock()
        start_at[number], end_at[number] = start - renewing_s, end - renewing_s
        if renew:
            renew(call)
            # At a fixed rate, the schedule decides when the next call starts.
            renewing_s += 0.0 if pace.rate_qps else clock() - end

    made = slice(number + 1)
    latency_ms = ((ends[made] - starts[made]) * 1e3).round(6)
    queries = Queries(
        start_ms=((starts[made] - origin) * 1e3).round(6),
        latency_ms=latency_ms,
        compute_ms=latency_ms if is_compute else None,
    )
    if paced := pace.counted_from_due(queries.start_ms, latency_ms):
        queries = structs.replace(queries, end_to_end_ms=latency_ms, **paced)
    return Timed(queries, origin)
