"""Findings on what limits a GPU, live or read from files. Each docstring is a rule's condition."""

from collections.abc import Sequence
from statistics import mean
from typing import NamedTuple

from steadyrt.records.build import Loop
from steadyrt.records.finding import Finding
from steadyrt.records.run import GpuState

ENQUEUE_BOUND_SHARE = 0.8
COMPUTING_SHARE = 0.8
THROTTLED_SHARE = 0.05
CLOCK_SPREAD = 0.02
FIX_CLOCK = "sudo nvidia-smi --lock-gpu-clocks=MHZ"


class Observed(NamedTuple):
    """The times are medians, and 0 where they are unknown."""

    enqueue_ms: float = 0.0
    compute_ms: float = 0.0
    h2d_ms: float = 0.0
    d2h_ms: float = 0.0
    computing_share: float | None = None
    """Total compute time over walltime."""
    loop: Loop = Loop()
    states: Sequence[GpuState] = ()
    jetson: bool = False


def enqueue_bound(seen: Observed) -> Finding | None:
    """The host launches kernels barely faster than the GPU finishes them."""
    if not seen.compute_ms or seen.enqueue_ms <= ENQUEUE_BOUND_SHARE * seen.compute_ms:
        return None
    return Finding(
        id="enqueue-bound",
        severity="warning",
        message=f"Launching a query takes {seen.enqueue_ms / seen.compute_ms:.0%} of its GPU "
        "time, so the GPU may wait for the host.",
        remedy=_relieve_the_host(seen.loop),
    )


def _relieve_the_host(loop: Loop) -> str:
    if loop.cuda_graph:
        return "Give each query more work, such as a larger batch."
    return "Measure again with --cuda-graph."


def transfer_bound(seen: Observed) -> Finding | None:
    """A copy takes as long as the kernels do."""
    copy_ms, way = max((seen.h2d_ms, "to"), (seen.d2h_ms, "from"))
    if not seen.compute_ms or copy_ms < seen.compute_ms:
        return None
    return Finding(
        id="transfer-bound",
        severity="warning",
        message=f"Copying {way} the GPU takes {copy_ms / seen.compute_ms:.1f} times the compute "
        "time.",
        remedy="Use smaller input and output types. If your data stays on the GPU, measure with "
        "--no-transfers.",
    )


def under_used(seen: Observed) -> Finding | None:
    """Queries are pipelined, yet the GPU computes for under 80% of the time."""
    share, loop = seen.computing_share, seen.loop
    if loop.regime != "pipelined" or share is None or share >= COMPUTING_SHARE:
        return None
    if loop.idle_ms:
        cause = f"The loop pauses for {loop.idle_ms:g} ms after each query."
        remedy = "Drop --idleTime to measure throughput."
    elif transfer_bound(seen):
        cause, remedy = "It waits for the copies.", "Shorten those first."
    elif loop.transfers and not seen.h2d_ms:
        cause, remedy = "The copies' times are not known.", _relieve_the_host(loop)
    else:
        copies = "The copies are too short to explain it" if seen.h2d_ms else "Nothing is copied"
        cause = f"{copies}, which leaves the host's loop."
        remedy = _relieve_the_host(loop)
    return Finding(
        id="gpu-under-used",
        severity="warning",
        message=f"The GPU computes for {share:.0%} of the time, so the model does not set this "
        f"throughput. {cause}",
        remedy=remedy,
    )


def shared_streams(seen: Observed) -> Finding | None:
    """Several contexts run at once."""
    if seen.loop.streams <= 1:
        return None
    return Finding(
        id="concurrent-streams",
        severity="info",
        message=f"{seen.loop.streams} streams share the GPU, so each query's times include the "
        "others' work.",
        remedy="Judge this set-up by its throughput.",
    )


def throttled(seen: Observed) -> Finding | None:
    """The driver held the clock down in 5% of the readings or more."""
    shares = {
        reason: mean(state.throttled.get(reason, 0.0) for state in seen.states)
        for reason in sorted({reason for state in seen.states for reason in state.throttled})
    }
    often = [f"{why} in {share:.0%}" for why, share in shares.items() if share >= THROTTLED_SHARE]
    if not often:
        return None
    return Finding(
        id="throttled",
        severity="warning",
        message=f"The driver held the GPU's clock down: {', '.join(often)} of the readings.",
        remedy="The result depends on this card's power limit and cooling. For repeatable figures "
        f"fix a lower clock: {FIX_CLOCK}",
    )


def clock_unstable(seen: Observed) -> Finding | None:
    """The GPU's clock moved by over 2%, within a run or between runs. Odd readings do not count."""
    clocks = [state.gpu_mhz for state in seen.states if state.gpu_mhz]
    if not clocks:
        return None
    within = max(state.clock_spread or 0 for state in seen.states)
    medians = [clock.median for clock in clocks]
    if within <= CLOCK_SPREAD and max(medians) - min(medians) <= CLOCK_SPREAD * max(medians):
        return None
    low, high = min(clock.min for clock in clocks), max(clock.max for clock in clocks)
    return Finding(
        id="clock-unstable",
        severity="warning",
        message=f"The GPU's clock moved between {low:.0f} and {high:.0f} MHz while it worked.",
        remedy="A Jetson's governor sets the clock by load; TensorRT does not. Pin it with "
        "sudo jetson_clocks, and see the power mode that caps it with sudo nvpmodel -q"
        if seen.jetson
        else f"For repeatable figures fix a clock that it can hold: {FIX_CLOCK}",
    )


def apply(seen: Observed) -> list[Finding]:
    rules = (enqueue_bound, transfer_bound, under_used, shared_streams, throttled, clock_unstable)
    return list(filter(None, (rule(seen) for rule in rules)))
