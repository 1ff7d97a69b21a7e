"""What the commands that build and run a model share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import TypeVar

from steadyrt.analysis.bench.assemble import assemble
from steadyrt.backends.protocol import ENGINE_FILE, TIMING_CACHE_FILE
from steadyrt.commands.arguments import source_files
from steadyrt.errors import InputError, Interrupted, MismatchError, RunError
from steadyrt.formats.files import check_destinations, is_stream, write_atomically
from steadyrt.formats.perfetto import format_trace
from steadyrt.formats.privacy import anonymous
from steadyrt.formats.record_file import keeping, save
from steadyrt.records.bench import Bench, Environment, Stop, StopReason
from steadyrt.records.comparison import Comparison
from steadyrt.records.determinism import Determinism
from steadyrt.records.finding import Finding
from steadyrt.records.invocation import setting
from steadyrt.records.profiling import Profiling
from steadyrt.records.variance import Variance
from steadyrt.records.warmup import Warmup
from steadyrt.render.progress import on_progress
from steadyrt.runner.built_model import BuiltModel, Request, build_model, find_model
from steadyrt.runner.schedule import Goal
from steadyrt.telemetry.environment import describe_environment

Result = TypeVar("Result", Bench, Variance, Comparison, Warmup, Profiling, Determinism)

# Each save writes all runs again, so a large record is saved less often than after every run.
_FREE_SAVING_S, _SAVING_SHARE = 2.0, 0.1


def input_files(request: Request) -> list[Path]:
    named = (request.locked and request.locked.source, *request.options.files())
    given = [Path(name) for name in named if name] + source_files(request.sources)
    return [find_model(request.model).path, *given]


@contextmanager
def build(
    request: Request,
    destinations: Sequence[Path | None],
    status: Callable[[str], None],
    what: str = "",
) -> Iterator[BuiltModel]:
    """Builds, having made sure that the files to be written can be, and are not inputs.

    `what` names one of several builds, as in "Build 2 of A".
    """
    check_destinations(destinations, input_files(request))
    label = what and f"{what[0].lower()}{what[1:]}: "
    with build_model(request, lambda text: status(label + text), what or "The build") as built:
        check_destinations(destinations, built.result.files)
        yield built


def environment(built: BuiltModel) -> Environment:
    return describe_environment(built.sensor)


def save_engine_file(built: BuiltModel, path: Path) -> None:
    task = built.result.task
    file = task.model.path if task.model.kind == "engine" else task.folder / ENGINE_FILE
    if not file.exists():
        raise InputError(f"{built.build.library} makes no engine to save to {path}.")
    write_atomically(path, file.read_bytes())


def save_timing_cache_file(built: BuiltModel, path: Path) -> None:
    file = built.result.task.folder / TIMING_CACHE_FILE
    if file.exists():
        write_atomically(path, file.read_bytes())
    else:
        message = f"{path} was not written, because this build made no timing cache."
        remedy = "Only TensorRT itself makes one, and only when it builds from ONNX."
        built.build.findings.append(Finding("no-timing-cache", "warning", message, remedy))


def conclude(
    built: BuiltModel, goal: Goal, make_runs: Callable[[], StopReason], path: Path | None = None
) -> Bench:
    """`finish`, for the runs of one build."""
    start = perf_counter()

    def record(reason: StopReason, findings: list[Finding]) -> Bench:
        stop = Stop(reason, perf_counter() - start, goal.precision, goal.max_time_s)
        result, options = built.result, built.request.options
        return assemble(
            result.model, result.build, options, environment(built), built.runs, stop, findings
        )

    return finish(make_runs, record, lambda: len(built.runs), path)


def finish(
    make_runs: Callable[[], StopReason],
    record: Callable[[StopReason, list[Finding]], Result],
    count_runs: Callable[[], int],
    path: Path | None,
) -> Result:
    """Makes the runs and saves their record. After an error, it carries those that finished."""

    def saved(reason: StopReason, *findings: Finding) -> Result:
        result = record(reason, list(findings))
        if path:
            save(result, path)
        return result

    def interrupted(message: str) -> Result:
        message += f" The figures come from the runs that had finished: {count_runs()}."
        remedy = "Run it again for a full result."
        return saved("interrupted", Finding("interrupted", "warning", message, remedy))

    unfinished = partial(interrupted, "This was saved before the measurement had ended.")
    checkpoint = _Checkpoint(unfinished, count_runs) if path and not is_stream(path) else None
    try:
        with setting(on_progress, checkpoint):
            reason = make_runs()
    except KeyboardInterrupt:
        interruption = Interrupted()
        if count_runs():
            interruption.record = interrupted("Interrupted.")
        raise interruption from None
    except (InputError, RunError) as error:
        if not (count := count_runs()):
            raise
        remedy = f"The figures come from the runs that had finished: {count}."
        failure = (MismatchError if isinstance(error, MismatchError) else RunError)(str(error))
        failure.record = saved("failed", Finding("run-failed", "error", str(error), remedy))
        raise failure from error
    return saved(reason)


class _Checkpoint:
    """Saves the finished runs as the work goes on, since SIGKILL leaves no time for it."""

    def __init__(self, save_runs: Callable[[], object], count_runs: Callable[[], int]) -> None:
        self._save_runs, self._count_runs = save_runs, count_runs
        self._start, self._spent_s, self._saved_runs = perf_counter(), 0.0, 0

    def __call__(self) -> None:
        now, count = perf_counter(), self._count_runs()
        allowed_s = max(_FREE_SAVING_S, _SAVING_SHARE * (now - self._start))
        if count > self._saved_runs and self._spent_s < allowed_s:
            # The last save reports a full disk, after the result has been printed.
            with suppress(InputError):
                self._save_runs()
            self._saved_runs = count
            self._spent_s += perf_counter() - now


def export_trace(record: Bench | Warmup | Profiling, path: Path | None) -> None:
    if path:
        trace = format_trace(record.runs, record.profiles if isinstance(record, Profiling) else ())
        with keeping(record):
            write_atomically(path, anonymous(trace.decode()).encode())
