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
    outputs, expected = [], list[dict[str, str | None]]()
    for call in range(_CALLS):
        for index in range(len(samples)):
            runner.query(index)
            found = digests(results := runner.outputs())
            if call == 0:
                expected.append(dict(found))
                if is_new:
                    outputs.append(results)
            expected[index] = {
                name: digest if found.get(name) == digest else None
                for name, digest in expected[index].items()
            }
    queries = [Expected(digests(s), e) for s, e in zip(samples, expected, strict=True)]
    survey = backend.survey(samples[0]) if is_new and isinstance(backend, Probing) else None
    precision = survey.precision if survey else None
    return BuildSnapshot(Pinning.require(backend).pinned(), queries, outputs, precision)


def take_fingerprint(runner: Runner) -> Fingerprint:
    """Return a digest of the outputs, if they repeat, and the kernels that this process ran."""
    hashes = set()
    for _ in range(_FINGERPRINT_CALLS):
        runner.query()
        hashes.add(_digest(runner.outputs()))
    repeatable = None if None in hashes else len(hashes) == 1
    sha256 = hashes.pop() if repeatable else None
    return Fingerprint(outputs_sha256=sha256, repeatable=repeatable, layers=runner.kernels())


def _digest(outputs: Tensors) -> str | None:
    digest = hashlib.sha256()
    for name, values in outputs.items():
        digest.update(f"{name!r} {values.dtype.name} {values.shape}".encode())
        digest.update(
            repr(values.tolist()).encode() if values.dtype == object else values.tobytes()
        )
    return digest.hexdigest() if outputs else None
