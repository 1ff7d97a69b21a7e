"""The time that each layer adds to a query that runs as a CUDA graph.

An event after every layer adds about 2 µs to each, and more after some kernels than after others.
So the graph is cut into three instead, and only the middle part is timed: once with a layer and the
one before it, and once with only that one. The whole query still runs, so the caches are as usual.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache, partial
from itertools import accumulate, pairwise
from time import perf_counter
from typing import Any

import numpy as np

from steadyrt.backends.cuda import driver
from steadyrt.backends.cuda.graphs import nodes_of
from steadyrt.backends.loop_config import LoopConfig

Span = tuple[int, int]
"""The index of a part's first node, and of the node after its last."""
_ROUNDS = LoopConfig(1.5, 4, 30)
# A round runs two queries for each layer, so the cost grows with the square of the model's size.
_MOST_NODES, _LONGEST_ROUND_S = 300, 3.0


def added_times(graph: Any, sizes: Sequence[int], stream: Any) -> list[float] | None:
    """Return the ms that each layer adds, or None for a graph that is too large.

    `sizes` has each layer's number of nodes, in running order.
    """
    layers = list(pairwise(accumulate(sizes, initial=0)))
    pairs = [(first, end) for (first, _), (_, end) in pairwise(layers)]
    if sum(sizes) > _MOST_NODES or not (times := _time_spans(graph, {*layers, *pairs}, stream)):
        return None
    added = (times[pair] - times[before] for pair, before in zip(pairs, layers, strict=False))
    return [times[layers[0]], *added]


def _time_spans(graph: Any, wanted: set[Span], stream: Any) -> dict[Span, float]:
    cu, check, nodes, spans = driver.api(), driver.check, nodes_of(graph), sorted(wanted)
    with ExitStack() as stack:

        @cache
        def part(first: int, end: int) -> Callable[[], Any]:
            if first == end:
                return lambda: (0,)
            stack.callback(cu.cuGraphDestroy, clone := check(cu.cuGraphClone(graph)))
            for node in (*nodes[:first], *nodes[end:]):
                check(cu.cuGraphDestroyNode(check(cu.cuGraphNodeFindInClone(node, clone))))
            stack.callback(cu.cuGraphExecDestroy, ready := check(cu.cuGraphInstantiate(clone, 0)))
            return partial(cu.cuGraphLaunch, ready, stream)

        def time_round(own: Sequence[Span]) -> list[float]:
            # These let the host get ahead, so that no timed part waits for its launch.
            check(part(*whole)())
            check(part(*whole)())
            for (first, end), (started, ended) in zip(own, events, strict=False):
                check(part(0, first)())
                check(cu.cuEventRecord(started, stream))
                check(part(first, end)())
                check(cu.cuEventRecord(ended, stream))
                check(part(end, len(nodes))())
            check(cu.cuStreamSynchronize(stream))
            return [check(cu.cuEventElapsedTime(*pair)) for pair in events[: len(own)]]

        whole = 0, len(nodes)
        events = [[check(cu.cuEventCreate(0)) for _ in span] for span in spans]
        if time_round([whole])[0] / 1e3 * len(spans) > _LONGEST_ROUND_S:
            return {}
        time_round(spans)  # This one makes and uploads the parts.
        rounds = [time_round(spans) for _ in _ROUNDS.query_numbers(perf_counter())]
    return dict(zip(spans, np.median(rounds, axis=0).tolist(), strict=True))
