"""Findings on what a set of rebuilds shows."""

import re
from collections.abc import Iterator, Sequence

from msgspec import structs

from steadyrt.analysis.files.file_run import setup_of
from steadyrt.analysis.run_findings import MIN_DRIFT, rough_percent
from steadyrt.analysis.sampling.builds import by_device, by_kind
from steadyrt.analysis.sampling.conditions import differences, run_conditions, workload
from steadyrt.analysis.sampling.findings import bench_findings_of, outlier_builds, unsteady
from steadyrt.commands.variance.variants import are_outputs_printed, may_autotune, uncompared_layers
from steadyrt.errors import InputError
from steadyrt.formats.model_file import ENGINE_SUFFIXES
from steadyrt.records.finding import Finding, first_names
from steadyrt.records.machine import Place
from steadyrt.records.sampling import SampledBuild
from steadyrt.records.variance import Variance

# These may be true of one device's builds, but not of all builds together.
_ONLY_FOR_ALL_BUILDS = {"one-build", "one-run-a-build"}


def one_device_findings(record: Variance, are_runs_mixed: bool) -> Iterator[Finding | None]:
    builds = record.builds
    yield outlier_builds(builds)
    yield from _not_repeatable(builds)
    yield from (_too_few(record), _variants_unknown(record))
    yield from _machine_effects(record, are_runs_mixed)
    yield from bench_findings_of(builds)
    yield unsteady(builds)


def fleet_findings(record: Variance, parts: dict[Place, Variance]) -> Iterator[Finding | None]:
    """Yield the findings on several devices. `parts` has the record of each device alone."""
    yield _too_few(record)
    for kind in by_kind(record.builds):
        named = [(place.name, _machine_conditions(own[0])) for place, own in kind.items()]
        if listed := differences(named):
            message = f"The variation between machines includes differences in their {listed}."
            yield Finding("machines-differ", "info", message, "")
    firsts = [own[0].build for own in by_device(record.builds).values()]
    if len({build.weights_sha256 for build in firsts if build}) > 1:
        message = "The model has different weights on some devices, so these are not its rebuilds."
        yield Finding("not-comparable", "warning", message, "Load the same checkpoint everywhere.")
    common = set.intersection(*(set(part.findings) for part in parts.values()))
    for place, part in parts.items():
        for finding in part.findings:
            if finding.id not in _ONLY_FOR_ALL_BUILDS:
                source = "Each device" if finding in common else place.name
                yield structs.replace(finding, source=source)


def _machine_conditions(build: SampledBuild) -> dict[str, str]:
    """Return the conditions without CUDA_VISIBLE_DEVICES, which steadyrt sets for each job."""
    variables = re.sub(r"CUDA_VISIBLE_DEVICES=\S* ?", "", build.conditions.get("variables", ""))
    return build.conditions | {"variables": variables.strip() or "none"}


def refuse_different_workloads(builds: Sequence[SampledBuild]) -> None:
    """Refuse runs of different models or flags. Their devices may differ."""
    named = []
    for build in (build for build in builds if not build.place):
        named += [(run.source, workload(run.read)) for run in build.runs if run.read]
        if build.model and build.build:
            known = run_conditions(setup_of(build.model, build.build))
            named.append((build.name, known | _model_file(build)))
    for _, known in named:
        known.pop("device", None)
        if known.get("model", "").endswith(tuple(ENGINE_SUFFIXES)):
            del known["model"]
    if listed := differences(named):
        raise InputError(
            f"These are not rebuilds of one thing. They differ in {listed}. Give --from only the "
            "builds of one model, run with the same flags. To compare two setups, use steadyrt "
            "compare."
        )


def _model_file(build: SampledBuild) -> dict[str, str]:
    """Return the digest of the model's file, unless that is an engine: each rebuild has its own."""
    model = build.model
    if not (model and model.sha256) or model.kind == "engine":
        return {}
    return {"model file": model.sha256[:8]}


def _not_repeatable(builds: Sequence[SampledBuild]) -> Iterator[Finding]:
    """Warn of what should be equal but differs: between the builds, or between runs of one."""
    named = []
    for build in builds:
        weights = build.build and build.build.weights_sha256
        known = _model_file(build) | ({"weights": weights[:8]} if weights else {})
        named.append((build.name, build.conditions | known))
    if listed := differences(named):
        message = f"The builds differ in {listed}. So the builder is not the only cause of their "
        message += "variation."
        remedy = "Build one model with one set of options, and run all builds on one machine. A "
        remedy += "factory has to return the same weights each time."
        yield Finding("not-comparable", "warning", message, remedy)
    if names := [build.name for build in builds if build.held is False]:
        message = f"The runs of {first_names(names)} used different kernels, since some are tuned "
        message += "again on loading. The variation between processes includes that tuning."
        remedy = "Count each process as a build, with --runs 1."
        yield Finding("build-not-held", "warning", message, remedy)
    if count := sum(build.repeatable is False and build.held is not False for build in builds):
        message = f"In {count} of {len(builds)} builds, the same input gave different output bits "
        message += "from one query or run to the next. So the outputs cannot distinguish builds."
        remedy = "steadyrt determinism finds the layer."
        yield Finding("outputs-not-repeatable", "warning", message, remedy)


def _too_few(record: Variance) -> Finding | None:
    """Report if there is only one build, or if no build has a second run."""
    first = record.builds[0]
    if len(record.builds) == 1:
        remedy = "Give each build a folder of its own, with one timing file per run."
        if first.model:
            is_engine = first.model.kind == "engine"
            remedy = "Pass the ONNX model." if is_engine else "Make five builds or more."
        return Finding("one-build", "warning", "One build cannot show how builds differ.", remedy)
    if record.components.process:
        return None
    if first.build and first.build.tunes_at_load:
        message = "cuDNN times its kernels again in each process and saves nothing. So every "
        message += "process is a new build, and the two sources cannot be distinguished."
        remedy = "Without cuDNN's autotuning, every process picks the same kernels."
        if first.build.is_program:
            message = "The program wrote no cache, so it may build in each start. Every start "
            message += "counts as a new build, and the two sources cannot be distinguished."
            remedy = "If it builds, let it keep the builder's timing cache in STEADYRT_CACHE."
        return Finding("process-is-build", "info", message, remedy)
    message = "Each build has one run, so the variation between builds cannot be distinguished "
    message += "from that between processes."
    remedy = "Run each build in three fresh processes."
    return Finding("one-run-a-build", "warning", message, remedy)


def variant_criteria(record: Variance) -> str:
    """Say in words what distinguished the variants."""
    outputs = "printed outputs" if are_outputs_printed(record.builds) else "output bits"
    return " and ".join(outputs if name == "outputs" else name for name in record.variants_told_by)


def _variants_unknown(record: Variance) -> Finding | None:
    """Note if variants were not counted, or if one variant could have different tactics."""
    builds, criteria = record.builds, record.variants_told_by
    outputs_suffice = "outputs" in criteria and not may_autotune(builds)
    if len(builds) < 2 or record.variants == len(builds) or outputs_suffice:
        return None
    remedy = "Save each build's tactics with --profilingVerbosity=detailed --exportLayerInfo=FILE, "
    remedy += "and its outputs with --exportOutput=FILE."
    if builds[0].build and builds[0].build.is_program:
        message = "A program's tactics are not known, and different tactics can give the same "
        message += "outputs. So there may be more variants."
        if not criteria:
            message = "The program wrote no outputs that repeat, so variants were not counted."
        remedy = "" if criteria else "Write them to the file that STEADYRT_OUTPUTS names."
        return Finding("variants-unknown", "info", message, remedy)
    if not criteria:
        message = "Some builds lack their tactics or their outputs, so variants were not counted."
    elif "tactics" not in criteria:
        message = "Some builds lack their tactics, and different tactics can give the same "
        message += "outputs. So there may be more variants."
    elif unlisted := uncompared_layers(builds):
        layers = "1 layer" if unlisted == 1 else f"{unlisted:,} layers"
        message = f"The kernels of {layers} are not listed, so there may be more variants."
        remedy = "" if "outputs" in criteria else "Save each build's outputs with --exportOutput."
    else:
        return None
    return Finding("variants-unknown", "info", message, "" if builds[0].build else remedy)


def _machine_effects(record: Variance, are_runs_mixed: bool) -> Iterator[Finding]:
    """Yield the findings on changes of the machine that can look like a build's or a process's."""
    build, process = record.components.build, record.components.process
    if build and build.low and record.variants == 1:
        message = f"The builds differ in time, but have the same {variant_criteria(record)}. The "
        message += "cause is kernels that these do not show, a change of the machine, or chance."
        remedy = "Measure again, with more runs of each build in a random order."
        yield Finding("unexplained-build-variation", "warning", message, remedy)
    if build and build.low and not are_runs_mixed:
        message = "If each build's runs were made one after another, any drift of the machine "
        message += "counts here as a difference between builds."
        remedy = "Make all builds first. Then run each once per round, in a random order."
        if record.builds[0].build and record.builds[0].build.is_program:
            remedy = "They were, since --build-cmd wrote no cache. Let it use STEADYRT_CACHE."
        yield Finding("order-unknown", "info", message, remedy)
    if record.drift and record.drift > MIN_DRIFT:
        message = f"The machine's speed drifted by about {rough_percent(record.drift)} during the "
        message += "runs. That drift was removed from the sources of variation, but the times of "
        message += "the runs and builds still include it."
        remedy = "Check its temperature and its other work, with steadyrt doctor."
        yield Finding("machine-moved", "warning", message, remedy)
    if record.slow_change_percent and process and not process.low:
        message = f"Within a run, the speed changes slowly (sd {record.slow_change_percent:.2g}%). "
        message += "Such changes also make whole runs differ, so only the upper bound of the "
        message += "variation between processes is known."
        remedy = "Stop other work on the machine, or make the runs longer."
        yield Finding("slow-changes", "info", message, remedy)
