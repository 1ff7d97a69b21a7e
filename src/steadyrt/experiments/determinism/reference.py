"""What the model gives in its plainest form, on the CPU."""

from functools import partial

from steadyrt.backends.protocol import read_samples
from steadyrt.errors import SteadyrtError
from steadyrt.experiments.determinism.study import Study, on_samples
from steadyrt.experiments.determinism.tries import compute
from steadyrt.experiments.determinism.workers import in_fresh_process
from steadyrt.experiments.trial import find_model
from steadyrt.records.determinism import Reference
from steadyrt.records.options import Options
from steadyrt.stats.differences import differences, worst


def compare_with_reference(study: Study, model: str | None) -> Reference:
    """`model` stands in for one that the CPU cannot run, such as an engine."""
    request = study.trial.request
    kind = find_model(model or request.model).kind
    if kind == "onnx":
        name = "ONNX Runtime on the CPU, unoptimised"
        options = Options(backend="onnxruntime", provider="cpu", threads=1, optimization_level=0)
    else:
        name = "eager PyTorch on the CPU"
        options = Options(backend="torch", provider="cpu", seed=request.options.seed)
    if kind == "engine":
        return Reference(name="none", reason="pass the engine's ONNX model with --reference")
    plain = request._replace(model=model or request.model, options=options)
    try:
        with study.building(on_samples(plain, study.samples), "the reference") as trial:
            samples = read_samples(trial.built.task)
            job = partial(compute, samples, None)
            expected, calls = in_fresh_process(trial, "The reference", job)
    except SteadyrtError as error:
        return Reference(name=name, reason=str(error))
    if calls.differing:
        return Reference(name=name, reason="its own outputs change from call to call")

    tolerance, found = study.plan.effort.tolerance, []
    for theirs, ours in zip(expected, study.baseline.outputs, strict=True):
        if len(theirs) == len(ours) == 1:
            theirs = dict(zip(ours, theirs.values(), strict=True))
        if not (shared := {output: theirs[output] for output in ours if output in theirs}):
            return Reference(name=name, reason="its outputs have other names")
        found += differences(shared, {output: ours[output] for output in shared}, tolerance)
    return Reference(name=name, exact=not found, differences=worst(found))
