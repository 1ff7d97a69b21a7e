"""What the commands that build and run a model share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter

from steadyrt.analysis.bench.estimates import bench_record
from steadyrt.backends.protocol import ENGINE_FILE, TIMING_CACHE_FILE
from steadyrt.errors import InputError
from steadyrt.formats.files import write_atomically
from steadyrt.formats.input_sources import source_files
from steadyrt.formats.perfetto import format_trace
from steadyrt.formats.privacy import anonymous
from steadyrt.formats.record_file import attaching_record
from steadyrt.interface.config import ModelConfig
from steadyrt.interface.context import Context
from steadyrt.records.bench import Bench, Stop, StopReason
from steadyrt.records.finding import Finding
from steadyrt.records.profiling import Profiling
from steadyrt.records.warmup import Warmup
from steadyrt.runner.built_model import BuiltModel, build_model
from steadyrt.runner.jobs import Request, find_model
from steadyrt.runner.schedule import RunLimits
from steadyrt.runner.targets import with_lock


def to_request(model: str, config: ModelConfig, *, telemetry: bool = False) -> Request:
    """Return the request for a model. With `--lock`, it is for this machine's locked build."""
    request = unlocked_request(model, config, telemetry=telemetry)
    return with_lock(request, config.lock) if config.lock else request


def unlocked_request(model: str, config: ModelConfig, *, telemetry: bool = False) -> Request:
    """Return the request for a model, without `--lock`."""
    return Request(model, config.options, config.inputs, config.timeout, telemetry)


def input_files(request: Request) -> list[Path]:
    named = (request.locked and request.locked.source, *request.options.files())
    given = [Path(name) for name in named if name] + source_files(request.sources)
    return [find_model(request.model).path, *given]


@contextmanager
def build(request: Request, context: Context, what: str = "") -> Iterator[BuiltModel]:
    """Build a model, after checking that no output file would overwrite one of its files.

    `what` names one of several builds, as in "Build 2 of A".
    """
    context.check_destinations(input_files(request))
    label = what and f"{what[0].lower()}{what[1:]}: "
    name = what or "The build"
    with build_model(request, lambda text: context.status(label + text), name) as built:
        context.check_destinations(built.result.files)
        yield built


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


def measure_build(
    built: BuiltModel,
    limits: RunLimits,
    make_runs: Callable[[], StopReason],
    context: Context,
    reword: Callable[[Finding], Finding] = lambda finding: finding,
) -> Bench:
    """Make the runs of one build, and return their record. `reword` adapts each finding."""
    start = perf_counter()

    def record(reason: StopReason, findings: list[Finding]) -> Bench:
        stop = Stop(reason, perf_counter() - start, limits.precision, limits.max_time_s)
        options, machine = built.request.options, built.environment
        made = bench_record(built.model, built.build, options, machine, built.runs, stop, findings)
        made.findings = list(map(reword, made.findings))
        return made

    return context.measure(make_runs, record, lambda: len(built.runs))


def export_trace(record: Bench | Warmup | Profiling, path: Path | None) -> None:
    if path:
        trace = format_trace(record.runs, record.profiles if isinstance(record, Profiling) else ())
        with attaching_record(record):
            write_atomically(path, anonymous(trace.decode()).encode())
