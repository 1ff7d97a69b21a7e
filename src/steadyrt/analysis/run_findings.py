"""Findings on measured runs and on runs from files, which several commands report."""

from collections.abc import Sequence

from steadyrt.analysis.mixed_samples import untimed_samples
from steadyrt.formats.shapes import format_shape
from steadyrt.records.build import Input
from steadyrt.records.columns import Queries
from steadyrt.records.file_run import FileRun
from steadyrt.records.finding import Finding
from steadyrt.records.run import Run, SteadyState
from steadyrt.stats.rebuilds import unseen_share

WARMUP_BIAS = 0.005
UNSTEADY_SHARE = 1 / 3
# A smaller change of the machine's speed is not worth a warning.
MIN_DRIFT = 0.005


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


def unsteady_runs(runs: Sequence[Run | FileRun], from_files: bool = False) -> Finding | None:
    """Warn if a third of the runs or more never reached a steady state."""
    count = sum(run.steady_state.verdict == "unsteady" for run in runs)
    if not count or count < UNSTEADY_SHARE * len(runs):
        return None
    where = "at the end of the run" if len(runs) == 1 else f"in {count} of {len(runs)} runs"
    if most := max(run.movement or 0 for run in runs):
        where += (
            f", by {rough_percent(most)}" if count == 1 else f", by up to {rough_percent(most)}"
        )
    message = f"Latency was still changing {where}. The figures are averages over that change."
    # No flag of ours makes another program's runs longer.
    action = "record longer runs" if from_files else "measure for longer with --run-time"
    remedy = f"Stop other work on the machine. To rule out a long warm-up, {action}."
    return Finding("unsteady", "warning", message, remedy)


def non_finite_outputs(runs: Sequence[Run]) -> Finding | None:
    """Warn if the first query returned NaN or infinity."""
    if not (names := ", ".join(sorted({name for run in runs for name in run.non_finite_outputs}))):
        return None
    message = f"These outputs contain NaN or infinity, which can change the time: {names}."
    remedy = "Pass real values with --inputs. If that does not help, check the model's precision."
    return Finding("non-finite-outputs", "warning", message, remedy)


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
