"""Makes several builds, and runs them in rounds so that drift affects all of them alike."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

from steadyrt.commands.variance.api import VarianceConfig
from steadyrt.errors import RunError
from steadyrt.fleet.job_context import JobContext
from steadyrt.records.bench import Environment
from steadyrt.records.build import Build, Model
from steadyrt.records.options import Options
from steadyrt.records.run import Run
from steadyrt.runner.building import build_model
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.schedule import RunLimits, measure_repeatedly, plan_next_run

DEFAULT_RUNS, DEFAULT_RUNS_OF_ONE_BUILD = 3, 10


class BuildDone(NamedTuple):
    number: int
    model: Model
    build: Build
    options: Options
    environment: Environment
    cost_s: float
    files: list[Path]


class RunDone(NamedTuple):
    number: int
    """The number of its build."""
    run: Run
    cost_s: float


class BuildFailed(NamedTuple):
    number: int
    error: RunError


Event = BuildDone | RunDone | BuildFailed


def rebuild_and_run(config: VarianceConfig, numbers: Sequence[int], job: JobContext) -> None:
    """Make the builds with these numbers and run them. Report each build and run as it ends."""
    runs = config.runs or (DEFAULT_RUNS if config.builds > 1 else DEFAULT_RUNS_OF_ONE_BUILD)
    builds = {}
    for number, built in _build_all(config, list(numbers), job):
        if built.is_replaced_by_next_build:
            shuffled_runs({number: built}, runs, config.run_time, job)
        else:
            builds[number] = built
    if any(built.build.tunes_at_load for built in builds.values()):
        runs = 1
    shuffled_runs(builds, runs, config.run_time, job)


def _build_all(
    config: VarianceConfig, numbers: Sequence[int], job: JobContext
) -> Iterator[tuple[int, BuiltModel]]:
    """Yield each build with its number. Go on after one failed rebuild, and stop after two."""
    failures, reused = 0, None
    for number in numbers:

        def status(text: str, number: int = number) -> None:
            job.status(f"build {number} of {config.builds}: {text}")

        try:
            what = f"Build {number}"
            built = reused or job.stack.enter_context(build_model(job.request, status, what))
        except RunError as error:
            if number == numbers[0]:
                raise
            job.report(BuildFailed(number, error))
            if (failures := failures + 1) > 1:
                break
            continue
        built.check_metric(
            config.metric or "latency", "The program" if built.build.is_program else "This backend"
        )
        cost_s = built.cost_s
        if built.build.tunes_at_load and not built.build.tunes_at_build:
            reused, cost_s = built, 0.0  # Each of its processes tunes anew, and counts as a build.
        options, environment, files = built.request.options, built.environment, built.result.files
        job.report(BuildDone(number, built.model, built.build, options, environment, cost_s, files))
        yield number, built


def shuffled_runs(
    builds: dict[int, BuiltModel],
    runs_each: int,
    run_time_s: float | None,
    job: JobContext,
    rng: random.Random | None = None,
) -> None:
    """Run every build once in each round, in a new random order."""
    rng, done = rng or random.Random(), list[RunDone]()
    order = [number for _ in range(runs_each) for number in rng.sample(list(builds), len(builds))]
    limits = RunLimits(None, None, len(order), run_time_s)

    def run_once(index: int) -> None:
        loop = plan_next_run(limits, [one.run for one in done], sum(one.cost_s for one in done))
        number, start = order[index], perf_counter()
        name = f"run {index // len(builds) + 1} of build {number}"
        run = builds[number].run(loop, name=name, identify=True)
        done.append(RunDone(number, run, perf_counter() - start))
        job.report(done[-1])

    measure_repeatedly(len(order), run_once, job.status)
