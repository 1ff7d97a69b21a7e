"""Findings on runs, live or read from files. Each rule's docstring is its condition."""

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
COMMON_SHARE = 1 / 3
# A machine whose speed moves by less is not worth a warning.
LEAST_MOVEMENT = 0.005


def roughly(share: float) -> str:
    """Return a percentage with two digits."""
    return f"{float(f'{100 * share:.2g}'):g}%"


def can_miss(count: int, kind: str) -> str:
    """Return the bound on what so many processes, or builds, leave unseen."""
    tries = "builds" if kind == "build" else "runs"
    return f"{count} {tries} can miss a kind of {kind} as common as {unseen_share(count):.0%}"


def dimension_filled(shapes: dict[str, str]) -> Finding | None:
    """Nothing gave a size for a dynamic dimension of these inputs."""
    if not shapes:
        return None
    listed = ",".join(f"{name}:{shape}" for name, shape in shapes.items())
    return Finding(
        id="dynamic-dimension-defaulted",
        severity="warning",
        message=f"Dynamic dimensions were left open and set to 1: {listed}.",
        remedy="Pass --shapes with the sizes that your application uses.",
    )


def inputs_filled(inputs: Sequence[Input]) -> Finding | None:
    """A lock was made with a dimension other than the batch left open, or with made-up sizes."""
    if names := [given.name for given in inputs if given.guessed_values]:
        return Finding(
            id="dynamic-dimension-defaulted",
            severity="warning",
            message=f"The lock has made-up values for {', '.join(names)}, which set the work.",
            remedy="Lock again, with your application's values in --inputs.",
        )
    return dimension_filled({i.name: format_shape(i.shapes[0]) for i in inputs if i.guessed_axes})


def samples_not_timed(runs: Sequence[Run], inputs: Sequence[Input]) -> Finding | None:
    """The time ran out before every sample was timed."""
    samples = max((given.samples for given in inputs), default=1)
    if not (untimed := untimed_samples(runs, samples)):
        return None
    return Finding(
        id="samples-not-timed",
        severity="warning",
        message=f"There was time for {samples - untimed:,} of the {samples:,} samples. They are "
        "spread evenly over the sizes and the files, but can miss a rare slow one.",
        remedy="Measure for longer, with --max-time or --runs.",
    )


def unsteady(runs: Sequence[Run | FileRun]) -> Finding | None:
    """A third of the runs or more never settled."""
    count = sum(run.steady_state.verdict == "unsteady" for run in runs)
    if count < COMMON_SHARE * len(runs):
        return None
    where = "at the end of the run" if len(runs) == 1 else f"in {count} of {len(runs)} runs"
    if most := max(run.movement or 0 for run in runs):
        where += f", by {roughly(most)}" if count == 1 else f", by up to {roughly(most)}"
    return Finding(
        id="unsteady",
        severity="warning",
        message=f"Latency was still changing {where}. The figures average over that change.",
        remedy="Stop other work on the machine. To rule out a long warm-up, measure for longer "
        "with --run-time.",
    )


def non_finite_outputs(runs: Sequence[Run]) -> Finding | None:
    """The first query returned NaN or infinity."""
    names = sorted({name for run in runs for name in run.non_finite_outputs})
    if not names:
        return None
    return Finding(
        id="non-finite-outputs",
        severity="warning",
        message=f"These outputs hold NaN or infinity, which can change the time: "
        f"{', '.join(names)}.",
        remedy="Pass real values with --inputs. If it stays, check the model's precision.",
    )


def warmup_too_short(samples: Queries, first_timed: int, steady: SteadyState) -> Finding | None:
    """A fixed warm-up ended before the real one, by enough to move the mean."""
    start, steady_ms = steady.start_query, steady.mean_ms
    if not (start and steady_ms and start > first_timed):
        return None
    bias = samples.latency_ms[first_timed:].mean() / steady_ms - 1
    if abs(bias) <= WARMUP_BIAS:
        return None
    settled_ms = samples.start_ms[start]
    return Finding(
        id="warmup-too-short",
        severity="warning",
        message=f"Latency settled at {steady_ms:.4g} ms only after {settled_ms:.0f} ms, so the "
        f"summary's mean is off by {bias:+.1%}.",
        remedy=f"Pass --warmUp={settled_ms * 1.5:.0f}, or use steadyrt bench.",
    )
