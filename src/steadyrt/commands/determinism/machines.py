"""Taking a fingerprint, and holding this machine against one."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from msgspec import structs

from steadyrt.analysis import output_checks
from steadyrt.analysis.diff.assemble import diff_builds
from steadyrt.commands.determinism import fingerprints as prints
from steadyrt.commands.determinism.capture import TensorDiff, View, compare_views, look_at_one
from steadyrt.commands.determinism.levels import Study
from steadyrt.commands.determinism.locate import TENSORS_A_LOOK, locate
from steadyrt.commands.determinism.origins import spread
from steadyrt.commands.determinism.remedies import as_flags
from steadyrt.commands.determinism.tally import Query, Tally
from steadyrt.errors import InputError, SteadyrtError
from steadyrt.formats.builds.layer_info import recorded_layers
from steadyrt.formats.fingerprint_file import kept_values
from steadyrt.formats.shapes import format_shapes
from steadyrt.records.bench import Environment
from steadyrt.records.build import Build, Model
from steadyrt.records.columns import Tensors
from steadyrt.records.determinism import Elsewhere, Level, LevelName, Location, Remedy, Tolerance
from steadyrt.records.layers import Layers
from steadyrt.records.options import Options, flags
from steadyrt.records.saved_fingerprint import SavedFingerprint
from steadyrt.runner.built_model import Request
from steadyrt.runner.worker_context import in_fresh_process
from steadyrt.stats.differences import described_digest, whole_digest

_NOT_REPLAYED = {"backend", "provider", "seed", "device", "threads", "dla_core"}
_EXPOSED_LAYERS, _SEEN_LAYERS = 5 * TENSORS_A_LOOK, 2000


def take_fingerprint(
    study: Study, environment: Environment, unsteady: Sequence[LevelName]
) -> SavedFingerprint:
    result, survey = study.built.result, study.baseline.survey
    fingerprint = SavedFingerprint(
        model=result.model,
        build=structs.replace(result.build, layer_info=None, layers=None, log=[]),
        options=study.built.request.options,
        environment=environment,
        precision=survey.precision,
        samples=prints.print_samples(study.samples, study.baseline.outputs),
        tactics=_tactics(result.build),
        unsteady=list(unsteady),
        own_inputs=bool(study.built.request.sources),
        threads=study.threads,
        held=survey.held,
        code_sha256=survey.code_sha256,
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
            study.built, "A look", partial(look_at_one, Query(study.samples[0]), g, True)
        )
        for g in (groups if groups and not study.baseline.survey.sees_all else [[]])
    ]
    # One look that changed the outputs speaks for them all.
    view = next((view for view in views if view.unchanged is False), views[0])
    return view._replace(tensors={n: d for one in views for n, d in one.tensors.items()})


def with_its_inputs(request: Request, saved: SavedFingerprint, source: str) -> Request:
    """The request for the fingerprint's inputs, unless it names its own."""
    if saved.own_inputs and not request.sources:
        raise InputError(
            f"{source} was taken with --inputs ({_origins(saved)}), and holds only their digests. "
            "Pass the same --inputs."
        )
    options = structs.replace(request.options, seed=request.options.seed or saved.options.seed)
    if request.sources or options.shapes:
        options = structs.replace(options, shapes=options.shapes or saved.options.shapes)
        return request._replace(options=options, samples=len(saved.samples))
    request = request._replace(options=options)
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


def _origins(saved: SavedFingerprint) -> str:
    return "; ".join(dict.fromkeys(given.source for given in saved.build.inputs))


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
        raise InputError(
            f"{source} was taken on other inputs: {len(saved.samples)} from {_origins(saved)}. "
            "Drop --shapes, --seed and --samples. If they came from files, pass the same --inputs."
        )


def _against(
    saved: SavedFingerprint, sample: int, outputs: Tensors, tolerance: Tolerance | None
) -> prints.Held:
    theirs = saved.samples[sample].outputs
    ours = {name: v for name, v in outputs.items() if saved.every_output or name in theirs}
    return prints.against(theirs, ours, tolerance)


def _machine_level(study: Study, saved: SavedFingerprint, outputs: list[Tensors]) -> Level:
    tally = Tally()
    for number, (ours, sample) in enumerate(zip(outputs, study.samples, strict=True)):
        found, partial_outputs = _against(saved, number, ours, study.plan.effort.tolerance)
        tally.add(found, Query(sample))
        tally.uncompared |= dict.fromkeys(partial_outputs, output_checks.PARTIAL)
        if not saved.every_output:
            absent = (name for name in ours if name not in saved.samples[number].outputs)
            tally.uncompared |= dict.fromkeys(absent, output_checks.ABSENT)
    return tally.level("inputs", study.uncompared)


def hold_against(
    study: Study, saved: SavedFingerprint, source: str, environment: Environment
) -> tuple[Level, Elsewhere]:
    level, build = _machine_level(study, saved, study.baseline.outputs), study.built.build
    there = _conditions(saved.build, saved.options, saved.environment, saved.threads)
    threads = study.threads if saved.threads else None
    here = _conditions(build, study.built.request.options, environment, threads)
    changed = {k: [there.get(k), here.get(k)] for k in here | there if there.get(k) != here.get(k)}
    changed |= _other_tensors(study, saved)
    not_matching = {one.output for one in level.differences} | level.uncompared.keys()
    elsewhere = Elsewhere(
        source=source,
        changed=changed,
        matching_outputs=[name for name in study.baseline.outputs[0] if name not in not_matching],
        sampled=output_checks.PARTIAL in level.uncompared.values(),
        unsteady_there=saved.unsteady,
        its_options=as_flags(_its_options(study, saved)) or None,
    )
    if saved.tactics and saved.build.library == build.library and (tactics := _tactics(build)):
        diff = diff_builds(saved.tactics, tactics)
        elsewhere.same_tactics, elsewhere.changed_tactics = diff.identical, diff.changed
    return level, elsewhere


def _other_tensors(study: Study, saved: SavedFingerprint) -> dict[str, list[str | None]]:
    theirs, ours = saved.held, study.baseline.survey.held
    if theirs is None or ours is None:
        return {}
    names = sorted({name for name, _ in theirs.items() ^ ours.items()})
    return {name: [theirs.get(name), ours.get(name)] for name in names}


def check_factory(saved: SavedFingerprint, source: str, study: Study, here: Environment) -> None:
    """Other code with the same results, or a buffer that another machine or library computed,
    need not be another model."""
    result, code = study.built.result, study.baseline.survey.code_sha256
    other_code = None not in (code, saved.code_sha256) and code != saved.code_sha256
    ours = here.cpu, result.build.library_version, result.build.device
    is_alike = ours == (saved.environment.cpu, saved.build.library_version, saved.build.device)
    if (tensors := list(_other_tensors(study, saved))) and (other_code or is_alike):
        raise InputError(
            f"{source} is of another model: {result.model.name} has other values in its "
            f"{tensors[0]}. Use the same model on both machines."
        )
    if other_code and _machine_level(study, saved, study.baseline.outputs).differences:
        raise InputError(
            f"{source} is of another model: the code of {result.model.name} has changed, and its "
            "outputs differ. Use the same files on both machines, or compare two models with "
            "--reference."
        )


def _its_options(study: Study, saved: SavedFingerprint) -> dict[str, Any]:
    """The values that the fingerprint had where this run has others, if both run alike."""
    options, build = study.built.request.options, study.built.build
    if (build.backend, bool(build.device)) != (saved.build.backend, bool(saved.build.device)):
        return {}
    names = sorted((options.given() | saved.options.given()) - _NOT_REPLAYED)
    found = {}
    for name in names:
        theirs, ours = getattr(saved.options, name), getattr(options, name)
        # Text could name a file to load, which a fingerprint must not decide.
        is_number = isinstance(ours if theirs is None else theirs, int | float)
        if theirs != ours and (is_number or name == "compile"):
            found[name] = theirs
    if study.threads and (saved.threads or options.threads) and saved.threads != study.threads:
        found["threads"] = saved.threads
    return found


def try_its_options(study: Study, saved: SavedFingerprint) -> Remedy:
    """Whether the options, and not the machine, make the difference."""
    values, request = _its_options(study, saved), study.built.request
    remedy = Remedy(flags=as_flags(values))
    changed = request._replace(options=structs.replace(request.options, **values), locked=None)
    try:
        with study.building(changed, f"trying {remedy.flags}") as built:
            outputs = study.compute(built, f"The run with {remedy.flags}").outputs
    except SteadyrtError as error:
        remedy.error = str(error)
        return remedy
    level = _machine_level(study, saved, outputs)
    remedy.levels["machine"], remedy.tries["machine"] = level.exact, level.tries
    return remedy


def locate_against(study: Study, saved: SavedFingerprint) -> Location:
    first, survey = study.baseline.outputs[0], study.baseline.survey
    outputs = [one.output for one in _against(saved, 0, first, None).found]
    if not outputs or not saved.layers:
        why = "its first input agrees" if saved.layers else "it holds no layers"
        return Location(outcome="unavailable", reason=f"the fingerprint cannot tell, as {why}")

    def look(_: list[str]) -> TensorDiff:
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


def _conditions(
    build: Build, options: Options, environment: Environment, threads: int | None
) -> dict[str, str | None]:
    device = build.device
    named = options.given_values(but={"backend", "shapes", "seed", "device"})
    if threads:
        named["threads"] = threads
    return {
        "device": device.name if device else environment.cpu,
        "library": f"{build.library} {build.library_version}",
        "driver": (environment.gpu_driver or device.cuda_driver) if device else None,
        "cores": None if device else str(environment.cpu_count),
        **{flags([name]): str(value) for name, value in named.items()},
        **{n: v for n, v in environment.variables.items() if n != "CUDA_VISIBLE_DEVICES"},
    }
