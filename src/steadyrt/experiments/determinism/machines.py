"""Taking a fingerprint, and holding this machine against one."""

from collections.abc import Sequence
from functools import partial

from msgspec import structs

from steadyrt.analysis.determinism import prints
from steadyrt.analysis.determinism.origins import spread
from steadyrt.analysis.diff.assemble import diff_builds
from steadyrt.errors import InputError, SteadyrtError
from steadyrt.experiments.determinism.locate import TENSORS_A_LOOK, locate
from steadyrt.experiments.determinism.looks import (
    Glimpse,
    View,
    compare_views,
    look_at_one,
)
from steadyrt.experiments.determinism.study import Study
from steadyrt.experiments.determinism.tally import Query, Tally
from steadyrt.experiments.determinism.workers import in_fresh_process
from steadyrt.experiments.trial import Request
from steadyrt.formats.builds.layer_info import recorded_layers
from steadyrt.formats.fingerprint_file import KEPT_VALUES, kept_values
from steadyrt.formats.shapes import format_shapes
from steadyrt.records.bench import Environment
from steadyrt.records.build import Build, Model
from steadyrt.records.determinism import Elsewhere, Level, LevelName, Location
from steadyrt.records.layers import Layers
from steadyrt.records.options import Options, flags
from steadyrt.records.saved_fingerprint import SamplePrint, SavedFingerprint
from steadyrt.stats.differences import described_digest, whole_digest

# Inputs that a seed gives again are kept only if they are tiny.
_SEEDED_BYTES, _GIVEN_BYTES = 2**16, 2**23
_EXPOSED_LAYERS, _SEEN_LAYERS = 5 * TENSORS_A_LOOK, 2000


def take_fingerprint(
    study: Study, environment: Environment, unsteady: Sequence[LevelName]
) -> SavedFingerprint:
    built, survey = study.trial.built, study.baseline.survey
    size = sum(values.nbytes for sample in study.samples for values in sample.values())
    keep = size <= (_GIVEN_BYTES if study.trial.request.sources else _SEEDED_BYTES)
    fingerprint = SavedFingerprint(
        model=built.model,
        build=structs.replace(built.build, layer_info=None, layers=None, log=[]),
        options=study.trial.request.options,
        environment=environment,
        precision=survey.precision,
        samples=[
            SamplePrint(
                {name: prints.print_input(v, with_values=keep) for name, v in sample.items()},
                {name: prints.print_output(values) for name, values in outputs.items()},
            )
            for sample, outputs in zip(study.samples, study.baseline.outputs, strict=True)
        ],
        tactics=_tactics(built.build),
        unsteady=list(unsteady),
    )
    try:
        view = _view(study, _layers_to_expose(study)) if survey.method else None
    except SteadyrtError:
        view = None
    if view:
        fingerprint.layers = {n: min(view.tensors[n]) for n in list(view.tensors)[:_SEEN_LAYERS]}
        first = study.baseline.outputs[0]
        fingerprint.layers_faithful = view.outputs == {n: {whole_digest(first[n])} for n in first}
    return fingerprint


def _tactics(build: Build) -> Layers | None:
    """Where every process tunes, the build's kernels are not those that gave the outputs."""
    return None if build.tunes_at_load else recorded_layers(build, "")


def _layers_to_expose(study: Study) -> list[str]:
    flow = study.baseline.survey.flow
    steps = flow.steps if flow else []
    return _some([step.writes[0] for step in steps if flow and step.writes[0] not in flow.outputs])


def _some(tensors: list[str]) -> list[str]:
    """Machines mostly part at the first layer that sums, so the start is covered closely."""
    half = _EXPOSED_LAYERS // 2
    return tensors[:half] + spread(tensors[half:], half)


def _view(study: Study, tensors: list[str]) -> View:
    groups = [tensors[at : at + TENSORS_A_LOOK] for at in range(0, len(tensors), TENSORS_A_LOOK)]
    views = [
        in_fresh_process(
            study.trial, "A look", partial(look_at_one, Query(study.samples[0]), g, True)
        )
        for g in (groups if groups and not study.baseline.survey.sees_all else [[]])
    ]
    # One look that changed the outputs speaks for them all.
    view = next((view for view in views if view.unchanged is False), views[0])
    return view._replace(tensors={n: d for one in views for n, d in one.tensors.items()})


def with_its_inputs(request: Request, saved: SavedFingerprint) -> Request:
    """The request for the fingerprint's inputs, unless it names its own."""
    if request.sources or request.options.shapes:
        return request._replace(samples=len(saved.samples))
    seed = request.options.seed or saved.options.seed
    request = request._replace(options=structs.replace(request.options, seed=seed))
    samples = [
        {
            n: v.reshape(t.shape)
            for n, t in sample.inputs.items()
            if (v := kept_values(t)) is not None
        }
        for sample in saved.samples
    ]
    if all(len(found) == len(saved.samples[0].inputs) for found in samples):
        return request.on_samples(samples)._replace(locked=request.locked, samples=len(samples))
    shapes = format_shapes({name: tensor.shape for name, tensor in saved.samples[0].inputs.items()})
    options = structs.replace(request.options, shapes=shapes)
    return request._replace(options=options, samples=len(samples))


def check_model(saved: SavedFingerprint, source: str, model: Model, weights: str | None) -> None:
    """An engine is another file on every GPU, so it is taken on trust."""
    if "engine" in (saved.model.kind, model.kind):
        return
    ours = model.sha256, model.external_data_sha256
    if ours != (saved.model.sha256, saved.model.external_data_sha256):
        raise InputError(
            f"{source} is of another model: {saved.model.name} had other contents than "
            f"{model.name} has. Use the same file on both machines."
        )
    if weights != saved.build.weights_sha256:
        raise InputError(
            f"{source} was taken with other weights than {model.name} gives here. Load the same "
            "checkpoint on both machines."
        )


def check_inputs(saved: SavedFingerprint, source: str, study: Study) -> None:
    same = len(study.samples) == len(saved.samples) and all(
        ours.keys() == theirs.inputs.keys()
        and all(prints.matches(theirs.inputs[name], values) for name, values in ours.items())
        for ours, theirs in zip(study.samples, saved.samples, strict=True)
    )
    if not same:
        origins = "; ".join(dict.fromkeys(given.source for given in saved.build.inputs))
        raise InputError(
            f"{source} was taken on other inputs: {len(saved.samples)} from {origins}. Drop "
            "--shapes, --seed and --samples, and if they came from files pass the same --inputs."
        )


def hold_against(
    study: Study, saved: SavedFingerprint, source: str, environment: Environment
) -> tuple[Level, Elsewhere]:
    tally, build = Tally(), study.trial.built.build
    for theirs, ours, sample in zip(
        saved.samples, study.baseline.outputs, study.samples, strict=True
    ):
        tally.add(prints.against(theirs.outputs, ours, study.plan.effort.tolerance), Query(sample))
    differing, first = {one.output for one in tally.differences}, study.baseline.outputs[0]
    there = _conditions(saved.build, saved.options, saved.environment)
    here = _conditions(build, study.trial.request.options, environment)
    elsewhere = Elsewhere(
        source=source,
        changed={
            key: [there.get(key), here.get(key)]
            for key in here | there
            if there.get(key) != here.get(key)
        },
        matching_outputs=[name for name in first if name not in differing],
        sampled=any(first[name].size > KEPT_VALUES for name in differing & first.keys()),
        unsteady_there=saved.unsteady,
    )
    if saved.tactics and saved.build.library == build.library and (tactics := _tactics(build)):
        diff = diff_builds(saved.tactics, tactics)
        elsewhere.same_tactics, elsewhere.changed_tactics = diff.identical, diff.changed
    return tally.level("inputs"), elsewhere


def locate_against(study: Study, saved: SavedFingerprint) -> Location:
    first, survey = study.baseline.outputs[0], study.baseline.survey
    outputs = [one.output for one in prints.against(saved.samples[0].outputs, first, None)]
    if not outputs or not saved.layers:
        why = "its first input agrees" if saved.layers else "it holds no layers"
        return Location(outcome="unavailable", reason=f"the fingerprint cannot tell, as {why}")

    def look(_: list[str]) -> Glimpse:
        written = {t for step in survey.flow.steps for t in step.writes} if survey.flow else ()
        names = [name for name in saved.layers if name in written and name not in first]
        view = _view(study, _some(names))
        theirs = {
            name: frozenset({described_digest(t.dtype, t.shape, t.sha256)})
            for name, t in saved.samples[0].outputs.items()
        }
        layers = {name: frozenset({digest}) for name, digest in saved.layers.items()}
        return compare_views(view, View(theirs, layers, None, saved.layers_faithful))

    method = survey.method and "the fingerprint's layers"
    return locate(survey._replace(method=method), outputs, look, once=True)


def _conditions(build: Build, options: Options, environment: Environment) -> dict[str, str | None]:
    device = build.device
    named = options.given_values(but={"backend", "shapes", "seed", "device"})
    return {
        "device": device.name if device else environment.cpu,
        "library": f"{build.library} {build.library_version}",
        "driver": (environment.gpu_driver or device.cuda_driver) if device else None,
        "cores": None if device else str(environment.cpu_count),
        **{flags([name]): str(value) for name, value in named.items()},
        **{n: v for n, v in environment.variables.items() if n != "CUDA_VISIBLE_DEVICES"},
    }
