"""What a process computes, and with which kernels."""

import hashlib

from steadyrt.backends.protocol import Runner
from steadyrt.records.columns import Tensors
from steadyrt.records.run import Fingerprint

# Outputs that differ from call to call say nothing about the build.
_CALLS = 3


def take_fingerprint(runner: Runner) -> Fingerprint:
    digests = set()
    for _ in range(_CALLS):
        runner.query()
        digests.add(_digest(runner.outputs()))
    repeatable = None if None in digests else len(digests) == 1
    outputs_sha256 = digests.pop() if repeatable else None
    return Fingerprint(
        outputs_sha256=outputs_sha256, repeatable=repeatable, layers=runner.kernels()
    )


def _digest(outputs: Tensors) -> str | None:
    digest = hashlib.sha256()
    for name, values in outputs.items():
        digest.update(f"{name!r} {values.dtype.name} {values.shape}".encode())
        digest.update(
            repr(values.tolist()).encode() if values.dtype == object else values.tobytes()
        )
    return digest.hexdigest() if outputs else None
