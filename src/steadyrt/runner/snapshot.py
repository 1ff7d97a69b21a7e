"""What identifies a build: the builder's choices, its kernels and its output bits."""

import hashlib
from typing import NamedTuple

from msgspec import structs

from steadyrt.backends.pinning import Pinned, Pinning
from steadyrt.backends.probing import Probing
from steadyrt.backends.protocol import BaseBackend, Runner
from steadyrt.records.build import Build
from steadyrt.records.columns import Tensors
from steadyrt.records.lock import Expected
from steadyrt.records.run import Fingerprint
from steadyrt.stats.differences import digests

# Outputs that differ from call to call say nothing about the build, so the calls are repeated.
_CALLS, _FINGERPRINT_CALLS = 5, 3


class BuildSnapshot(NamedTuple):
    pinned: Pinned
    queries: list[Expected]
    outputs: list[Tensors]
    """Kept only for a new candidate, whose accuracy has not been checked yet."""
    precision: str | None


def take_snapshot(
    backend: BaseBackend, build: Build, samples: list[Tensors], is_new: bool
) -> BuildSnapshot:
    """Return the builder's choices, and a digest of each output that is the same in all calls."""
    runner = backend.load(samples, structs.replace(build.loop, streams=1))
    outputs, calls = [], [list[dict[str, str]]() for _ in samples]
    for call in range(_CALLS):
        for index in range(len(samples)):
            runner.query(index)
            calls[index].append(digests(results := runner.outputs()))
            if call == 0 and is_new:
                outputs.append(results)
    queries = [
        Expected(digests(s), repeated_digests(c)) for s, c in zip(samples, calls, strict=True)
    ]
    survey = backend.survey(samples[0]) if is_new and isinstance(backend, Probing) else None
    precision = survey.precision if survey else None
    return BuildSnapshot(Pinning.require(backend).pinned(), queries, outputs, precision)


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
