"""Runs `steadyrt diff`."""

import os
import re
import shlex
from pathlib import Path

from steadyrt.analysis.diff.layer_changes import diff_builds
from steadyrt.analysis.files.file_run import setup_of
from steadyrt.analysis.files.findings import run_failed
from steadyrt.analysis.files.joining import add_profile, join_build_files
from steadyrt.analysis.files.reading import FileContents, nothing_read, read_files
from steadyrt.analysis.profile_findings import host_times_only
from steadyrt.commands.diff.api import DiffConfig
from steadyrt.commands.diff.node_times import NodeProfile, diff_nodes
from steadyrt.errors import InputError, RunError
from steadyrt.formats.builds.layer_info import layers_in
from steadyrt.formats.files import path_text, sha256
from steadyrt.formats.model_file import is_engine, is_timing_cache
from steadyrt.formats.sources import list_files
from steadyrt.formats.tables.latencies import Hints
from steadyrt.formats.trtexec.log_findings import LOG_FINDINGS, merge_repeats
from steadyrt.interface.context import Context
from steadyrt.records.diff import Diff
from steadyrt.records.explanation import Explanation
from steadyrt.records.finding import Finding, about, first_names
from steadyrt.records.layers import ONNXRUNTIME_PROFILER, Layers
from steadyrt.records.options import Options

_SHOWN_FINDINGS = {"unreadable-file", "truncated", "several-builds", "run-failed", *LOG_FINDINGS}
_PROFILE_HINT = "For ONNX Runtime's nodes, diff two records of steadyrt profile MODEL -o FILE. "


def run(config: DiffConfig, context: Context) -> Diff:
    a, b = config.a, config.b
    named = filter(None, (a, b, config.profile_a, config.profile_b))
    context.check_destinations(file.path for file in list_files(list(map(_without_number, named))))
    for path in (a, b):
        _refuse_model(path, config)
    findings: list[Finding] = []
    first = _read_build(a, config.profile_a, config, findings)
    second = _read_build(b, config.profile_b, config, findings)
    if isinstance(first, Layers) and isinstance(second, Layers):
        if first.detailed and os.path.realpath(a) == os.path.realpath(b):
            first.identity = second.identity = first.source
        return diff_builds(first, second, merge_repeats(findings))
    if isinstance(first, NodeProfile) and isinstance(second, NodeProfile):
        return diff_nodes(first, second, merge_repeats(findings))
    nodes, other = (a, b) if isinstance(first, NodeProfile) else (b, a)
    message = f"{nodes} is a profile of ONNX Runtime, and {other} is not. Pass two of one kind."
    raise InputError(message)


def _compare_hint(config: DiffConfig) -> str:
    return f"To compare the speed: steadyrt compare {shlex.join([str(config.a), str(config.b)])}"


def _refuse_model(path: Path, config: DiffConfig) -> None:
    if (suffix := path.suffix.lower()) not in (".onnx", ".pt2"):
        return
    message = f"{path} is a model, and diff compares builds of TensorRT. "
    if suffix == ".onnx":
        export = f"--exportLayerInfo={path.with_suffix('.layers.json')}"
        command = shlex.join(["steadyrt", "trtexec", f"--onnx={path}", "--skipInference", export])
        message += f"With TensorRT, save a build's layers with `{command}`. {_PROFILE_HINT}"
    raise InputError(message + _compare_hint(config))


def _without_number(path: Path) -> Path:
    """Return FILE for FILE#2, which names the second build or profile in it."""
    return path if os.path.lexists(path) else Path(re.sub(r"#\d+$", "", str(path)))


def _read_build(
    path: Path, profile_path: Path | None, config: DiffConfig, findings: list[Finding]
) -> Layers | NodeProfile:
    given = _read(profile_path, config.max_mib, findings) if profile_path else None
    if isinstance(given, NodeProfile):
        raise InputError(f"{profile_path} is a profile of ONNX Runtime. Pass it as A or B itself.")
    if is_engine(path):
        build, profiles = _inspect_engine(path, config.options, findings), []
    elif isinstance(found := _read(path, config.max_mib, findings), NodeProfile):
        return found
    else:
        build, profiles = join_build_files(path_text(path), found), found.profiles
        setups = [run.setup for run in found.runs if "record" in run.formats]
        if not build.layers and setups and "TensorRT" not in (library := setups[0].library or ""):
            raise InputError(
                f"{path} was measured with {library or 'a program'}, and lists no layers or "
                "tactics for diff to compare. "
                f"{_PROFILE_HINT if library == 'ONNX Runtime' else ''}" + _compare_hint(config)
            )
    if given and not (profiles := given.profiles):
        raise InputError(f"{profile_path} contains no profile. Save one with --exportProfile.")
    if profiles and not any(add_profile(build, profile) for profile in reversed(profiles)):
        message = f"Its layers are not those of {build.source}, so its times were not used."
        remedy = "Profile the same engine, and compare the layer files."
        findings.append(Finding("profile-mismatch", "warning", message, remedy, profiles[0].source))
    return build


def _read(path: Path, max_mib: float, findings: list[Finding]) -> Explanation | NodeProfile:
    """Read a file or folder, and add to `findings` those that matter for a diff."""
    file, source = _without_number(path), path_text(path)
    contents = read_files(list_files([file]), Hints(), max_mib)
    found = contents.found
    found.include(contents.explained)
    if profiles := _node_profiles(source, contents):
        numbered = {f"{file}#{number}": one for number, one in enumerate(profiles, 1)}
        chosen = profiles[0] if file == path and len(profiles) == 1 else numbered.get(str(path))
        if chosen is None:
            names = [f"{name} ({one.profile.source})" for name, one in numbered.items()]
            raise InputError(f"Name one of the profiles in {file}: {first_names(names)}.")
        findings += [one for one in found.findings if one.id in _SHOWN_FINDINGS] + chosen.findings
        return chosen
    failures = [one for run in found.runs for one in about(run.source, [run_failed(run)])]
    own = found.findings + failures
    if file != path:
        found.builds = [build for build in found.builds if build.source == source]
        found.profiles = [profile for profile in found.profiles if profile.source == source]
        own = [finding for finding in own if finding.source == source]
    if found.is_empty:
        raise nothing_read(found.findings + contents.empty_files, f"{path} contains no files.")
    findings += [finding for finding in own if finding.id in _SHOWN_FINDINGS]
    return found


def _node_profiles(source: str, contents: FileContents) -> list[NodeProfile]:
    found = contents.found
    setups = {run.source: run.setup for run in found.runs if run.tool == ONNXRUNTIME_PROFILER}
    profiles = [
        NodeProfile(source, one, setup, about(source, [host_times_only(setup.device)]))
        for one in found.profiles
        if (setup := setups.get(one.source))
    ]
    for record in contents.profiled:
        if (setup := setup_of(record.model, record.build)).library == "ONNX Runtime":
            busy = [finding for finding in record.findings if finding.id == "cpu-contended"]
            notes = about(source, [host_times_only(record.build.provider), *busy])
            threads = record.options.threads
            profiles += [NodeProfile(source, one, setup, notes, threads) for one in record.profiles]
    return profiles


def _inspect_engine(path: Path, options: Options, findings: list[Finding]) -> Layers:
    from steadyrt.runner.building import build_model
    from steadyrt.runner.jobs import Request

    source = path_text(path)
    layers = Layers(source=source, form="engine", layers=[])
    if is_timing_cache(path):
        message = "It is a timing cache, whose layout is private and which names no layers."
        remedy = "Build an engine from each cache, and compare those."
        findings.append(Finding("cannot-tell", "warning", message, remedy, source))
        return layers
    try:
        request = Request(str(path), options, [], telemetry=False, build_only=True)
        with build_model(request, lambda _: None) as built:
            layers = layers_in(built.build.layer_info or "", source)
    except (InputError, RunError) as error:
        message = f"Only the TensorRT and GPU that built an engine can list its layers. {error}"
        export = f"--exportLayerInfo={path.with_suffix('.layers.json')}"
        words = ["trtexec", f"--loadEngine={path}", "--profilingVerbosity=detailed", export]
        remedy = f"On the machine that built it, run `{shlex.join(words)}`."
        findings.append(Finding("cannot-tell", "warning", message, remedy, source))
    layers.engine_bytes, layers.identity = path.stat().st_size, sha256(path)
    return layers
