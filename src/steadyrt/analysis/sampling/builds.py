"""Makes a `SampledBuild` from a measurement or from files, and groups builds by device."""

from collections.abc import Collection, Iterable, Sequence
from typing import Literal

from msgspec import structs

from steadyrt.analysis.files.file_run import setup_of
from steadyrt.analysis.grouping import group_by
from steadyrt.analysis.sampling.conditions import file_conditions, measured_conditions
from steadyrt.formats.builds.layer_info import recorded_layers
from steadyrt.formats.builds.vocabulary import count_precisions
from steadyrt.records.bench import Environment
from steadyrt.records.build import Build, Model
from steadyrt.records.file_run import FileRun
from steadyrt.records.layers import Layers
from steadyrt.records.machine import Place
from steadyrt.records.sampling import RunMean, SampledBuild
from steadyrt.records.size import Size

Devices = dict[Place, list[SampledBuild]]
UNNAMED_DEVICE = Place("an unnamed device", "", "unknown")


def measured_build(
    name: str, model: Model, build: Build, environment: Environment, runs: list[RunMean]
) -> SampledBuild:
    sampled = SampledBuild(
        name=name,
        runs=runs,
        engine_bytes=build.engine_bytes,
        memory_bytes=build.memory_bytes,
        precisions=build.precisions,
        conditions=measured_conditions(setup_of(model, build), environment),
        model=model,
        build=structs.replace(build, layers=None, layer_info=None),
        layers=recorded_layers(build, name),
    )
    fingerprints = list(filter(None, (run.measured.fingerprint for run in runs if run.measured)))
    if any(found.outputs_sha256 or found.repeatable is False for found in fingerprints):
        _set_outputs(sampled, {found.outputs_sha256 for found in fingerprints})
        # One start of a program gives its outputs only once.
        is_repeated = len(fingerprints) > 1 or fingerprints[0].repeatable
        if sampled.repeatable and (build.rounded_outputs or not is_repeated):
            sampled.repeatable = None
    if kernels := [found.layers for found in fingerprints if found.layers]:
        sampled.layers = Layers(source=name, form="kernels", layers=kernels[0])
        sampled.held = len({tuple(layer.kernel for layer in layers) for layers in kernels}) == 1
    return sampled


def read_build(
    name: str,
    timed: list[FileRun],
    logs: Sequence[FileRun],
    layers: Layers | None = None,
    output_digests: Collection[str] = (),
    file_bytes: int | None = None,
) -> SampledBuild:
    """Make a build, without its means, from an engine's files. `logs` include untimed ones."""
    # The engine's file, or else the log of its build, gives the size most exactly.
    engine = Size.exactly(file_bytes) or _most_exact(log.engine_size for log in logs)
    memory = _most_exact(log.memory_size for log in logs)

    def size_bytes(size: Size | None, field: str) -> int | None:
        # A saved record may have a size without its bounds.
        stated = max(filter(None, (getattr(log, field) for log in logs)), default=None)
        return size.nearest_bytes if size else stated

    for run in timed:
        run.engine_size, run.memory_size = engine, memory
    sampled = SampledBuild(
        name=name,
        runs=[RunMean(source=run.source, mean_ms=0.0, read=run) for run in timed],
        engine_bytes=size_bytes(engine, "engine_bytes"),
        memory_bytes=size_bytes(memory, "memory_bytes"),
        cost_s=next(filter(None, (log.build_s for log in logs)), None),
        precisions=count_precisions(layers.layers) if layers else None,
        conditions=file_conditions(timed),
        layers=layers,
    )
    if output_digests:
        _set_outputs(sampled, set(output_digests))
    if sampled.repeatable:
        # Outputs that agree in six printed digits can still differ in their bits.
        sampled.repeatable = None
    return sampled


def _set_outputs(sampled: SampledBuild, digests: set[str | None]) -> None:
    sampled.repeatable = len(digests) == 1 and None not in digests
    sampled.outputs_sha256 = digests.pop() if sampled.repeatable else None


def _most_exact(sizes: Iterable[Size | None]) -> Size | None:
    known = filter(None, sizes)
    return min(known, key=lambda s: (s.high_bytes - s.low_bytes, -s.low_bytes), default=None)


def size_of(build: SampledBuild, what: Literal["engine", "memory"]) -> Size | None:
    """Return a size with its bounds. It is known to be exact only if steadyrt made the build."""
    stated = _most_exact(getattr(run.read, f"{what}_size") for run in build.runs if run.read)
    count = getattr(build, f"{what}_bytes")
    return stated or (Size.exactly(count or None) if build.build else Size.without_bounds(count))


def by_device(builds: Sequence[SampledBuild]) -> Devices:
    return group_by(builds, lambda build: build.place or UNNAMED_DEVICE)


def by_kind(builds: Sequence[SampledBuild]) -> list[Devices]:
    """Group the builds by their kind of device, and within each kind by device."""
    kinds = group_by(builds, lambda build: (build.place or UNNAMED_DEVICE).kind)
    return list(map(by_device, kinds.values()))
