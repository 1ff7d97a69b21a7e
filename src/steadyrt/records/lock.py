"""What it takes to make one build again, for each of several devices."""

import re
from collections.abc import Container
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, structs

from steadyrt.records.build import Model
from steadyrt.records.figures import Estimate
from steadyrt.records.layers import Layers
from steadyrt.records.options import Metric, Provider

LOCK_VERSION = 2


class Target(Struct, frozen=True, kw_only=True):
    """A kind of device with a library version. A lock has one build for each target."""

    device: str
    compute_capability: str | None = None
    backend: str
    provider: Provider | None = None
    library: str
    library_version: str

    @property
    def is_gpu(self) -> bool:
        return self.compute_capability is not None

    def is_like(self, other: "Target") -> bool:
        """Return whether the two differ at most in the library's version."""
        return structs.replace(self, library_version=other.library_version) == other

    def __str__(self) -> str:
        provider = f" ({self.provider})" if self.provider not in (None, "cpu") else ""
        library = f"{self.library} {self.library_version}".strip()
        trtexec = " (trtexec)" if self.backend == "trtexec" else ""
        return f"{library}{provider}{trtexec} on {self.device}"


CandidateTimes = dict[str, float | None]
"""For each candidate, fastest first, the builder's time for it alone. None if it is not known."""
INDUCTOR = "Inductor's choices"
TIMING_CACHE = "the timing cache"
SELECTOR = "the timing cache and an algorithm selector"
"""The `means` whose timing cache lacks the layers' tactics: those are in `choices`."""


class Pins(Struct, frozen=True):
    """The builder's choices."""

    means: str = "options alone"
    choices: dict[str, str] = {}
    timing_cache: bytes | None = None
    calibration_cache: str | None = None
    """The INT8 scales, as the text of TensorRT's calibration cache."""
    candidates_ms: dict[str, CandidateTimes] = {}
    """For some keys of `choices`, the choice and its closest alternatives."""
    key_format: Literal[1, 2] = 2
    """How the keys were made. It is 1 for Inductor's choices from a lock of format 1."""
    model_digests: dict[str, str] = {}
    """What identifies a factory's model beyond its weights, or a program's commands."""

    @property
    def can_be_tuned(self) -> bool:
        return self.means == SELECTOR or (self.means == INDUCTOR and self.key_format > 1)

    def only(self, keys: Container[str]) -> "Pins":
        """Return these pins without the choices for other keys."""
        return structs.replace(
            self,
            choices={key: value for key, value in self.choices.items() if key in keys},
            candidates_ms={key: ms for key, ms in self.candidates_ms.items() if key in keys},
        )


class Expected(Struct, frozen=True):
    """For each tensor of one query, its type, its shape and a digest."""

    inputs: dict[str, str]
    outputs: dict[str, str | None]
    """None for an output that was not bit-exact between repeated queries."""

    def shapes(self) -> dict[str, tuple[int, ...]]:
        sizes = {
            name: text.partition(" ")[2].partition(" ")[0] for name, text in self.inputs.items()
        }
        return {name: tuple(map(int, re.findall("[0-9]+", text))) for name, text in sizes.items()}


class Entry(Struct, kw_only=True):
    target: Target
    driver: str | None
    created: str
    steadyrt: str
    searched: list[str] = []
    """The flags of the search that found it."""
    options: dict[str, Any]
    plugins_sha256: list[str] = []
    own_inputs: bool = False
    """Its queries ran on the user's input values, which the lock does not contain."""
    queries: Annotated[list[Expected], Meta(min_length=1)]
    in_range: list[Expected] = []
    """Queries on generated values, at the smallest, usual and largest shapes of a range."""
    probe: Expected | None = None
    """A query on generated values, which can verify a build in place of the user's own inputs."""
    outdated: bool = False
    """The model was updated on another device. These choices can only start an update."""
    metric: Metric = "latency"
    time_ms: Estimate | None = None
    gain_percent: Estimate | None = None
    tactics: Layers | None = None
    pins: Pins

    @property
    def all_queries(self) -> list[Expected]:
        return [*self.queries, *self.in_range, *filter(None, [self.probe])]


class Lock(Struct, kw_only=True):
    model: Model
    weights_sha256: str | None = None
    """The digest of a PyTorch model's weights."""
    entries: list[Entry]
