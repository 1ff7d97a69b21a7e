"""Findings on what limits a GPU, in measured runs and in runs from files."""

from collections.abc import Iterator, Sequence
from statistics import mean, median

from steadyrt.records.build import Build, Loop
from steadyrt.records.file_run import FileRun
from steadyrt.records.finding import Finding
from steadyrt.records.machine import is_jetson
from steadyrt.records.run import GpuState, Run

ENQUEUE_BOUND_SHARE = 0.8
COMPUTING_SHARE = 0.8
THROTTLED_SHARE = 0.05
CLOCK_SPREAD = 0.02
FIX_CLOCK = "sudo nvidia-smi --lock-gpu-clocks=MHZ"


def bottleneck_findings(runs: Sequence[Run | FileRun], loop: Loop) -> Iterator[Finding]:
    """Yield what limits the runs besides their kernels: launches, copies or other streams."""
    enqueue_ms, compute_ms, h2d_ms, d2h_ms = (
        _median_ms(runs, name) for name in ("enqueue_ms", "compute_ms", "h2d_ms", "d2h_ms")
    )
    host_remedy = "Measure again with --cuda-graph."
    if loop.cuda_graph:
        host_remedy = "Give each query more work, such as a larger batch."
    if compute_ms and enqueue_ms > ENQUEUE_BOUND_SHARE * compute_ms:
        message = f"Launching a query takes {enqueue_ms / compute_ms:.0%} of its GPU time, so the "
        message += "GPU may wait for the host."
        yield Finding("enqueue-bound", "warning", message, host_remedy)

    copy_ms, direction = max((h2d_ms, "to"), (d2h_ms, "from"))
    if is_transfer_bound := 0 < compute_ms <= copy_ms:
        factor = copy_ms / compute_ms
        message = f"Copying {direction} the GPU takes {factor:.1f} times the compute time."
        remedy = "Use smaller input and output types. If your data stays on the GPU, measure with "
        remedy += "--no-transfers."
        yield Finding("transfer-bound", "warning", message, remedy)

    compute_s = sum(run.total_compute_s or 0 for run in runs)
    walltime_s = sum(run.total_host_walltime_s or 0 for run in runs)
    if loop.regime == "pipelined" and 0 < compute_s < COMPUTING_SHARE * walltime_s:
        remedy = host_remedy
        if loop.idle_ms:
            cause = f"The loop pauses for {loop.idle_ms:g} ms after each query."
            remedy = "Remove --idleTime to measure throughput."
        elif is_transfer_bound:
            cause, remedy = "The GPU waits for the copies.", "Shorten the copies first."
        elif h2d_ms:
            cause = "The copies are too short to explain it, so the cause is the host's loop."
        elif loop.transfers:
            cause = "The times of the copies are not known."
        else:
            cause = "Nothing is copied, so the cause is the host's loop."
        message = f"The GPU computes for only {compute_s / walltime_s:.0%} of the time, so the "
        message += f"model does not limit this throughput. {cause}"
        yield Finding("gpu-under-used", "warning", message, remedy)

    if loop.streams > 1:
        message = f"{loop.streams} streams share the GPU, so the time of each query includes work "
        message += "of the other streams."
        yield Finding("concurrent-streams", "info", message, "Judge this setup by its throughput.")


def _median_ms(runs: Sequence[Run | FileRun], metric: str) -> float:
    """Return the median over the runs, or 0 if a run lacks this metric."""
    summaries = [getattr(run, metric) for run in runs]
    return median(one.median or one.mean or 0.0 for one in summaries) if all(summaries) else 0.0


def throttled(states: Sequence[GpuState]) -> Finding | None:
    """Warn if the driver lowered the clock in 5% of the readings or more."""
    shares = {
        reason: mean(state.throttled.get(reason, 0.0) for state in states)
        for reason in sorted({reason for state in states for reason in state.throttled})
    }
    often = [f"{why} in {share:.0%}" for why, share in shares.items() if share >= THROTTLED_SHARE]
    if not often:
        return None
    message = f"The driver throttled the GPU's clock: {', '.join(often)} of the readings."
    remedy = "The result depends on this card's power limit and cooling. For repeatable figures, "
    remedy += f"set a fixed, lower clock: {FIX_CLOCK}"
    return Finding("throttled", "warning", message, remedy)


def clock_findings(states: Sequence[GpuState], on_jetson: bool) -> Iterator[Finding | None]:
    """Warn of throttling, and of a clock that changed by over 2% within or between runs."""
    yield throttled(states)
    if not (clocks := [state.gpu_mhz for state in states if state.gpu_mhz]):
        return
    within = max(state.clock_spread or 0 for state in states)
    medians = [clock.median for clock in clocks]
    if within > CLOCK_SPREAD or max(medians) - min(medians) > CLOCK_SPREAD * max(medians):
        low, high = min(clock.min for clock in clocks), max(clock.max for clock in clocks)
        message = f"The GPU's clock varied between {low:.0f} and {high:.0f} MHz under load."
        remedy = f"For repeatable figures, set a fixed clock that the GPU can sustain: {FIX_CLOCK}"
        if on_jetson:
            remedy = "A Jetson's governor sets the clock by load; TensorRT does not. Pin it with "
            remedy += "sudo jetson_clocks, and see the power mode's cap with sudo nvpmodel -q"
        yield Finding("clock-unstable", "warning", message, remedy)


def measured_clock_findings(runs: Sequence[Run], build: Build) -> Iterator[Finding | None]:
    on_jetson = is_jetson(build.device.name if build.device else None)
    return clock_findings([run.gpu for run in runs if run.gpu], on_jetson)
