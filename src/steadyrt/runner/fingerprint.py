"""What a process computes, and with which kernels."""

import hashlib

from steadyrt.backends.protocol import Runner
from steadyrt.records.columns import Tensors
from steadyrt.records.run import Fingerprint

# Outputs that differ from call to call say nothing about the build.
_FINGERPRINT_CALLS = 3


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
