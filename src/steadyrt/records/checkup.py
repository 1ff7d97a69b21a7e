"""Whether a machine is fit to measure on."""

from msgspec import Struct

from steadyrt.records.bench import Environment
from steadyrt.records.machine import CpuFacts, GpuFacts, HostState
from steadyrt.records.record import Record


class BackendCheck(Struct, kw_only=True):
    name: str
    """The name for `--backend`, followed by the provider if there is one."""
    works: bool
    """Whether it built and ran a small model."""
    installed: bool = True
    version: str | None = None
    device: str | None = None
    problem: str | None = None
    """The cause, and what fixes it."""


class NoiseFloor(Struct, kw_only=True):
    percent: float
    """The half-width of `compare`'s interval after `seconds`."""
    seconds: float
    model: str
    backend: str
    rounds: int
    measured_s: float


class Checkup(Record, kw_only=True, tag="doctor"):
    backends: list[BackendCheck]
    gpus: list[GpuFacts]
    cpu: CpuFacts
    host: HostState
    """The state before steadyrt started any work."""
    noise_floor: NoiseFloor | None
    environment: Environment
