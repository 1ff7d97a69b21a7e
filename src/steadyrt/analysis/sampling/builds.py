"""A build with its runs, from a measurement or from its files."""

from collections.abc import Collection, Sequence

from msgspec import structs

from steadyrt.analysis.files.file_run import setup_of
from steadyrt.analysis.sampling.conditions import (
    load_conditions,
    machine_conditions,
    setup_conditions,
)
from steadyrt.formats.builds.layer_info import recorded_layers
from steadyrt.formats.builds.vocabulary import count_precisions
from steadyrt.records.bench import Environment
from steadyrt.records.build import Build, Model
from steadyrt.records.file_run import FileRun
from steadyrt.records.layers import Layers
from steadyrt.records.sampling import RunMean, SampledBuild


def measured_conditions(model: Model, build: Build, environment: Environment) -> dict[str, str]:
    return setup_conditions([setup_of(model, build)]) | machine_conditions(environment)


def measured_build(
    name: str, model: Model, build: Build, environment: Environment, runs: list[RunMean]
) -> SampledBuild:
    sampled = SampledBuild(
        name=name,
        runs=runs,
        engine_bytes=build.engine_bytes,
        memory_bytes=build.memory_bytes,
        precisions=build.precisions,
        conditions=measured_conditions(model, build, environment),
        model=model,
        build=structs.replace(build, layers=None, layer_info=None),
        layers=recorded_layers(build, name),
    )
    prints = [run.measured.fingerprint for run in runs if run.measured and run.measured.fingerprint]
    if any(found.repeatable is not None for found in prints):
        _take_outputs(sampled, {found.outputs_sha256 for found in prints})
    if kernels := [found.layers for found in prints if found.layers]:
        sampled.layers = Layers(source=name, form="kernels", layers=kernels[0])
        sampled.held = len({tuple(layer.kernel for layer in layers) for layers in kernels}) == 1
    return sampled


def read_build(
    name: str,
    runs: list[RunMean],
    logs: Sequence[FileRun],
    layers: Layers | None,
    outputs: Collection[str],
) -> SampledBuild:
    """`logs` include those that only built. `outputs` are digests of the files that hold them."""

    def largest(field: str) -> int | None:
        # A log of a run rounds the engine's size down to whole MiB.
        return max(filter(None, (getattr(log, field) for log in logs)), default=None)

    timed = [run.read for run in runs if run.read]
    sampled = SampledBuild(
        name=name,
        runs=runs,
        engine_bytes=largest("engine_bytes"),
        memory_bytes=largest("memory_bytes"),
        cost_s=next(filter(None, (log.build_s for log in logs)), None),
        precisions=count_precisions(layers.layers) if layers else None,
        conditions=setup_conditions([run.setup for run in timed]) | load_conditions(timed),
        layers=layers,
    )
    if outputs:
        _take_outputs(sampled, set(outputs))
    return sampled


def _take_outputs(sampled: SampledBuild, digests: set[str | None]) -> None:
    sampled.repeatable = len(digests) == 1 and None not in digests
    sampled.outputs_sha256 = digests.pop() if sampled.repeatable else None
