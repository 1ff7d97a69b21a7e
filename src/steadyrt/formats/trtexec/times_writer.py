"""The file that trtexec's --exportTimes writes, as of TensorRT 8.5."""

import numpy as np

from steadyrt.records.columns import Column, Queries


def trtexec_columns(queries: Queries) -> dict[str, Column]:
    """Every field of a row. As in trtexec, a copy that did not happen takes no time."""

    def either(column: Column | None, otherwise: Column) -> Column:
        return otherwise if column is None else column

    zero = np.zeros_like(queries.start_ms)
    compute = either(queries.compute_ms, queries.latency_ms)
    compute_start = queries.kernel_start_ms
    h2d, d2h = either(queries.h2d_ms, zero), either(queries.d2h_ms, zero)
    d2h_start = either(queries.d2h_start_ms, compute_start + compute)
    enqueue_start = either(queries.enqueue_start_ms, queries.start_ms)
    return {
        "startEnqMs": enqueue_start,
        "endEnqMs": enqueue_start + either(queries.enqueue_ms, zero),
        "startH2dMs": queries.start_ms,
        "endH2dMs": queries.start_ms + h2d,
        "startComputeMs": compute_start,
        "endComputeMs": compute_start + compute,
        "startD2hMs": d2h_start,
        "endD2hMs": d2h_start + d2h,
        "h2dMs": h2d,
        "computeMs": compute,
        "d2hMs": d2h,
        "latencyMs": queries.latency_ms,
    }


def format_times(queries: Queries, warmup_queries: int) -> bytes:
    columns = trtexec_columns(queries)
    template = "{ " + ", ".join(f'"{name}" : %g' for name in columns) + " }\n"
    rows = zip(*(column[warmup_queries:].tolist() for column in columns.values()), strict=True)
    return ("[\n  " + ", ".join(template % row for row in rows) + "]\n").encode()
