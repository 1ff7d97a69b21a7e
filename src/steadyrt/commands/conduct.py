"""What the commands that build and run a model share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter

from steadyrt.analysis.bench.assemble import assemble
from steadyrt.backends.protocol import ENGINE_FILE, TIMING_CACHE_FILE
from steadyrt.commands.arguments import source_files
from steadyrt.errors import InputError, Interrupted, RunError
from steadyrt.experiments.schedule import Goal
from steadyrt.experiments.trial import Request, Trial, start_trial
from steadyrt.formats.files import check_destinations, write_atomically
from steadyrt.records.bench import Bench, Stop, StopReason
from steadyrt.records.finding import Finding
from steadyrt.telemetry.environment import describe_environment


@contextmanager
def build(
    request: Request, destinations: Sequence[Path | None], status: Callable[[str], None]
) -> Iterator[Trial]:
    """Builds, having made sure that the files to be written can be, and are not inputs."""
    options = request.options
    named = (request.model, options.timing_cache, *options.plugins, *options.dynamic_plugins)
    inputs = [Path(name) for name in named if name] + source_files(request.sources)
    check_destinations(destinations, inputs)
    with start_trial(request, status) as trial:
        check_destinations(destinations, trial.built.files)
        yield trial


def save_engine_file(trial: Trial, path: Path) -> None:
    task = trial.built.task
    built = task.model.path if task.model.kind == "engine" else task.folder / ENGINE_FILE
    if not built.exists():
        raise InputError(f"{trial.built.build.library} makes no engine to save to {path}.")
    write_atomically(path, built.read_bytes())


def save_timing_cache_file(trial: Trial, path: Path) -> None:
    built = trial.built.task.folder / TIMING_CACHE_FILE
    if built.exists():
        write_atomically(path, built.read_bytes())
    else:
        message = f"{path} was not written, because this build made no timing cache."
        remedy = "Only TensorRT itself makes one, and only when it builds from ONNX."
        trial.built.build.findings.append(Finding("no-timing-cache", "warning", message, remedy))


def conclude(trial: Trial, goal: Goal, make_runs: Callable[[], StopReason]) -> Bench:
    """Calls `make_runs`. If that ends in an error, the error carries the runs that finished."""
    start = perf_counter()

    def record(reason: StopReason, *findings: Finding) -> Bench:
        stop = Stop(reason, perf_counter() - start, goal.precision, goal.max_time_s)
        environment = describe_environment(trial.sensor.driver_version if trial.sensor else None)
        model, options = trial.built.model, trial.request.options
        return assemble(model, trial.built.build, options, environment, trial.runs, stop, findings)

    try:
        return record(make_runs())
    except KeyboardInterrupt:
        interrupted = Interrupted()
        interrupted.record = record("interrupted") if trial.runs else None
        raise interrupted from None
    except (InputError, RunError) as error:
        if not trial.runs:
            raise
        remedy = f"The figures come from the runs that had finished: {len(trial.runs)}."
        failure = RunError(str(error))
        failure.record = record("failed", Finding("run-failed", "error", str(error), remedy))
        raise failure from error
