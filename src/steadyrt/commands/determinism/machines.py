"""The machine level: compares the outputs of two machines, through a saved fingerprint."""

from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs

from steadyrt.analysis import output_checks
from steadyrt.analysis.diff.layer_changes import diff_builds
from steadyrt.commands.determinism.capture import Capture, TensorDiff, capture_one, compare_captures
from steadyrt.commands.determinism.levels import LevelRunner
from steadyrt.commands.determinism.locate import TENSORS_PER_CAPTURE, evenly_spaced, locate
from steadyrt.commands.determinism.remedies import as_flags, try_options
from steadyrt.commands.determinism.tally import Query, Tally
from steadyrt.errors import InputError, SteadyrtError
from steadyrt.formats import fingerprint_file
from steadyrt.formats.builds.layer_info import recorded_layers
from steadyrt.formats.files import path_text, sha256
from steadyrt.formats.fingerprint_file import is_numeric, kept_indexes, kept_values
from steadyrt.formats.shapes import format_shapes
from steadyrt.records.bench import Environment
from steadyrt.records.build import Build, Model
from steadyrt.records.columns import Tensors
from steadyrt.records.determinism import Difference, Elsewhere, Level, Location, Remedy, Tolerance
from steadyrt.records.layers import Layers
from steadyrt.records.options import Options, flags
from steadyrt.records.saved_fingerprint import SamplePrint, SavedFingerprint, TensorPrint
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.jobs import Request, find_model
from steadyrt.stats.differences import (
    Array,
    described_digest,
    difference,
    digest,
    other_shape,
    top1,
    whole_digest,
)

_NOT_REPLAYED = {"backend", "provider", "seed", "batch", "device", "threads", "dla_core"}
_MAX_EXPOSED_LAYERS, _MAX_SAVED_LAYERS = 5 * TENSORS_PER_CAPTURE, 2000
_MAX_TOP1_ROWS = 256


def take_fingerprint(runner: LevelRunner, differing: Collection[str]) -> SavedFingerprint:
    result, survey, outputs = runner.built.result, runner.baseline.survey, runner.baseline.outputs
    fingerprint = SavedFingerprint(
        model=result.model,
        build=structs.replace(result.build, layer_info=None, layers=None, log=[]),
        options=runner.built.request.options,
        environment=runner.built.environment,
        precision=survey.precision,
        samples=sample_prints(runner.samples, outputs),
        tactics=_tactics(result.build),
        unsteady=[name for name in ("call", "process", "build") if name in differing],
        own_inputs=bool(runner.built.request.sources),
        threads=runner.threads,
        held=survey.tensor_digests,
        code_sha256=survey.code_sha256,
    )
    if survey.method:
        steps, ends = survey.flow or ([], {})
        with suppress(SteadyrtError):
            found = _capture_layers(runner, [s.writes[0] for s in steps if s.writes[0] not in ends])
            names = list(found.tensors)[:_MAX_SAVED_LAYERS]
            fingerprint.layers = {name: min(found.tensors[name]) for name in names}
            expected = {name: {whole_digest(values)} for name, values in outputs[0].items()}
            fingerprint.layers_faithful = found.outputs == expected
    return fingerprint


def sample_prints(inputs: list[Tensors], outputs: list[Tensors]) -> list[SamplePrint]:
    """Keep the inputs' digests, and the values of as many outputs as fit, the smallest first."""
    sizes = Counter[str]()
    for sample in outputs:
        sizes.update({name: values.nbytes for name, values in sample.items()})
    names = sorted(sizes, key=sizes.__getitem__)
    totals = zip(names, accumulate(sizes[name] for name in names), strict=True)
    whole = {name for name, total in totals if total <= fingerprint_file.WHOLE_OUTPUTS_BYTES}
    found = []
    for given, computed in zip(inputs, outputs, strict=True):
        digests = {name: _digest_only(values) for name, values in given.items()}
        private = {tensor.sha256 for tensor in digests.values()}
        kept = {name: _output_print(v, name in whole, private) for name, v in computed.items()}
        found.append(SamplePrint(digests, kept))
    return found


def _digest_only(values: Array) -> TensorPrint:
    return TensorPrint(values.dtype.name, list(values.shape), digest(values))


def _output_print(values: Array, is_whole: bool, input_digests: set[str]) -> TensorPrint:
    saved = _digest_only(values)
    # An output that is a copy of an input is as private as that input.
    if not is_numeric(values.dtype) or saved.sha256 in input_digests:
        return saved
    if is_whole or values.size <= fingerprint_file.KEPT_VALUES:
        return structs.replace(saved, values=values.tobytes())
    best, some = top1(values), values.reshape(-1)[kept_indexes(values.size)]
    rows = None if best is None else best[:_MAX_TOP1_ROWS].tolist()
    return structs.replace(saved, values=some.tobytes(), top1=rows)


def _tactics(build: Build) -> Layers | None:
    """Return the build's tactics, unless every process tunes and so may use others."""
    return None if build.tunes_at_load else recorded_layers(build, "")


def _capture_layers(runner: LevelRunner, tensors: list[str]) -> Capture:
    """Capture a selection of these tensors, for the first sample."""
    # Machines mostly differ from the first layer that sums, so the start is covered in full.
    half, size = _MAX_EXPOSED_LAYERS // 2, TENSORS_PER_CAPTURE
    chosen = tensors[:half] + evenly_spaced(tensors[half:], half)
    groups = [chosen[start : start + size] for start in range(0, len(chosen), size)]
    captures = [
        capture_one(runner.built, Query(runner.samples[0]), group, any_order=True)
        for group in (groups if groups and not runner.baseline.survey.captures_all else [[]])
    ]
    # If any capture changed the outputs, the result has to show that.
    merged = next((one for one in captures if one.unchanged is False), captures[0])
    return merged._replace(tensors={n: d for one in captures for n, d in one.tensors.items()})


def read_fingerprint_of(model: str, path: Path) -> SavedFingerprint:
    """Read a fingerprint. Refuse one of another model now, if that is clear without a build."""
    saved, file = fingerprint_file.read_fingerprint(path), find_model(model)
    if file.kind in ("onnx", "pt2") and file.path.is_file():
        ours = structs.replace(saved.model, name=model, kind=file.kind, sha256=sha256(file.path))
        _check_model(saved, path_text(path), ours, saved.build.weights_sha256)
    return saved


def with_saved_inputs(request: Request, saved: SavedFingerprint, source: str) -> Request:
    """Return the request with the fingerprint's inputs, unless it names its own."""
    if saved.own_inputs and not request.sources:
        raise InputError(
            f"{source} was taken with --inputs ({_input_sources(saved)}), and contains only their "
            "digests. Pass the same --inputs."
        )
    options = structs.replace(request.options, seed=request.options.seed or saved.options.seed)
    options = structs.replace(options, batch=options.batch or saved.options.batch)
    request, first = request._replace(samples=len(saved.samples)), saved.samples[0].inputs
    samples = [_saved_inputs(sample) for sample in saved.samples]
    if request.sources or options.shapes or options.batch:
        shapes = options.shapes or saved.options.shapes
    elif all(len(sample) == len(first) for sample in samples):
        return request._replace(options=options).on_samples(samples)._replace(locked=request.locked)
    else:
        shapes = format_shapes({name: tensor.shape for name, tensor in first.items()})
    return request._replace(options=structs.replace(options, shapes=shapes))


def _saved_inputs(sample: SamplePrint) -> Tensors:
    """Return the input values that a fingerprint of format 1 contains."""
    inputs = sample.inputs.items()
    return {name: v.reshape(t.shape) for name, t in inputs if (v := kept_values(t)) is not None}


def _input_sources(saved: SavedFingerprint) -> str:
    return "; ".join(dict.fromkeys(given.source for given in saved.build.inputs))


def _check_model(saved: SavedFingerprint, source: str, model: Model, weights: str | None) -> None:
    """Refuse another file or other weights. An engine is not checked: each GPU has its own."""
    if "engine" in (saved.model.kind, model.kind):
        return
    ours = model.sha256, model.external_data_sha256
    if ours != (saved.model.sha256, saved.model.external_data_sha256):
        raise InputError(
            f"{source} is of another model: the contents of {saved.model.name} and {model.name} "
            "differ. Use the same file on both machines."
        )
    if weights != saved.build.weights_sha256:
        raise InputError(
            f"{source} was taken with other weights than {model.name} has now. Load the same "
            "checkpoint on both machines."
        )


def check_comparable(runner: LevelRunner, saved: SavedFingerprint, source: str) -> None:
    """Refuse a fingerprint of another model, or of other inputs."""
    _check_model(saved, source, runner.built.model, runner.built.build.weights_sha256)
    ours = [{name: _digest_only(v) for name, v in sample.items()} for sample in runner.samples]
    theirs = [{name: _without_values(t) for name, t in s.inputs.items()} for s in saved.samples]
    if ours != theirs:
        raise InputError(
            f"{source} was taken on other inputs: {len(theirs)} from {_input_sources(saved)}. "
            "Drop --shapes, --seed and --samples. If they came from files, pass the same --inputs."
        )
    runner.start()
    _check_factory(runner, saved, source)


def _without_values(saved: TensorPrint) -> TensorPrint:
    return TensorPrint(saved.dtype, saved.shape, saved.sha256)


def _check_factory(runner: LevelRunner, saved: SavedFingerprint, source: str) -> None:
    """Refuse a factory whose code or buffers have changed.

    Other code is accepted if its outputs are the same. Other buffers are accepted if another
    machine or library computed them.
    """
    result, code = runner.built.result, runner.baseline.survey.code_sha256
    other_code = None not in (code, saved.code_sha256) and code != saved.code_sha256
    ours = runner.built.environment.cpu, result.build.library_version, result.build.device
    same_machine = ours == (saved.environment.cpu, saved.build.library_version, saved.build.device)
    if (buffers := list(_changed_buffers(runner, saved))) and (other_code or same_machine):
        raise InputError(
            f"{source} is of another model: {result.model.name} has other values in its "
            f"{buffers[0]}. Use the same model on both machines."
        )
    if other_code and machine_level(runner, saved, runner.baseline.outputs).differences:
        raise InputError(
            f"{source} is of another model: the code of {result.model.name} has changed, and its "
            "outputs differ. Use the same files on both machines, or compare two models with "
            "--reference."
        )


def _changed_buffers(runner: LevelRunner, saved: SavedFingerprint) -> dict[str, list[str | None]]:
    theirs, ours = saved.held, runner.baseline.survey.tensor_digests
    return {} if theirs is None or ours is None else dict(sorted(_changes(theirs, ours).items()))


def _changes(
    theirs: Mapping[str, str | None], ours: Mapping[str, str | None]
) -> dict[str, list[str | None]]:
    pairs = {name: [theirs.get(name), ours.get(name)] for name in (*ours, *theirs)}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def compare_outputs(
    saved: dict[str, TensorPrint], outputs: Tensors, tolerance: Tolerance | None
) -> tuple[list[Difference], list[str]]:
    """Return the differences, and the outputs that may differ by more as values are missing."""
    found, incomplete = [], []
    for name in dict.fromkeys([*saved, *outputs]):
        theirs, ours = saved.get(name), outputs.get(name)
        if theirs is None or ours is None or list(ours.shape) != theirs.shape:
            shapes = theirs.shape if theirs else None, None if ours is None else ours.shape
            dtype = theirs.dtype if theirs else np.asarray(ours).dtype.name
            found.append(other_shape(name, dtype, shapes, tolerance))
        elif _without_values(theirs) == _digest_only(ours):
            continue
        elif not is_numeric(ours.dtype):
            beyond = 1 if tolerance else None
            found.append(Difference(output=name, dtype=ours.dtype.name, beyond_tolerance=beyond))
        elif (kept := kept_values(theirs)) is not None and kept.size == ours.size:
            if one := difference(name, kept.reshape(ours.shape), ours, tolerance):
                found.append(one)
        else:
            found.append(_compare_kept_values(name, theirs, ours, tolerance))
            incomplete.append(name)
    return found, incomplete


def _compare_kept_values(
    name: str, saved: TensorPrint, values: Array, tolerance: Tolerance | None
) -> Difference:
    beyond = 0 if tolerance else None
    found = Difference(output=name, dtype=values.dtype.name, beyond_tolerance=beyond)
    if (kept := kept_values(saved)) is not None:
        ours = values.reshape(-1)[kept_indexes(values.size)]
        found = difference(name, kept, ours, tolerance) or found
    best, moved = top1(values), None
    if saved.top1 and best is not None and len(best) >= len(saved.top1):
        moved = float(np.mean(best[: len(saved.top1)] != saved.top1))
    return structs.replace(found, top1_share=moved)


def machine_level(runner: LevelRunner, saved: SavedFingerprint, outputs: list[Tensors]) -> Level:
    tally = Tally()
    for ours, theirs in zip(outputs, saved.samples, strict=True):
        absent = [] if saved.every_output else [n for n in ours if n not in theirs.outputs]
        present = {name: values for name, values in ours.items() if name not in absent}
        found, incomplete = compare_outputs(theirs.outputs, present, runner.tolerance)
        tally.add(found, Query({}))
        tally.uncompared |= dict.fromkeys(incomplete, output_checks.PARTIAL)
        tally.uncompared |= dict.fromkeys(absent, output_checks.ABSENT)
    return tally.level("inputs", runner.uncompared)


def compare_with(runner: LevelRunner, saved: SavedFingerprint, source: str) -> None:
    """Set the machine level, and note what has changed since the fingerprint was taken."""
    runner.machine = level = machine_level(runner, saved, runner.baseline.outputs)
    build, other_options = runner.built.build, _saved_options(runner, saved)
    theirs = _conditions(saved.build, saved.options, saved.environment, saved.threads)
    threads = runner.threads if saved.threads else None
    ours = _conditions(build, runner.built.request.options, runner.built.environment, threads)
    not_matching = {one.output for one in level.differences} | level.uncompared.keys()
    runner.record.against = elsewhere = Elsewhere(
        source=source,
        changed=_changes(theirs, ours) | _changed_buffers(runner, saved),
        matching_outputs=[name for name in runner.baseline.outputs[0] if name not in not_matching],
        sampled=output_checks.PARTIAL in level.uncompared.values(),
        unsteady_there=saved.unsteady,
        its_options=as_flags(other_options) or None,
    )
    if saved.tactics and saved.build.library == build.library and (tactics := _tactics(build)):
        diff = diff_builds(saved.tactics, tactics)
        elsewhere.same_tactics, elsewhere.changed_tactics = diff.identical, diff.changed
    if level.differences and other_options and runner.config.remedies:
        try_options(runner, other_options, partial(_retest, runner, saved))


def _conditions(
    build: Build, options: Options, environment: Environment, threads: int | None
) -> dict[str, str | None]:
    device = build.device
    named = options.given_values(but={"backend", "shapes", "batch", "seed", "device"})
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


def _saved_options(runner: LevelRunner, saved: SavedFingerprint) -> dict[str, Any]:
    """Return the fingerprint's options that differ from this run's, if both use one backend."""
    options, build = runner.built.request.options, runner.built.build
    if (build.backend, bool(build.device)) != (saved.build.backend, bool(saved.build.device)):
        return {}
    found = {}
    for name in sorted((options.given() | saved.options.given()) - _NOT_REPLAYED):
        theirs, ours = getattr(saved.options, name), getattr(options, name)
        # Text could name a file to load, which a fingerprint must not decide.
        is_number = isinstance(ours if theirs is None else theirs, int | float)
        if theirs != ours and (is_number or name == "compile"):
            found[name] = theirs
    if runner.threads and (saved.threads or options.threads) and saved.threads != runner.threads:
        found["threads"] = saved.threads
    return found


def _retest(
    runner: LevelRunner, saved: SavedFingerprint, built: BuiltModel, remedy: Remedy
) -> None:
    """Test whether the options, and not the machine, cause the difference."""
    outputs = runner.run_process(built, f"The run with {remedy.flags}").outputs
    level = machine_level(runner, saved, outputs)
    remedy.levels["machine"], remedy.tries["machine"] = level.exact, level.tries


def locate_against(runner: LevelRunner, saved: SavedFingerprint) -> Location:
    """Find the first layer whose digest differs from the fingerprint's."""
    runner.status("comparing layers with the fingerprint")
    first, survey = runner.baseline.outputs[0], runner.baseline.survey
    saved_outputs = saved.samples[0].outputs
    ours = {name: v for name, v in first.items() if saved.every_output or name in saved_outputs}
    outputs = [one.output for one in compare_outputs(saved_outputs, ours, None)[0]]
    if not outputs or not saved.layers:
        why = "layers only for its first input, which agrees" if saved.layers else "no layers"
        return Location(outcome="unavailable", reason=f"the fingerprint has {why}")

    def compare(_: list[str]) -> TensorDiff:
        written = {t for step in survey.flow.steps for t in step.writes} if survey.flow else ()
        names = [name for name in saved.layers if name in written and name not in first]
        digests = {
            name: frozenset({described_digest(t.dtype, t.shape, t.sha256)})
            for name, t in saved_outputs.items()
        }
        layers = {name: frozenset({text}) for name, text in saved.layers.items()}
        theirs = Capture(digests, layers, None, saved.layers_faithful)
        return compare_captures(_capture_layers(runner, names), theirs)

    method = survey.method and "the fingerprint's layers"
    return locate(survey._replace(method=method), outputs, compare, once=True)
