"""Runs `steadyrt diff`."""

import os
import re
import shlex
from pathlib import Path

from steadyrt.analysis.diff.assemble import diff_builds
from steadyrt.analysis.diff.one_build import add_profile, one_build
from steadyrt.analysis.files.file_rules import failed
from steadyrt.analysis.files.file_run import setup_of
from steadyrt.analysis.files.reading import Contents, nothing_read, read_files
from steadyrt.analysis.profile_rules import launch_times
from steadyrt.commands.diff.api import DiffConfig
from steadyrt.commands.diff.node_times import NodeProfile, diff_nodes
from steadyrt.errors import InputError, RunError
from steadyrt.formats.builds.layer_info import layers_in
from steadyrt.formats.files import PathLike, path_text, sha256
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

_SHOWN = {"unreadable-file", "truncated", "several-builds", "run-failed", *LOG_FINDINGS}
_TO_PROFILE = "For ONNX Runtime's nodes, diff two records of steadyrt profile MODEL -o FILE. "


def run(config: DiffConfig, context: Context) -> Diff:
    a, b = config.a, config.b
    named = filter(None, (a, b, config.profile_a, config.profile_b))
    context.check_destinations(file.path for file in list_files(list(map(_without_number, named))))
    _refuse_models(a, b)
    findings: list[Finding] = []
    first, second = (
        _read_build(path, profile, config.max_mib, findings, _compare_words(a, b))
        for path, profile in ((a, config.profile_a), (b, config.profile_b))
    )
    if isinstance(first, Layers) and isinstance(second, Layers):
        if first.detailed and os.path.realpath(a) == os.path.realpath(b):
            first.identity = second.identity = first.source
        return diff_builds(first, second, merge_repeats(findings))
    if isinstance(first, NodeProfile) and isinstance(second, NodeProfile):
        return diff_nodes(first, second, merge_repeats(findings))
    nodes, other = (a, b) if isinstance(first, NodeProfile) else (b, a)
    raise InputError(
        f"{nodes} is a profile of ONNX Runtime, and {other} is not. Pass two of one kind."
    )


def _compare_words(a: PathLike, b: PathLike) -> str:
    return shlex.join(["steadyrt", "compare", os.fspath(a), os.fspath(b)])


def _refuse_models(a: Path, b: Path) -> None:
    for model in (path for path in (a, b) if path.suffix.lower() in (".onnx", ".pt2")):
        build = ""
        if model.suffix.lower() == ".onnx":
            export = f"--exportLayerInfo={model.with_suffix('.layers.json')}"
            words = ["steadyrt", "trtexec", f"--onnx={model}", "--skipInference", export]
            build = f"With TensorRT, save a build's layers with `{shlex.join(words)}`. "
            build += _TO_PROFILE
        raise InputError(
            f"{model} is a model, and diff compares builds of TensorRT. {build}"
            f"To compare the speed: {_compare_words(a, b)}"
        )


def _without_number(path: Path) -> Path:
    """FILE#2 is the second run in FILE."""
    return path if os.path.lexists(path) else Path(re.sub(r"#\d+$", "", str(path)))


def _read(path: Path, limit: float, findings: list[Finding]) -> Explanation | NodeProfile:
    file = _without_number(path)
    contents = read_files(list_files([file]), Hints(), limit)
    found = contents.found
    found.include(contents.explained)
    if profiles := _node_profiles(path_text(path), contents):
        profile, said = _choose(profiles, path)
        findings += [finding for finding in found.findings if finding.id in _SHOWN] + said
        return profile
    if file != path:
        found.builds = [build for build in found.builds if build.source == path_text(path)]
        found.profiles = [p for p in found.profiles if p.source == path_text(path)]
    if found.is_empty:
        raise nothing_read(found.findings + contents.empty_files, f"{path} holds no files.")
    said = found.findings + [f for run in found.runs for f in about(run.source, [failed(run)])]
    if file != path:
        said = [finding for finding in said if finding.source == path_text(path)]
    findings += [finding for finding in said if finding.id in _SHOWN]
    return found


def _node_profiles(source: str, contents: Contents) -> list[tuple[NodeProfile, list[Finding]]]:
    """Return ONNX Runtime's profiles, each with the findings on how far to trust it."""
    found = contents.found
    setups = {run.source: run.setup for run in found.runs if run.tool == ONNXRUNTIME_PROFILER}
    profiles = [
        (NodeProfile(source, one, setup), about(source, [launch_times(setup.device)]))
        for one in found.profiles
        if (setup := setups.get(one.source))
    ]
    for record in contents.profiled:
        if (setup := setup_of(record.model, record.build)).library == "ONNX Runtime":
            busy = [finding for finding in record.findings if finding.id == "cpu-contended"]
            said = about(source, [launch_times(record.build.provider), *busy])
            threads = record.options.threads
            profiles += [(NodeProfile(source, p, setup, threads), said) for p in record.profiles]
    return profiles


def _choose(
    profiles: list[tuple[NodeProfile, list[Finding]]], path: Path
) -> tuple[NodeProfile, list[Finding]]:
    file = _without_number(path)
    numbered = {f"{file}#{number + 1}": one for number, one in enumerate(profiles)}
    if file == path and len(profiles) == 1:
        return profiles[0]
    if str(path) not in numbered:
        names = [f"{name} ({one.profile.source})" for name, (one, _) in numbered.items()]
        raise InputError(f"Name one of the profiles in {file}: {first_names(names)}.")
    return numbered[str(path)]


def _read_build(
    path: Path, profile_path: PathLike | None, limit: float, findings: list[Finding], compare: str
) -> Layers | NodeProfile:
    """`compare` is the command that suits the user's two files if they hold no layers."""
    given = None if profile_path is None else _read(Path(profile_path), limit, findings)
    if isinstance(given, NodeProfile):
        raise InputError(f"{profile_path} is a profile of ONNX Runtime. Pass it as A or B itself.")
    if is_engine(path):
        build, profiles = _inspect_engine(path, findings), []
    else:
        if isinstance(found := _read(path, limit, findings), NodeProfile):
            return found
        build, profiles = one_build(path_text(path), found), found.profiles
        setups = [run.setup for run in found.runs if "record" in run.formats]
        if not build.layers and setups and "TensorRT" not in (library := setups[0].library or ""):
            raise InputError(
                f"{path} was measured with {library}, and lists no layers or tactics for diff to "
                f"compare. {_TO_PROFILE if library == 'ONNX Runtime' else ''}"
                f"To compare the speed: {compare}"
            )
    if given is not None:
        profiles = given.profiles
        if not profiles:
            raise InputError(f"{profile_path} holds no profile. Save one with --exportProfile.")
    if profiles and not any(add_profile(build, profile) for profile in reversed(profiles)):
        message = f"Its layers are not those of {build.source}, so its times were not used."
        remedy = "Profile that very engine, and compare the layer files."
        findings.append(Finding("profile-mismatch", "warning", message, remedy, profiles[0].source))
    return build


def _inspect_engine(path: Path, findings: list[Finding]) -> Layers:
    from steadyrt.runner.built_model import Request, build_model

    source = path_text(path)
    layers = Layers(source=source, form="engine", layers=[])
    if is_timing_cache(path):
        message = "It is a timing cache, whose layout is private and which names no layers."
        remedy = "Build an engine from each cache, and compare those."
        findings.append(Finding("cannot-tell", "warning", message, remedy, source))
        return layers
    try:
        request = Request(str(path), Options(), [], telemetry=False, build_only=True)
        with build_model(request, lambda _: None) as built:
            layers = layers_in(built.build.layer_info or "", source)
    except (InputError, RunError) as error:
        message = f"Only the TensorRT and GPU that built an engine can list its layers. {error}"
        export = f"--exportLayerInfo={path.with_suffix('.layers.json')}"
        words = ["trtexec", f"--loadEngine={path}", "--profilingVerbosity=detailed", export]
        remedy = f"There, run `{shlex.join(words)}`."
        findings.append(Finding("cannot-tell", "warning", message, remedy, source))
    layers.engine_bytes, layers.identity = path.stat().st_size, sha256(path)
    return layers
