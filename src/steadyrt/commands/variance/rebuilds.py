"""Several builds, then their runs in rounds, so that a drifting machine favours none."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

from steadyrt.errors import RunError
from steadyrt.records.bench import Environment
from steadyrt.records.build import Build, Model
from steadyrt.records.options import Metric, Options
from steadyrt.records.run import Run
from steadyrt.runner.built_model import BuiltModel, Request, build_model
from steadyrt.runner.schedule import Goal, next_pace
from steadyrt.telemetry.environment import describe_environment

DEFAULT_RUNS, DEFAULT_RUNS_OF_ONE = 3, 10


class Design(NamedTuple):
    builds: int
    """In the whole experiment."""
    runs: int | None
    run_time_s: float | None
    metric: Metric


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
    """Of its build."""
    run: Run
    cost_s: float


class BuildFailed(NamedTuple):
    number: int
    error: RunError


Event = BuildDone | RunDone | BuildFailed


def rebuild_and_run(
    request: Request,
    numbers: Sequence[int],
    design: Design,
    tell: Callable[[Event], None],
    status: Callable[[str], None],
) -> None:
    """Makes the builds with these numbers, and tells of each piece of work as it is finished."""
    with ExitStack() as stack:
        built_models = _build(request, numbers, design, stack, tell, status)
        runs = design.runs or (DEFAULT_RUNS if design.builds > 1 else DEFAULT_RUNS_OF_ONE)
        if next(iter(built_models.values())).build.tunes_at_load:
            runs = 1
        for ran in shuffled_runs(built_models, runs, design.run_time_s, status):
            tell(ran)


def _build(
    request: Request,
    numbers: Sequence[int],
    design: Design,
    stack: ExitStack,
    tell: Callable[[Event], None],
    status: Callable[[str], None],
) -> dict[int, BuiltModel]:
    """A rebuild that fails is a result, and no reason to lose the others. Two are."""
    built_models: dict[int, BuiltModel] = {}
    failures = 0
    for number in numbers:

        def say(text: str, number: int = number) -> None:
            status(f"build {number} of {design.builds}: {text}")

        built = next(iter(built_models.values()), None)
        try:
            if not (built and _only_processes_tune(built)):
                built = stack.enter_context(build_model(request, say, f"Build {number}"))
        except RunError as error:
            if not built_models:
                raise
            tell(BuildFailed(number, error))
            if (failures := failures + 1) > 1:
                break
            continue
        built.check_metric(design.metric, "This backend")
        built_models[number], result = built, built.result
        cost_s = 0.0 if _only_processes_tune(built) else built.cost_s
        options, environment = built.request.options, describe_environment(built.sensor)
        tell(
            BuildDone(
                number, result.model, result.build, options, environment, cost_s, result.files
            )
        )
    return built_models


def _only_processes_tune(built: BuiltModel) -> bool:
    """Then one trial stands for all builds, since each of its processes is one."""
    return built.build.tunes_at_load and not built.build.tunes_at_build


def shuffled_runs(
    built_models: dict[int, BuiltModel],
    runs_each: int,
    run_time_s: float | None,
    status: Callable[[str], None],
    rng: random.Random | None = None,
) -> Iterator[RunDone]:
    """Run every build once in each round, in a new random order."""
    rng, done = rng or random.Random(), list[RunDone]()
    order = [
        number
        for _ in range(runs_each)
        for number in rng.sample(list(built_models), len(built_models))
    ]
    goal = Goal(None, None, len(order), run_time_s)
    for number in order:
        status(f"run {len(done) + 1} of {len(order)}")
        pace = next_pace(goal, [ran.run for ran in done], sum(ran.cost_s for ran in done))
        nth, start = 1 + sum(ran.number == number for ran in done), perf_counter()
        run = built_models[number].run(pace, name=f"run {nth} of build {number}", identify=True)
        done.append(RunDone(number, run, perf_counter() - start))
        yield done[-1]
