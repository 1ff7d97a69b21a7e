"""The capability that `lock` and `build` need: to record a builder's choices and repeat them."""

from abc import abstractmethod
from typing import Any, Literal, NamedTuple

from steadyrt.backends.protocol import Capability
from steadyrt.records.build import Build
from steadyrt.records.columns import Tensors
from steadyrt.records.lock import Pins


class BackendInfo(NamedTuple):
    """What is known before anything is built."""

    build: Build
    """Only the library, the device and the digest of a PyTorch model's weights."""
    defaults: dict[str, Any]
    """Values for the options whose defaults depend on the machine."""
    grid: dict[str, list[Any]]
    """The option values to race if the user gives no grid."""
    refusal: str | None = None
    """Why these options cannot be locked, and what to do instead."""


class Pinned(NamedTuple):
    pins: Pins
    misses: list[str]
    timed: int | None = None


class LoadedModel(NamedTuple):
    kind: Literal["engine", "session", "module"]
    loaded: Any
    outputs: list[Tensors]
    """For each sample. Empty for an engine, since its file is the one that was verified."""


class Pinning(Capability):
    ACTION = "be locked"

    @abstractmethod
    def info(self) -> BackendInfo: ...

    @abstractmethod
    def pinned(self) -> Pinned:
        """Return the choices that `build` made. The task must have `pinning` set."""

    @abstractmethod
    def load_for_application(self, samples: list[Tensors]) -> LoadedModel:
        """Load the result of `build`, so that it still works after the task's folder is gone."""


class TacticRecorder:
    """Records a builder's choices by name, and replays those of a lock."""

    def __init__(self, pins: Pins | None) -> None:
        self.replays = pins is not None
        self.locked = pins.choices if pins else {}
        self.choices: dict[str, str] = {}
        self.misses: list[str] = []
        self.timed = 0

    def recall(self, key: str) -> str | None:
        """Return the lock's choice, or None if the builder has to choose."""
        if key in self.locked:
            self.choices[key] = self.locked[key]
        elif self.replays:
            self.miss(key)
        return self.locked.get(key)

    def record(self, key: str, choice: str) -> None:
        """Record the builder's choice. It is a miss if the lock has another."""
        self.choices[key] = choice
        if self.replays and choice != self.locked.get(key):
            self.miss(key)

    def miss(self, key: str) -> None:
        if key not in self.misses:
            self.misses.append(key)
