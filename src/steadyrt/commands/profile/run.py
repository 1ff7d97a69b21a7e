"""Runs `steadyrt profile`."""

from functools import partial
from pathlib import Path
from time import perf_counter

from msgspec import structs

from steadyrt.analysis import profile_findings
from steadyrt.analysis.layer_times import ProcessLayerTimes
from steadyrt.commands.profile.api import ProfileConfig
from steadyrt.errors import InputError
from steadyrt.formats.files import Destination, write_atomically
from steadyrt.formats.output_kinds import PROFILE
from steadyrt.formats.record_file import attaching_record
from steadyrt.formats.shapes import complete_range, format_shapes, parse_shapes
from steadyrt.formats.trtexec.profile import format_profile
from steadyrt.interface.context import Context
from steadyrt.records.bench import Stop, StopReason
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.profiling import Profiling
from steadyrt.runner import lifecycle
from steadyrt.runner.jobs import Request, find_model
from steadyrt.runner.profiler import combine_profiles, profile_once
from steadyrt.runner.schedule import FixedCount, measure_until


def run(config: ProfileConfig, context: Context) -> Profiling:
    request = lifecycle.to_request(config.model, config, telemetry=config.telemetry)
    request.refuse_overlap("profile")
    with lifecycle.build(_with_shape_sets(request, config.at), context) as built:
        exports = _export_paths(config.export_profile, len(built.result.shapes))
        if len(exports) > 1:
            context.destinations += (Destination(path, PROFILE) for path in exports)
            context.check_destinations([*lifecycle.input_files(request), *built.result.files])
        criterion, start = FixedCount[list[ProcessLayerTimes]](config.runs), perf_counter()
        processes, measure = criterion.measurements, partial(profile_once, built, config.run_time)

        def assemble(reason: StopReason, findings: list[Finding]) -> Profiling:
            record = Profiling(
                model=built.model,
                profiles=combine_profiles(built, processes, config.depth),
                processes=len(processes),
                runs=[one.plain for process in processes for one in process if one.plain],
                stop=Stop(reason, perf_counter() - start),
                build=built.build,
                options=built.request.options,
                environment=built.environment,
            )
            record.findings = by_severity([*findings, *profile_findings.profiling_findings(record)])
            return record

        make_runs = partial(measure_until, criterion, measure, context.status)
        record = context.measure(make_runs, assemble, lambda: len(processes))
    with attaching_record(record):
        for path, one in zip(exports, record.profiles, strict=False):
            write_atomically(path, format_profile(one))
    lifecycle.export_trace(record, config.export_trace)
    return record


def _with_shape_sets(request: Request, at: list[str]) -> Request:
    """Add the shapes to profile at. A range becomes three sets, so that any backend can run it."""
    options = request.options
    if at and options.shapes:
        raise InputError("Give each set of shapes with --at, or a single one with --shapes.")
    bounds = options.min_shapes, options.opt_shapes, options.max_shapes
    if at or options.shapes or not any(bounds) or find_model(request.model).kind == "engine":
        return request._replace(profile_at=tuple(at))
    shape_sets = tuple(map(format_shapes, complete_range(*map(parse_shapes, bounds))))
    options = structs.replace(options, min_shapes=None, opt_shapes=None, max_shapes=None)
    return request._replace(options=options, profile_at=shape_sets)


def _export_paths(path: Path | None, count: int) -> list[Path]:
    if path is None or count == 1:
        return [path] if path else []
    return [path.with_name(f"{path.stem}.{number + 1}{path.suffix}") for number in range(count)]
