"""What identifies a build: the builder's choices, its kernels and its output bits."""

import hashlib
from contextlib import suppress
from typing import NamedTuple

from msgspec import structs

from steadyrt.analysis.output_checks import without_values
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.pinning import Pinned, Pinning
from steadyrt.backends.probing import Probing
from steadyrt.backends.protocol import BaseBackend, Runner
from steadyrt.errors import InputError, RunError, SteadyrtError
from steadyrt.formats.shapes import format_shapes
from steadyrt.records.build import Build
from steadyrt.records.columns import Tensors
from steadyrt.records.lock import Expected
from steadyrt.records.run import Fingerprint
from steadyrt.runner.generated_samples import NONE_GENERATED, Generated
from steadyrt.stats.differences import digests

# Outputs that differ from call to call say nothing about the build, so the calls are repeated.
_CALLS, _FINGERPRINT_CALLS = LoopConfig(0, 5, 5), 3
# They may differ in only a few calls. A lock with their digest would then fail some rebuilds.
_CALLS_OF_NEW_BUILD = LoopConfig(0.1, 5, 100)


class BuildSnapshot(NamedTuple):
    pinned: Pinned
    queries: list[Expected]
    outputs: list[Tensors]
    """Kept only for a new candidate, whose accuracy has not been checked yet."""
    precision: str | None
    in_range: list[Expected] = []  # noqa: RUF012
    probe: Expected | None = None
    """These two are as in `Entry`."""
    range_outputs: list[tuple[Tensors, Tensors]] = []  # noqa: RUF012
    """For a new candidate: the samples of its range, each with its outputs."""


def take_snapshot(
    backend: BaseBackend,
    build: Build,
    samples: list[Tensors],
    is_new: bool,
    more: Generated = NONE_GENERATED,
) -> BuildSnapshot:
    """Return the builder's choices, and a digest of each output that is the same in all calls."""
    loop, calls = structs.replace(build.loop, streams=1), _CALLS_OF_NEW_BUILD if is_new else _CALLS
    queries, outputs = _run(backend.load(samples, loop), samples, calls, is_new)
    in_range, range_outputs = [], []
    for sample in more.in_range:
        try:
            own, results = _run(backend.load([sample], loop), [sample], calls, True)
        except (InputError, RunError) as error:
            shapes = format_shapes({name: values.shape for name, values in sample.items()})
            message = f"The range of shapes includes {shapes}, which fails. {error}"
            raise type(error)(message) from error
        in_range += own if _identifies(results) or not is_new else []
        range_outputs += [(sample, results[0])] if is_new else []
    survey = backend.survey(samples[0]) if is_new and isinstance(backend, Probing) else None
    precision, pinned = survey.precision if survey else None, Pinning.require(backend).pinned()
    probe = None
    if more.probe is not None:
        # This comes last, since a model may not take generated values, and CUDA errors persist.
        with suppress(SteadyrtError):
            runner = backend.load([more.probe], loop)
            (query,), results = _run(runner, [more.probe], calls, True)
            if not is_new or (_identifies(results) and _runs_same_kernels(runner, build)):
                probe = query if any(query.outputs.values()) else None
    return BuildSnapshot(pinned, queries, outputs, precision, in_range, probe, range_outputs)


def _identifies(outputs: list[Tensors]) -> bool:
    """Return False for outputs that another model would give too, such as only NaN."""
    return bool(outputs[0]) and not without_values(outputs)


def _runs_same_kernels(runner: Runner, build: Build) -> bool:
    """Return False if the model takes another branch than for the first sample."""
    own, first = (
        [(one.name, one.kernel) for one in ks or ()] for ks in (runner.kernels(), build.layers)
    )
    return not own or own == first


def _run(
    runner: Runner, samples: list[Tensors], config: LoopConfig, keeps_outputs: bool
) -> tuple[list[Expected], list[Tensors]]:
    outputs, calls = [], [list[dict[str, str]]() for _ in samples]
    for call in config.query_numbers(0):
        for index in range(len(samples)):
            runner.query(index)
            calls[index].append(digests(results := runner.outputs()))
            if call == 0 and keeps_outputs:
                outputs.append(results)
    queries = [
        Expected(digests(s), repeated_digests(c)) for s, c in zip(samples, calls, strict=True)
    ]
    return queries, outputs


def repeated_digests(calls: list[dict[str, str]]) -> dict[str, str | None]:
    """Return each output's digest, or None if it was not the same in all calls."""
    first, *others = calls
    return {n: d if all(call.get(n) == d for call in others) else None for n, d in first.items()}


def take_fingerprint(runner: Runner) -> Fingerprint:
    """Return a digest of the outputs, if they repeat, and the kernels that this process ran."""
    hashes = set()
    for _ in range(_FINGERPRINT_CALLS):
        runner.query()
        hashes.add(outputs_digest(runner.outputs()))
    repeatable = None if None in hashes else len(hashes) == 1
    sha256 = hashes.pop() if repeatable else None
    return Fingerprint(outputs_sha256=sha256, repeatable=repeatable, layers=runner.kernels())


def outputs_digest(outputs: Tensors) -> str | None:
    digest = hashlib.sha256()
    for name, values in outputs.items():
        digest.update(f"{name!r} {values.dtype.name} {values.shape}".encode())
        digest.update(
            repr(values.tolist()).encode() if values.dtype == object else values.tobytes()
        )
    return digest.hexdigest() if outputs else None
