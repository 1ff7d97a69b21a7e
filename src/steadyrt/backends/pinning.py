"""What `lock` and `build` ask of a backend, beyond `protocol.Backend`."""

from typing import Any, Literal, NamedTuple, Protocol

from steadyrt.records.build import Build
from steadyrt.records.columns import Tensors
from steadyrt.records.lock import Pins


class BackendInfo(NamedTuple):
    """What is known before any building."""

    build: Build
    """Its library, its device and a program's weights."""
    settled: dict[str, Any]
    """Values for the options whose defaults depend on the machine."""
    grid: dict[str, list[Any]]
    """What is worth racing where the user gives no grid."""
    refusal: str | None = None
    """Why these options cannot be pinned, and what can."""


class Pinned(NamedTuple):
    pins: Pins
    misses: list[str]
    timed: int | None = None


class LoadedModel(NamedTuple):
    kind: Literal["engine", "session", "module"]
    loaded: Any
    outputs: list[Tensors]
    """Of the samples, unless it is the very bytes that were verified."""


class Pinning(Protocol):
    def outlook(self) -> BackendInfo: ...

    def pinned(self) -> Pinned:
        """The choices of a `build` whose task was `pinning`. It replays the task's `pins`."""

    def hand_over(self, samples: list[Tensors]) -> LoadedModel:
        """Loads what `build` left, for an application. It outlives the task's folder."""


class TacticRecorder:
    """A builder's choices by name: recalled from a lock where there is one, and else noted."""

    def __init__(self, pins: Pins | None) -> None:
        self._given = pins.choices if pins else None
        self.choices: dict[str, str] = {}
        self.misses: list[str] = []
        self.timed = 0

    @property
    def replays(self) -> bool:
        return self._given is not None

    def given(self, key: str) -> str | None:
        return (self._given or {}).get(key)

    def recall(self, key: str) -> str | None:
        """None leaves the choice to the builder."""
        if self._given is None:
            return None
        if key not in self._given:
            self.miss(key)
            return None
        self.choices[key] = self._given[key]
        return self._given[key]

    def miss(self, key: str) -> None:
        if key not in self.misses:
            self.misses.append(key)
