"""`steadyrt.profile`."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

from msgspec import structs

from steadyrt.analysis import profile_rules
from steadyrt.commands.arguments import (
    Inputs,
    refuse_overlap,
    to_count,
    to_options,
    to_paths,
    to_request,
    to_seconds,
)
from steadyrt.commands.public import public
from steadyrt.errors import InputError
from steadyrt.formats.files import PathLike, check_destinations, write_atomically
from steadyrt.formats.record_file import keeping
from steadyrt.formats.shapes import complete_range, parse_shapes
from steadyrt.formats.trtexec.profile_writer import format_profile
from steadyrt.records.bench import Stop, StopReason
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.options import Options
from steadyrt.records.profiling import Profiling
from steadyrt.render.progress import progress_display
from steadyrt.runner import lifecycle
from steadyrt.runner.built_model import find_model
from steadyrt.runner.profiler import Profiler

DEFAULT_RUNS, DEFAULT_RUN_TIME_S = 5, 0.5
Shapes = str | Mapping[str, Sequence[int]]


@public
def profile(
    model: PathLike,
    *,
    at: Sequence[Shapes] | None = None,
    runs: int | None = None,
    run_time: float | None = None,
    inputs: Inputs | None = None,
    timeout: float | None = None,
    telemetry: bool = True,
    output: PathLike | None = None,
    export_profile: PathLike | None = None,
    export_trace: PathLike | None = None,
    progress: bool = False,
    **options: Any,
) -> Profiling:
    """Times each layer of a model, at each set of shapes in `at`, over several fresh processes.

    Without `at`, the shapes are `shapes`, or else the min, opt and max shapes. Every keyword, and
    each of `options`, is the flag of `steadyrt profile` with that name. Errors are as in `bench`.
    """
    if not isinstance(model, str | os.PathLike):
        raise InputError("profile takes the path of a model.")
    request = to_request(model, options, inputs, timeout, telemetry)
    chosen, shape_sets = _shape_sets(request.model, at, request.options)
    refuse_overlap(chosen, "profile")
    request = request._replace(options=chosen, profile_at=shape_sets)
    count = to_count("runs", runs) or DEFAULT_RUNS
    run_time_s = to_seconds("run_time", run_time) or DEFAULT_RUN_TIME_S
    record_path, profile_path, trace_path = paths = to_paths(output, export_profile, export_trace)

    with progress_display(progress) as status, lifecycle.build(request, paths, status) as built:
        profiler, start = Profiler(built), perf_counter()
        exports = _export_paths(profile_path, len(built.result.shapes))
        taken = [*lifecycle.input_files(request), *built.result.files]
        check_destinations([record_path, trace_path, *exports], taken)
        record = lifecycle.finish(
            lambda: _run(profiler, count, run_time_s, status),
            lambda reason, found: _record(profiler, Stop(reason, perf_counter() - start), found),
            lambda: profiler.processes,
            record_path,
        )
    with keeping(record):
        for path, one in zip(exports, record.profiles, strict=False):
            write_atomically(path, format_profile(one))
    lifecycle.export_trace(record, trace_path)
    return record


def _shape_sets(
    model: str, at: Sequence[Shapes] | None, options: Options
) -> tuple[Options, tuple[str, ...]]:
    """A range given alone becomes three sets, which any backend can run and TensorRT spans."""
    if at:
        if options.shapes:
            raise InputError("Give each set of shapes with --at, or a single one with --shapes.")
        sets = [at] if isinstance(at, str | Mapping) else at
        return options, tuple(to_options({"shapes": one}).shapes or "" for one in sets)
    low, best, high = options.min_shapes, options.opt_shapes, options.max_shapes
    if options.shapes or not (low or best or high) or find_model(model).kind == "engine":
        return options, ()
    whole = complete_range(*map(parse_shapes, (low, best, high)))
    bare = structs.replace(options, min_shapes=None, opt_shapes=None, max_shapes=None)
    return bare, tuple(to_options({"shapes": shapes}).shapes or "" for shapes in whole)


def _export_paths(path: Path | None, count: int) -> list[Path]:
    if path is None or count == 1:
        return [path] if path else []
    return [path.with_name(f"{path.stem}.{number + 1}{path.suffix}") for number in range(count)]


def _run(
    profiler: Profiler, count: int, run_time_s: float, status: Callable[[str], None]
) -> StopReason:
    for number in range(count):
        status(f"run {number + 1} of {count}")
        profiler.run(run_time_s)
    return "runs"


def _record(profiler: Profiler, stop: Stop, findings: list[Finding]) -> Profiling:
    built = profiler.built
    record = Profiling(
        model=built.model,
        profiles=profiler.profiles,
        processes=profiler.processes,
        runs=profiler.runs,
        stop=stop,
        build=built.build,
        options=built.request.options,
        environment=lifecycle.environment(built),
    )
    record.findings = by_severity([*findings, *profile_rules.apply(record)])
    return record
