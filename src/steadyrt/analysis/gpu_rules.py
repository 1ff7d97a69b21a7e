"""Findings on what limits a GPU. Each rule's docstring is its condition."""

from statistics import mean, median

from steadyrt.records.bench import Bench
from steadyrt.records.finding import Finding

ENQUEUE_BOUND_SHARE = 0.8
BUSY_SHARE = 0.8
THROTTLED_SHARE = 0.05
CLOCK_SPREAD = 0.02


def _typical(record: Bench, metric: str) -> float:
    summaries = [getattr(run, metric) for run in record.runs]
    return float(median(summary.median for summary in summaries)) if all(summaries) else 0.0


def enqueue_bound(record: Bench) -> Finding | None:
    """The host launches kernels barely faster than the GPU finishes them."""
    enqueue_ms, compute_ms = _typical(record, "enqueue_ms"), _typical(record, "compute_ms")
    if not compute_ms or enqueue_ms <= ENQUEUE_BOUND_SHARE * compute_ms:
        return None
    return Finding(
        id="enqueue-bound",
        severity="warning",
        message=f"Launching a query takes {enqueue_ms / compute_ms:.0%} of its GPU time, so the "
        "GPU may wait for the host.",
        remedy="Give each query more work, such as a larger batch."
        if record.build.loop.cuda_graph
        else "Measure again with --cuda-graph.",
    )


def transfer_bound(record: Bench) -> Finding | None:
    """A copy takes as long as the kernels do."""
    compute_ms = _typical(record, "compute_ms")
    copy_ms, way = max((_typical(record, "h2d_ms"), "to"), (_typical(record, "d2h_ms"), "from"))
    if not compute_ms or copy_ms < compute_ms:
        return None
    return Finding(
        id="transfer-bound",
        severity="warning",
        message=f"Copying {way} the GPU takes {copy_ms / compute_ms:.1f} times the compute time.",
        remedy="Use smaller input and output types. If your data stays on the GPU, measure with "
        "--no-transfers.",
    )


def loop_bound(record: Bench) -> Finding | None:
    """Queries are pipelined, yet no stage of the GPU is busy for 80% of the time."""
    loop, estimates = record.build.loop, record.estimates
    stages = list(filter(None, (estimates.h2d_ms, estimates.compute_ms, estimates.d2h_ms)))
    if loop.regime != "pipelined" or loop.idle_ms or not stages or enqueue_bound(record):
        return None
    period_ms = 1e3 / estimates.throughput_qps.value
    busy = max(stage.value for stage in stages) / period_ms
    if busy >= BUSY_SHARE:
        return None
    return Finding(
        id="loop-bound",
        severity="warning",
        message=f"The GPU works for {busy:.0%} of the time. Submitting and timing a query, once "
        f"every {period_ms:.2g} ms, limits this throughput; the model could go faster.",
        remedy="Give each query more work, such as a larger batch.",
    )


def shared_streams(record: Bench) -> Finding | None:
    """Several contexts run at once."""
    if record.build.loop.streams == 1:
        return None
    return Finding(
        id="concurrent-streams",
        severity="info",
        message=f"{record.build.loop.streams} streams share the GPU, so each query's times include "
        "the others' work.",
        remedy="Judge this set-up by its throughput.",
    )


def throttled(record: Bench) -> Finding | None:
    """The driver held the clock down in 5% of the readings or more."""
    states = [run.gpu for run in record.runs if run.gpu]
    shares = {
        reason: mean(state.throttled.get(reason, 0.0) for state in states)
        for reason in sorted({reason for state in states for reason in state.throttled})
    }
    seen = [f"{why} in {share:.0%}" for why, share in shares.items() if share >= THROTTLED_SHARE]
    if not seen:
        return None
    return Finding(
        id="throttled",
        severity="warning",
        message=f"The driver held the GPU's clock down: {', '.join(seen)} of the readings.",
        remedy="The result depends on this card's power limit and cooling. For repeatable figures "
        "fix a lower clock: sudo nvidia-smi --lock-gpu-clocks=MHZ",
    )


def clock_unstable(record: Bench) -> Finding | None:
    """The GPU's clock moved by over 2% during timed queries."""
    clocks = [run.gpu.gpu_mhz for run in record.runs if run.gpu and run.gpu.gpu_mhz]
    if not clocks:
        return None
    low, high = min(clock.min for clock in clocks), max(clock.max for clock in clocks)
    if high - low <= CLOCK_SPREAD * high:
        return None
    return Finding(
        id="clock-unstable",
        severity="warning",
        message=f"The GPU's clock moved between {low:.0f} and {high:.0f} MHz while queries ran.",
        remedy=f"For repeatable figures fix it: sudo nvidia-smi --lock-gpu-clocks={low:.0f}",
    )


def clocks_unknown(record: Bench) -> Finding | None:
    """A GPU ran the queries, and there is no reading of it."""
    if record.build.device is None or any(run.gpu for run in record.runs):
        return None
    return Finding(
        id="no-telemetry",
        severity="info",
        message="The GPU's clocks were not read, so throttling cannot be ruled out.",
        remedy="That needs NVML, runs of over 0.1 s and, among several GPUs, cuda-bindings.",
    )


RULES = (
    enqueue_bound,
    transfer_bound,
    loop_bound,
    shared_streams,
    throttled,
    clock_unstable,
    clocks_unknown,
)
