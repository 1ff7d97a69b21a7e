"""What a model gives in its plainest form, on the CPU."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from steadyrt.backends.protocol import read_samples
from steadyrt.errors import SteadyrtError
from steadyrt.experiments.determinism.tries import compute
from steadyrt.experiments.determinism.workers import in_fresh_process
from steadyrt.experiments.trial import Request, find_model, start_trial
from steadyrt.records.columns import Tensors
from steadyrt.records.determinism import Reference, Tolerance
from steadyrt.records.options import Options
from steadyrt.stats.differences import differences, worst


class Expectation(NamedTuple):
    name: str
    outputs: list[Tensors]
    reason: str | None = None
    """Why there are none."""

    def compare(self, outputs: list[Tensors], tolerance: Tolerance | None) -> Reference:
        if self.reason:
            return Reference(name=self.name, reason=self.reason)
        found = []
        for theirs, ours in zip(self.outputs, outputs, strict=True):
            if len(theirs) == len(ours) == 1:
                theirs = dict(zip(ours, theirs.values(), strict=True))
            if not (shared := {output: theirs[output] for output in ours if output in theirs}):
                return Reference(name=self.name, reason="its outputs have other names")
            found += differences(shared, {output: ours[output] for output in shared}, tolerance)
        return Reference(name=self.name, exact=not found, differences=worst(found))


def expect(
    request: Request, samples: list[Tensors], model: str | None, status: Callable[[str], None]
) -> Expectation:
    """`model` stands in for one that the CPU cannot run, such as an engine."""
    kind = find_model(model or request.model).kind
    if kind == "engine":
        return Expectation("none", [], "pass the engine's ONNX model with --reference")
    if kind == "onnx":
        name = "ONNX Runtime on the CPU, unoptimised"
        options = Options(backend="onnxruntime", provider="cpu", threads=1, optimization_level=0)
    else:
        name = "eager PyTorch on the CPU"
        options = Options(backend="torch", provider="cpu", seed=request.options.seed)
    plain = request._replace(model=model or request.model, options=options).on_samples(samples)
    try:
        with start_trial(
            plain, lambda _: status("running the reference"), "The reference"
        ) as trial:
            job = partial(compute, read_samples(trial.built.task), None)
            outputs, calls = in_fresh_process(trial, "The reference", job)
    except SteadyrtError as error:
        return Expectation(name, [], str(error))
    unsteady = "its own outputs change from call to call" if calls.differing else None
    return Expectation(name, outputs, unsteady)
