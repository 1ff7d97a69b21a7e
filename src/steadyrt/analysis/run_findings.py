"""Findings on measured runs and on runs from files, which several commands report."""

from collections.abc import Iterator, Sequence
from statistics import median

from steadyrt.analysis.machine_findings import machine_findings
from steadyrt.analysis.mixed_samples import untimed_samples
from steadyrt.formats.shapes import format_shape
from steadyrt.records.build import Build, Input, Loop
from steadyrt.records.columns import Queries
from steadyrt.records.file_run import FileRun
from steadyrt.records.finding import Finding
from steadyrt.records.run import Run, SteadyState
from steadyrt.stats.rebuilds import unseen_share

WARMUP_BIAS = 0.005
UNSTEADY_SHARE = 1 / 3
ENQUEUE_BOUND_SHARE = 0.8
COMPUTING_SHARE = 0.8
# A smaller change of the machine's speed is not worth a warning.
MIN_DRIFT = 0.005


def measurement_findings(runs: Sequence[Run], build: Build) -> Iterator[Finding | None]:
    """Yield what limits or disturbs these runs, and what is wrong with their inputs or outputs."""
    yield from bottleneck_findings(runs, build.loop)
    yield from machine_findings(runs, build)
    yield from (samples_not_timed(runs, build.inputs), guessed_inputs(build.inputs))
    if names := ", ".join(sorted({name for run in runs for name in run.non_finite_outputs})):
        message = f"These outputs contain NaN or infinity, which can change the time: {names}."
        remedy = "Pass real values with --inputs. If they remain, check the model's precision."
        yield Finding("non-finite-outputs", "warning", message, remedy)


def rough_percent(share: float) -> str:
    """Return a percentage with two significant digits."""
    return f"{float(f'{100 * share:.2g}'):g}%"


def describe_unseen_share(count: int, kind: str) -> str:
    """Say how common a kind of process or build can be, and still be absent from this many."""
    trials = "builds" if kind == "build" else "runs"
    share = unseen_share(count)
    return f"{count} {trials} can miss a kind of {kind} that occurs {share:.0%} of the time"


def dimension_defaulted(shapes: dict[str, str]) -> Finding | None:
    """Warn that these inputs have a dynamic dimension for which no size was given."""
    if not shapes:
        return None
    listed = ",".join(f"{name}:{shape}" for name, shape in shapes.items())
    message = f"Dynamic dimensions had no given size, and were set to 1: {listed}."
    remedy = "Pass --shapes with the sizes that your application uses."
    return Finding("dynamic-dimension-defaulted", "warning", message, remedy)


def guessed_inputs(inputs: Sequence[Input]) -> Finding | None:
    """Warn if a lock was made with guessed sizes, other than that of the batch."""
    if names := ", ".join(given.name for given in inputs if given.guessed_values):
        message = f"The lock has guessed values for {names}, which decide the amount of work."
        remedy = "Lock again, with your application's values in --inputs."
        return Finding("dynamic-dimension-defaulted", "warning", message, remedy)
    guessed = {given.name: format_shape(given.shapes[0]) for given in inputs if given.guessed_axes}
    return dimension_defaulted(guessed)


def samples_not_timed(runs: Sequence[Run], inputs: Sequence[Input]) -> Finding | None:
    """Warn if the time ran out before every sample was timed."""
    samples = max((given.samples for given in inputs), default=1)
    if not (untimed := untimed_samples(runs, samples)):
        return None
    message = f"There was time for {samples - untimed:,} of the {samples:,} samples. They are "
    message += "spread evenly over the sizes and the files, but a rare slow sample can be missed."
    remedy = "Measure for longer, with --max-time or --runs."
    return Finding("samples-not-timed", "warning", message, remedy)


def unsteady_runs(runs: Sequence[Run | FileRun], is_ours: bool) -> Finding | None:
    """Warn if a third of the runs or more never reached a steady state.

    `is_ours` says that steadyrt decides how long the runs are.
    """
    count = sum(run.steady_state.verdict == "unsteady" for run in runs)
    if not count or count < UNSTEADY_SHARE * len(runs):
        return None
    where = "at the end of the run" if len(runs) == 1 else f"in {count} of {len(runs)} runs"
    if most := max(run.movement or 0 for run in runs):
        where += f", {'by' if count == 1 else 'by up to'} {rough_percent(most)}"
    message = f"Latency was still changing {where}. The figures are averages over that change."
    # No flag of ours makes another program's runs longer.
    action = "measure for longer with --run-time" if is_ours else "record longer runs"
    remedy = f"Stop other work on the machine. To rule out a long warm-up, {action}."
    return Finding("unsteady", "warning", message, remedy)


def warmup_too_short(samples: Queries, first_timed: int, steady: SteadyState) -> Finding | None:
    """Warn if a fixed warm-up ended before the real one, by enough to change the mean."""
    start, steady_ms = steady.start_query, steady.mean_ms
    if not (start and steady_ms and start > first_timed):
        return None
    bias = samples.latency_ms[first_timed:].mean() / steady_ms - 1
    if abs(bias) <= WARMUP_BIAS:
        return None
    start_ms = samples.start_ms[start]
    message = f"Latency reached its steady state of {steady_ms:.4g} ms only after {start_ms:.0f} "
    message += f"ms, so the summary's mean is wrong by {bias:+.1%}."
    remedy = f"Pass --warmUp={start_ms * 1.5:.0f}, or use steadyrt bench."
    return Finding("warmup-too-short", "warning", message, remedy)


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
