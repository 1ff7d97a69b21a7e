"""Computes a model's reference outputs on the CPU, and compares other outputs with them."""

import gc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from steadyrt.backends.probing import Probing
from steadyrt.backends.registry import choose_backend
from steadyrt.errors import SteadyrtError
from steadyrt.formats.files import valid_unicode
from steadyrt.records.columns import Tensors
from steadyrt.records.determinism import Reference, Tolerance
from steadyrt.records.finding import first_names
from steadyrt.records.options import Options
from steadyrt.runner.jobs import Request, checked_samples, find_model, read_model
from steadyrt.runner.supervisor import Watch, run_job, work_folder
from steadyrt.runner.worker import Link
from steadyrt.stats.differences import differences, worst

_NAME = "The reference"


class ReferenceOutputs(NamedTuple):
    name: str
    outputs: list[Tensors]
    reason: str | None = None
    """Why there are no usable outputs."""

    def pair(self, outputs: list[Tensors]) -> tuple[list[tuple[Tensors, Tensors]], Reference]:
        """Return each query's expected and found outputs, under the same names, and a record.

        The record has a reason if some output has no counterpart.
        """
        pairs, record = [], Reference(name=self.name, reason=self.reason)
        for theirs, ours in () if self.reason else zip(self.outputs, outputs, strict=True):
            names = pair_names(list(ours), list(theirs))
            pairs.append(({n: theirs[names[n]] for n in names}, {n: ours[n] for n in names}))
            record.paired |= {own: other for own, other in names.items() if own != other}
            if unpaired := first_names([own for own in ours if own not in names]):
                record.reason = f"it has no output {unpaired}, only {first_names(list(theirs))}"
        return pairs, record

    def compare(self, outputs: list[Tensors], tolerance: Tolerance | None) -> Reference:
        """Return the differences. There is a verdict only if each output has a counterpart."""
        pairs, record = self.pair(outputs)
        record.differences = worst(one for pair in pairs for one in differences(*pair, tolerance))
        record.exact = None if record.reason else not record.differences
        return record


def pair_names(ours: list[str], theirs: list[str]) -> dict[str, str]:
    """Pair by name (`output.scores` is `scores`), and then in order if equally many are left."""
    pairs = {name: name for name in ours if name in theirs}
    left = {_normalised(name): name for name in theirs if name not in pairs}
    for name in ours:
        if name not in pairs and _normalised(name) in left:
            pairs[name] = left.pop(_normalised(name))
    rest = [name for name in ours if name not in pairs]
    unused = [name for name in theirs if name not in pairs.values()]
    return pairs | dict(zip(rest, unused, strict=True)) if len(rest) == len(unused) else pairs


def _normalised(name: str) -> str:
    return name.removeprefix("output.").replace(".", "_")


def reference_request(request: Request, model: str) -> tuple[str, Request]:
    """Return how a model runs without optimisation on the CPU: in words, and as a request."""
    if find_model(model).kind == "onnx":
        name = "ONNX Runtime on the CPU, unoptimised"
        options = Options(backend="onnxruntime", provider="cpu", threads=1, optimization_level=0)
    else:
        name = "eager PyTorch on the CPU"
        seed, threads = request.options.seed, request.options.threads
        options = Options(backend="torch", provider="cpu", seed=seed, threads=threads)
    plain = request._replace(model=model, options=options, locked=None, pinning=False)
    return name, plain._replace(is_reference=True)


def run_reference(
    request: Request, samples: list[Tensors], reference: str | bool, status: Callable[[str], None]
) -> ReferenceOutputs:
    """Run the model without optimisation on the CPU. `reference` may name another model."""
    model = reference if isinstance(reference, str) else None
    if find_model(model or request.model).kind == "engine":
        return ReferenceOutputs("none", [], "pass the engine's ONNX model with --reference")
    name, plain = reference_request(request, model or request.model)
    plain = plain.on_samples(samples)
    if model:
        name = f"{valid_unicode(model)} ({name})"
        if len(plain.sources) == 1:
            # An export may have given the only input another name.
            plain = plain._replace(sources=[plain.sources[0]._replace(name=None)])
    try:
        with work_folder() as folder:
            (show := partial(status, "running the reference"))()
            watch = Watch(plain.build_limit_s, tick=show)
            outputs, repeats = run_job(partial(_compute, plain, folder), _NAME, watch)
    except SteadyrtError as error:
        return ReferenceOutputs(name, [], str(error))
    reason = None if repeats else "its own outputs change from call to call"
    return ReferenceOutputs(name, outputs, reason)


def _compute(request: Request, folder: Path, link: Link) -> tuple[list[Tensors], bool]:
    """Return each sample's outputs, and whether two more calls gave the same bits."""
    gc.enable()
    task, _, _, declared = read_model(request, folder)
    backend = Probing.require(choose_backend(task)[1])
    probe, (samples, _) = backend.probe(), checked_samples(request, backend.inputs(declared))

    def run(sample: Tensors) -> Tensors:
        link.note(None)  # The time limit is for each call.
        return probe.run(sample)

    outputs = list(map(run, samples))
    again = zip(2 * outputs, map(run, 2 * samples), strict=True)
    return outputs, not any(differences(first, later, None) for first, later in again)
