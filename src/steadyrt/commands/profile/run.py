"""Runs `steadyrt profile`."""

from collections.abc import Callable
from pathlib import Path
from time import perf_counter

from msgspec import structs

from steadyrt.analysis import profile_rules
from steadyrt.commands.profile.api import ProfileConfig
from steadyrt.errors import InputError
from steadyrt.formats.files import Destination, write_atomically
from steadyrt.formats.output_kinds import PROFILE
from steadyrt.formats.record_file import keeping
from steadyrt.formats.shapes import complete_range, format_shapes, parse_shapes
from steadyrt.formats.trtexec.profile_writer import format_profile
from steadyrt.interface.context import Context
from steadyrt.records.bench import Stop, StopReason
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.options import Options
from steadyrt.records.profiling import Profiling
from steadyrt.runner import lifecycle
from steadyrt.runner.built_model import find_model
from steadyrt.runner.profiler import Profiler


def run(config: ProfileConfig, context: Context) -> Profiling:
    request = lifecycle.to_request(config.model, config, telemetry=config.telemetry)
    request.refuse_overlap("profile")
    options, shape_sets = _shape_sets(request.model, config.at, request.options)
    request = request._replace(options=options, profile_at=shape_sets)
    with lifecycle.build(request, context) as built:
        profiler, start = Profiler(built), perf_counter()
        exports = _export_paths(config.export_profile, len(built.result.shapes))
        if len(exports) > 1:
            context.destinations += (Destination(path, PROFILE) for path in exports)
            context.check_destinations([*lifecycle.input_files(request), *built.result.files])
        record = context.measure(
            lambda: _run(profiler, config.runs, config.run_time, context.status),
            lambda reason, found: _record(profiler, Stop(reason, perf_counter() - start), found),
            lambda: profiler.processes,
        )
    with keeping(record):
        for path, one in zip(exports, record.profiles, strict=False):
            write_atomically(path, format_profile(one))
    lifecycle.export_trace(record, config.export_trace)
    return record


def _shape_sets(model: str, at: list[str], options: Options) -> tuple[Options, tuple[str, ...]]:
    """A range given alone becomes three sets, which any backend can run and TensorRT spans."""
    if at:
        if options.shapes:
            raise InputError("Give each set of shapes with --at, or a single one with --shapes.")
        return options, tuple(at)
    low, best, high = options.min_shapes, options.opt_shapes, options.max_shapes
    if options.shapes or not (low or best or high) or find_model(model).kind == "engine":
        return options, ()
    whole = complete_range(*map(parse_shapes, (low, best, high)))
    bare = structs.replace(options, min_shapes=None, opt_shapes=None, max_shapes=None)
    return bare, tuple(map(format_shapes, whole))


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
