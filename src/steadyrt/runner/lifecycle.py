"""What the commands that build and run a model share."""

import os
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
from steadyrt.interface.config import ModelConfig, TimedConfig
from steadyrt.interface.context import Context
from steadyrt.interface.option_groups import LIMIT_OPTIONS, READING_OPTIONS
from steadyrt.records.bench import Bench, Stop, StopReason
from steadyrt.records.finding import Finding
from steadyrt.records.profiling import Profiling
from steadyrt.records.warmup import Warmup
from steadyrt.runner.building import build_model
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.jobs import Request, find_model
from steadyrt.runner.schedule import RunLimits
from steadyrt.runner.targets import with_lock


def to_request(model: str, config: ModelConfig, *, telemetry: bool = False) -> Request:
    """Return the request for a model. With `--lock`, it is for this machine's locked build."""
    request = unlocked_request(model, config, telemetry=telemetry)
    return with_lock(request, config.lock) if config.lock else request


def unlocked_request(model: str, config: ModelConfig, *, telemetry: bool = False) -> Request:
    """Return the request for a model, without `--lock`."""
    request = Request(model, config.options, config.inputs, config.timeout, telemetry)
    if not request.is_program:
        config.refuse_unused(READING_OPTIONS, "no times are read from a file or a program")
        return request
    config.refuse_unused(["inputs", "samples"], "a program has its own inputs")
    config.refuse_unused(["run_time"], "a program decides how long it runs")
    limits = "reference", *LIMIT_OPTIONS
    config.refuse_unused(limits, "a program's outputs are bytes, and not known numbers")
    return request._replace(reading=config.reading if isinstance(config, TimedConfig) else None)


def input_files(request: Request) -> list[Path]:
    named = (request.locked and request.locked.source, *request.options.files())
    model = find_model(request.model)
    # Any argument of a program may be a file that it reads.
    arguments = (word.rpartition("=")[2] for word in model.command)
    given = [Path(name) for name in (*named, *filter(os.path.isfile, arguments)) if name]
    return [model.path, *given, *source_files(request.sources)]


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
        raise InputError(f"The {built.build.backend} backend makes no engine to save to {path}.")
    write_atomically(path, file.read_bytes())


def save_timing_cache_file(built: BuiltModel, path: Path) -> None:
    file = built.result.task.folder / TIMING_CACHE_FILE
    if file.exists():
        write_atomically(path, file.read_bytes())
    else:
        message = f"{path} was not written, because this build made no timing cache."
        remedy = "Only TensorRT itself makes one, and only when it builds from ONNX."
        if built.build.is_program:
            remedy = "The program has to write it to the file that STEADYRT_CACHE names."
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
