"""Findings on what a set of rebuilds shows. Each rule's docstring is its condition."""

from collections.abc import Sequence

from steadyrt.analysis.files.file_run import setup_of
from steadyrt.analysis.run_rules import LEAST_MOVEMENT, roughly
from steadyrt.analysis.sampling import shared_rules
from steadyrt.analysis.sampling.conditions import differences, run_conditions
from steadyrt.analysis.sampling.like_runs import workload
from steadyrt.commands.variance.noise import are_runs_mixed
from steadyrt.commands.variance.variants import are_outputs_printed, uncompared_layers
from steadyrt.errors import InputError
from steadyrt.formats.model_file import ENGINE_SUFFIXES
from steadyrt.records.finding import Finding
from steadyrt.records.sampling import SampledBuild
from steadyrt.records.variance import Variance

_NAMED = 3


def is_one_program(record: Variance) -> bool:
    """Whether the builds are alike, and the builder is known not to time its kernels."""
    builds = [sampled.build for sampled in record.builds]
    steady = all(b and not (b.tunes_at_build or b.tunes_at_load) for b in builds)
    return steady and record.variants == 1


def evidence(record: Variance) -> str:
    """What the variants were told apart by, in words."""
    names = {"tactics": "tactics", "outputs": "output bits"}
    if are_outputs_printed(record.builds):
        names["outputs"] = "printed outputs"
    return " and ".join(names[kind] for kind in record.variants_told_by)


def not_split(record: Variance) -> Finding | None:
    """No build has a second run."""
    first = record.builds[0].build
    if record.components.process or len(record.builds) < 2:
        return None
    if first and first.tunes_at_load:
        return Finding(
            id="process-is-build",
            severity="info",
            message="cuDNN times its kernels again in each process and keeps nothing, so every "
            "process is a new build, and the two cannot be told apart.",
            remedy="Without cuDNN's autotuning, every process picks the same kernels.",
        )
    return Finding(
        id="one-run-a-build",
        severity="warning",
        message="Each build has one run, so what the build adds cannot be told from what the "
        "process adds.",
        remedy="Run each build in three fresh processes.",
    )


def one_build(record: Variance) -> Finding | None:
    """There is one build, so nothing shows how builds differ."""
    if len(record.builds) > 1:
        return None
    model = record.builds[0].model
    remedy = "Give each build a folder of its own, with one timing file a run."
    if model:
        remedy = "Pass the ONNX model." if model.kind == "engine" else "Make five builds or more."
    return Finding("one-build", "warning", "One build cannot show how builds differ.", remedy)


def refuse_other_work(builds: Sequence[SampledBuild]) -> None:
    """The spread of runs that did different work is not that of builds. A machine is no work."""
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
    """Each rebuild is another engine file."""
    model = build.model
    if not (model and model.sha256) or model.kind == "engine":
        return {}
    return {"model file": model.sha256[:8]}


def not_rebuilds(record: Variance) -> Finding | None:
    """The builds differ in their model, their weights, or how they were measured."""
    named = []
    for build in record.builds:
        weights = build.build and build.build.weights_sha256
        known = _model_file(build) | ({"weights": weights[:8]} if weights else {})
        named.append((build.name, build.conditions | known))
    if not (listed := differences(named)):
        return None
    return Finding(
        id="not-comparable",
        severity="warning",
        message=f"These are not rebuilds of one thing, so the builder is not the only cause of "
        f"their spread. They differ in {listed}.",
        remedy="Build one model with one set of options, and run all on one machine. A factory "
        "has to return the same weights each time.",
    )


def not_held(record: Variance) -> Finding | None:
    """The runs of one build used different kernels."""
    if not (names := [build.name for build in record.builds if build.held is False]):
        return None
    return Finding(
        id="build-not-held",
        severity="warning",
        message=f"The runs of {', '.join(names[:_NAMED])} used different kernels: some are tuned "
        "again on loading. Part of what is given as the process's variation is that tuning.",
        remedy="Count each process as a build, with --runs 1.",
    )


def outputs_vary(record: Variance) -> Finding | None:
    """One build, with the same kernels, gave different output bits."""
    count = sum(build.repeatable is False and build.held is not False for build in record.builds)
    if not count:
        return None
    return Finding(
        id="outputs-not-repeatable",
        severity="warning",
        message=f"In {count} of {len(record.builds)} builds the same input gave different output "
        "bits from one query or run to the next, so bits cannot tell the builds apart.",
        remedy="steadyrt determinism finds the layer.",
    )


def variants_unsure(record: Variance) -> Finding | None:
    """Nothing tells the builds apart, or those of one variant could differ in unseen tactics."""
    builds, told_by = record.builds, record.variants_told_by
    made = [sampled.build for sampled in builds]
    tunes = not all(b and not (b.tunes_at_build or b.tunes_at_load) for b in made)
    if len(builds) < 2 or record.variants == len(builds) or ("outputs" in told_by and not tunes):
        return None
    remedy = "Save each with --profilingVerbosity=detailed --exportLayerInfo=FILE, and its outputs "
    remedy += "with --exportOutput=FILE."
    if not told_by:
        message = "Not every build came with its tactics or its outputs, so variants were not "
        message += "counted."
    elif "tactics" not in told_by:
        message = "Not every build came with its tactics, and other tactics can give the same "
        message += "outputs, so there may be more variants."
    elif unseen := uncompared_layers(builds):
        layers = "1 layer" if unseen == 1 else f"{unseen:,} layers"
        message = f"The kernels of {layers} are not listed, so there may be more variants."
        remedy = "" if "outputs" in told_by else "Save each build's outputs with --exportOutput."
    else:
        return None
    return Finding("variants-unknown", "info", message, "" if made[0] else remedy)


def same_program_differs(record: Variance) -> Finding | None:
    """The builds differ in time, and in nothing else that was seen."""
    build = record.components.build
    if record.variants != 1 or not (build and build.low):
        return None
    return Finding(
        id="unexplained-build-variation",
        severity="warning",
        message="The builds differ in time though they agree in "
        f"{evidence(record)}. The cause is kernels that leave no trace "
        "there, a machine that changed between them, or chance.",
        remedy="Measure again, with more runs of each build in a random order.",
    )


def order_unknown(record: Variance) -> Finding | None:
    """The builds seem to differ, and nothing shows that their runs were mixed in time."""
    build = record.components.build
    if not (build and build.low) or are_runs_mixed(record.builds):
        return None
    return Finding(
        id="order-unknown",
        severity="info",
        message="If each build's runs were made one after another, a machine that drifted counts "
        "here as a difference between builds.",
        remedy="Make all builds first, and then run each once a round, in a random order.",
    )


def machine_moved(record: Variance) -> Finding | None:
    """The run means follow a smooth curve in time, beyond chance and by over 0.5%."""
    if not record.drift or record.drift <= LEAST_MOVEMENT:
        return None
    return Finding(
        id="machine-moved",
        severity="warning",
        message=f"The machine's speed moved by about {roughly(record.drift)} during the runs. "
        "That drift was taken out of the sources of variation. The times of the runs and builds "
        "still hold it.",
        remedy="Check its temperature and its other work, with steadyrt doctor.",
    )


def slow_changes(record: Variance) -> Finding | None:
    """The speed changes slowly within runs, by enough to explain how the runs differ."""
    process = record.components.process
    if not (record.slow_change_percent and process) or process.low:
        return None
    return Finding(
        id="slow-changes",
        severity="info",
        message=f"Within a run, the speed changes slowly (sd {record.slow_change_percent:.2g}%). "
        "Such changes also make whole runs differ, so only the upper bound of the process's part "
        "is known.",
        remedy="Stop other work on the machine, or make the runs longer.",
    )


def apply(record: Variance) -> list[Finding | None]:
    rules = (
        *(not_rebuilds, not_held, outputs_vary, not_split, one_build),
        *(variants_unsure, same_program_differs, order_unknown, machine_moved, slow_changes),
    )
    builds = record.builds
    return [
        shared_rules.odd_builds(builds),
        *(rule(record) for rule in rules),
        *shared_rules.measurement_findings(builds),
        shared_rules.unsteady(builds),
    ]
