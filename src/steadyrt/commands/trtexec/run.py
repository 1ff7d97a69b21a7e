"""Runs `steadyrt trtexec`."""

from pathlib import Path

from msgspec import structs

from steadyrt.backends.loop_config import LoopConfig
from steadyrt.commands.trtexec.api import TrtexecConfig
from steadyrt.errors import InputError, SteadyrtError
from steadyrt.formats import output_kinds
from steadyrt.formats.files import Destination, check_destinations, write_atomically
from steadyrt.formats.input_sources import to_sources
from steadyrt.formats.record_file import attaching_record
from steadyrt.formats.trtexec.flags import (
    TrtexecCommand,
    misreading,
    parse_trtexec,
    to_trtexec_flags,
    trtexec_mib,
)
from steadyrt.formats.trtexec.log_findings import with_trtexec_flags
from steadyrt.formats.trtexec.profile import format_profile
from steadyrt.formats.trtexec.times import format_times
from steadyrt.interface.context import Context
from steadyrt.interface.declarations import to_options
from steadyrt.interface.values import to_engine_path
from steadyrt.records.bench import Bench, StopReason
from steadyrt.records.build import Build
from steadyrt.records.finding import Finding
from steadyrt.runner import lifecycle
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.jobs import Request, find_model
from steadyrt.runner.profiler import combine_profiles, profile_once
from steadyrt.runner.schedule import RunLimits

_MAX_QUERIES = 20_000_000
# Room for a query every 2 µs, which no runtime reaches.
_MAX_QUERIES_PER_S = 500_000


def run(config: TrtexecConfig, context: Context) -> Bench | Build:
    try:
        return _build_and_run(parse_trtexec(config.arguments), config.timeout, context)
    except SteadyrtError as error:
        error.args = (to_trtexec_flags(str(error)),)
        raise


def _build_and_run(
    command: TrtexecCommand, timeout_s: float | None, context: Context
) -> Bench | Build:
    request = _request(command, timeout_s)
    if find_model(request.model).kind not in ("onnx", "engine"):
        raise InputError(f"{request.model} is a PyTorch model. Measure it with steadyrt bench.")
    if context.destinations and command.skip_inference:
        raise InputError("--skipInference measures nothing, so there is no record or page to save.")
    exports = [
        (command.save_engine and to_engine_path(command.save_engine), output_kinds.ENGINE_OR_CACHE),
        (command.export_times, output_kinds.TIMES),
        (command.export_layer_info, output_kinds.LAYERS),
        (command.export_profile, output_kinds.PROFILE),
    ]
    context.destinations += (Destination(path, kind) for path, kind in exports if path)
    if command.timing_cache:
        # The cache is the one file that trtexec both reads and writes.
        cache = Destination(command.timing_cache)
        check_destinations([*context.destinations, cache], [Path(request.model)])
    with lifecycle.build(request, context) as built:
        _export_build(built, command)
        _warn_of_workspace_suffix(built.build, command)
        if command.skip_inference:
            built.build.findings = list(map(with_trtexec_flags, built.build.findings))
            return built.build
        context.status("running")
        limits = RunLimits(None, None, 1)
        record = lifecycle.measure_build(
            built, limits, lambda: _run(built, command), context, _for_trtexec
        )
        (run,) = record.runs
        with attaching_record(record):
            if command.export_times and run.samples:
                times = format_times(run.samples, run.warmup_queries)
                write_atomically(command.export_times, times)
            if command.export_profile or command.dump_profile:
                context.status("profiling")
                # In a process of its own, as with --separateProfileRun.
                process = profile_once(built, command.duration_s, 0, with_plain=False)
                record.profiles = combine_profiles(built, [process])[:1]
                context.save(record)
            if command.export_profile:
                write_atomically(command.export_profile, format_profile(record.profiles[0]))
    return record


def _for_trtexec(finding: Finding) -> Finding:
    if finding.id == "one-run":
        return structs.replace(finding, remedy="Use steadyrt bench, which makes several runs.")
    if finding.id == "samples-not-timed":
        return structs.replace(finding, remedy="Raise --duration.")
    return with_trtexec_flags(finding)


def _request(command: TrtexecCommand, timeout_s: float | None) -> Request:
    options = dict(command.options)
    if command.timing_cache and command.timing_cache.exists():
        options["timing_cache"] = command.timing_cache
    exports = command.save_engine or command.export_layer_info or command.timing_cache
    if exports or command.dump_layer_info or command.skip_inference:
        options.setdefault("backend", "tensorrt")
    return Request(
        command.onnx or command.load_engine or "",
        to_options(options),
        to_sources(command.load_inputs),
        timeout_s,
        trtexec_defaults=True,
        build_only=command.skip_inference,
        verbose=command.verbose,
    )


def _export_build(built: BuiltModel, command: TrtexecCommand) -> None:
    build = built.build
    if command.save_engine:
        lifecycle.save_engine_file(built, command.save_engine)
    if command.timing_cache:
        lifecycle.save_timing_cache_file(built, command.timing_cache)
    if (command.export_layer_info or command.dump_layer_info) and build.layer_info is None:
        raise InputError("Layer information needs a TensorRT engine that is loaded on a GPU.")
    if command.export_layer_info and build.layer_info:
        write_atomically(command.export_layer_info, build.layer_info.encode())


def _warn_of_workspace_suffix(build: Build, command: TrtexecCommand) -> None:
    if not (command.onnx and (size := command.workspace_size)):
        return
    read_mib = trtexec_mib(size, build.library, build.library_version)
    if misread := misreading("workspace", size, read_mib):
        message = f"The trtexec of TensorRT {build.library_version} {misread[0]}. steadyrt used "
        message += "the size that you meant, so its engine can have other tactics than trtexec's."
        build.findings.append(Finding("memory-pool-misread", "warning", message, misread[1]))


def _run(built: BuiltModel, command: TrtexecCommand) -> StopReason:
    warmup_s, fewest = command.warmup_ms / 1e3, max(command.iterations, 1)
    room = min(int((warmup_s + command.duration_s) * _MAX_QUERIES_PER_S), _MAX_QUERIES)
    config = LoopConfig(command.duration_s, fewest, fewest + room, warmup_s, command.idle_ms / 1e3)
    build = built.build
    build.loop = structs.replace(build.loop, idle_ms=command.idle_ms)
    run = built.run(config, fixed_warmup=True)
    if run.queries + run.warmup_queries < _MAX_QUERIES:
        return "runs"
    message = f"The run ended after {_MAX_QUERIES:,} queries, which is all that steadyrt stores."
    build.findings.append(Finding("query-limit", "warning", message, "Use a shorter --duration."))
    return "query-limit"
